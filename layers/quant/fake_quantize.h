#pragma once

#include "layers/core/layer.h"
#include "tensor/fake_quantize.h"

namespace kvant::core {

// One range for a whole tensor, or one for each channel along `axis`.
struct FakeRanges {
  std::vector<float> min;
  std::vector<float> max;
  std::int64_t axis = -1;
  std::int64_t bits = 8;
  bool narrow_range = false;  // leaves out the lowest code

  void fields(Fields& fields);
  void resolve(const Shape& shape);
  Channels channels(const Shape& shape) const;
  std::vector<FakeQuantizer> quantizers() const;  // by channel
};

// Applies a `FakeQuantizer` to each element.
struct FakeQuantize {
  static constexpr std::string_view name = "fake_quantize";
  static constexpr Role role = Role::computes;
  static constexpr bool infers_partly = true;

  FakeRanges ranges;

  void fields(Fields& fields) { ranges.fields(fields); }
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  static Traits traits() { return {.magnifies_errors = true}; }
};

// Inputs: x, and the gradient of the fake-quantized x. Outputs: the gradients of x, of `min` and
// of `max`; the last two are [channels].
struct FakeQuantizeGradients {
  static constexpr std::string_view name = "fake_quantize_gradients";
  static constexpr Role role = Role::computes;

  FakeRanges ranges;

  void fields(Fields& fields) { ranges.fields(fields); }
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  static Traits traits() { return {.magnifies_errors = true}; }
};

}  // namespace kvant::core
