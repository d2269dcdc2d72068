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

// Such as "[any, 3]".
inline std::string declared_dims_text(const Ints& declared) {
  std::string shown;
  for (const std::int64_t size : declared)
    shown += text(shown.empty() ? "" : ", ", size == dynamic_size ? "any" : text(size));
  return "[" + shown + "]";
}

}  // namespace kvant::core
