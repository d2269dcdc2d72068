#pragma once

#include "layers/core/layer.h"
#include "tensor/math.h"

namespace kvant::core {

// Normalizes over the axes from `first_axis` to `last_axis`: (x - mean) * factor, then times the
// optional input 1 and plus the optional input 2, which broadcast to x. Sums are `ordered_sum`s.
struct Normalization {
  static constexpr std::string_view name = "normalization";
  static constexpr Role role = Role::computes;
  static constexpr bool infers_partly = true;
  // `standard` is layer and instance normalization. The others subtract no mean.
  enum class Kind : std::uint8_t { standard, rms, l2 };

  Kind kind = Kind::standard;
  std::int64_t first_axis = -1;
  std::int64_t last_axis = -1;
  float epsilon = 1e-5F;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;

  KVANT_FUNCTOR float factor(float sum_of_squares, std::int64_t length) const {
    if (kind == Kind::l2) return 1 / max(math::sqrt(sum_of_squares), epsilon);
    return 1 / math::sqrt(sum_of_squares / static_cast<float>(length) + epsilon);
  }
};

}  // namespace kvant::core
