#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// Folds the elements along `axes` (or optional input 1), in the order that they are stored.
// Between narrow codes, sums are exact and are scaled by `average_multiplier`. Other sums of reals
// are `blocked_sum`s, and products are `long_product`s. On booleans, `max` and `min` are any and
// all.
struct Reduce {
  static constexpr std::string_view name = "reduce";
  static constexpr Role role = Role::computes;
  static constexpr bool infers_partly = true;
  enum class Kind : std::uint8_t { sum, mean, max, min, product };
  // What an empty list of axes stands for. `spatial` is all axes after the first two.
  enum class NoAxes : std::uint8_t { none, all, spatial };

  Kind kind = Kind::sum;
  Ints axes;  // once resolved: rising, without repeats
  bool keep_dims = true;
  NoAxes no_axes = NoAxes::none;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  bool permute(const Ints& order);
  bool has_neighbouring_axes() const {
    return axes.empty() || axes.back() - axes.front() + 1 == std::ssize(axes);
  }
  Traits traits() const { return {.magnifies_errors = kind == Kind::product}; }
};

// The place of the largest or smallest real value along `axis` (or optional input 1), as int32 or
// int64. NaN never wins, unless it comes first.
struct ArgExtreme {
  static constexpr std::string_view name = "arg_extreme";
  static constexpr Role role = Role::computes;
  static constexpr bool infers_partly = true;

  std::int64_t axis = -1;
  bool smallest = false;
  bool last_of_equals = false;
  bool keep_dims = false;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  bool permute(const Ints& order);
};

}  // namespace kvant::core
