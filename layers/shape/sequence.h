#pragma once

#include "base/limits.h"
#include "layers/core/layer.h"

// A sequence of tensors is two values: their elements, one tensor after the other; and a layout,
// with a row of int64 for each: its rank, its sizes, and ones to fill the row.
namespace kvant::core {

inline constexpr std::int64_t sequence_layout_width = 1 + max_rank;

// Cuts input 0 along `axis` into parts of the sizes in input 1, and gives their elements.
struct SplitToSequence {
  static constexpr std::string_view name = "split_to_sequence";
  static constexpr Role role = Role::copies_first;

  std::int64_t axis = 0;

  void fields(Fields& fields) { fields("axis", axis); }
  void infer(Operands& operands);
  Copies copies(const Operands& operands) const;
};

// Joins the tensors of a sequence (inputs: its elements and its layout) along `axis`.
struct ConcatFromSequence {
  static constexpr std::string_view name = "concat_from_sequence";
  static constexpr Role role = Role::copies_first;

  std::int64_t axis = 0;
  bool new_axis = false;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Copies copies(const Operands& operands) const;
};

}  // namespace kvant::core
