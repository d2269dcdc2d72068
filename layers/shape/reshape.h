#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// The same elements under another shape. Optional input 1 gives `dims`.
struct Reshape {
  static constexpr std::string_view name = "reshape";
  static constexpr Role role = Role::view;
  static constexpr bool infers_partly = true;
  // What `dims` holds. Once resolved for known sizes: `sizes`, with no -1.
  enum class Mode : std::uint8_t {
    sizes,          // one may be -1, for whatever is left
    sizes_or_same,  // the same, and 0 stands for the input's size along that axis
    squeeze,        // axes of size 1 to drop; none means all such axes
    unsqueeze,      // axes of the output that are new
    flatten,        // one axis, up to the rank; those before it become rows, the rest columns
  };

  Mode mode = Mode::sizes;
  Ints dims;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Copies copies(const Operands& operands) const;
  Traits traits() const;
};

// Between partial shapes with as many elements, if attributes alone can say it.
std::optional<Reshape> reshape_between(const Shape& from, const Shape& to);

// For each of `rank` axes, whether `axes` names it. Negative axes count from the end.
std::vector<bool> mark_axes(const Ints& axes, std::int64_t rank);
Shape squeezed(const Shape& shape, const Ints& axes);
Shape unsqueezed(const Shape& shape, const Ints& axes);

}  // namespace kvant::core
