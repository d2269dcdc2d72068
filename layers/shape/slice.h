#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// Takes every `steps`-th element from `starts` to `ends` along `axes`. Optional inputs 1 to 4 give
// starts, ends, axes and steps. Negative places count from the end.
//
// Once resolved, `ends_are` is `sizes`, the lists have one entry for each input axis, and only
// `dropped_axes` and `new_axes` remain of the masks. One that cuts an unknown size stays
// as it was, but lists its `axes`.
struct Slice {
  static constexpr std::string_view name = "slice";
  static constexpr Role role = Role::copies_first;
  static constexpr bool infers_partly = true;
  enum class Ends : std::uint8_t {
    places,   // clamped to the axis, as are the starts
    offsets,  // the same, counted from the starts
    sizes,    // -1 for the rest of the axis; nothing is clamped
  };
  // TensorFlow's: bit i is about entry i of the lists.
  struct Masks {
    std::int64_t whole_start = 0;
    std::int64_t whole_end = 0;
    std::int64_t ellipsis = 0;
    std::int64_t new_axis = 0;
    std::int64_t shrink = 0;
  };

  Ints starts;
  Ints ends;
  Ints axes;   // empty: the first ones
  Ints steps;  // empty: ones
  Ends ends_are = Ends::places;
  Masks masks;
  Ints dropped_axes;  // of the input
  Ints new_axes;      // of the output

  void fields(Fields& fields);
  void infer(Operands& operands);
  Copies copies(const Operands& operands) const;
  bool permute(const Ints& order);
  Traits traits() const;
};

}  // namespace kvant::core
