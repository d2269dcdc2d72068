#pragma once

#include <algorithm>

#include "graph/graph.h"

// Sizes as a model declares them, some of which may be `dynamic_size`.
namespace kvant::core {

inline bool fits_declared_dims(const Ints& dims, const Ints& declared) {
  return std::equal(dims.begin(), dims.end(), declared.begin(), declared.end(),
                    [](std::int64_t size, std::int64_t wanted) {
                      return wanted == dynamic_size || size == wanted;
                    });
}

// Such as "[any, 3]", or with names "[batch, 3]".
inline std::string declared_dims_text(const Ints& declared,
                                      const std::vector<std::string>& names = {}) {
  std::string shown;
  for (std::size_t axis = 0; axis < declared.size(); ++axis) {
    const bool is_named = axis < names.size() && !names[axis].empty();
    const std::string dynamic = is_named ? printable(names[axis]) : "any";
    shown += text(axis == 0 ? "" : ", ",
                  declared[axis] == dynamic_size ? dynamic : text(declared[axis]));
  }
  return "[" + shown + "]";
}

}  // namespace kvant::core
