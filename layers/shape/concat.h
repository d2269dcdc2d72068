#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// Joins its inputs along `axis`.
struct Concat {
  static constexpr std::string_view name = "concat";
  static constexpr Role role = Role::copies_all;
  static constexpr bool infers_partly = true;

  std::int64_t axis = 0;

  void fields(Fields& fields) { fields("axis", axis); }
  void infer(Operands& operands);
  Copies copies(const Operands& operands) const;
  bool permute(const Ints& order);
  static Traits traits() { return {.is_idle_at_same_shape = true}; }
};

// Cuts its input along `axis` (or optional input 2) into one part for each output. One of `sizes`
// (or optional input 1) may be -1, for the rest. With no sizes the parts are equal, rounded up, and
// the last is what remains.
struct Split {
  static constexpr std::string_view name = "split";
  static constexpr Role role = Role::copies_first;
  static constexpr bool infers_partly = true;

  std::int64_t axis = 0;
  Ints sizes;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Copies copies(const Operands& operands) const;
  bool permute(const Ints& order);
  static Traits traits() { return {.is_idle_at_same_shape = true, .has_attribute_inputs = true}; }
};

}  // namespace kvant::core
