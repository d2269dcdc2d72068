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

inline void check_input_shape(const Port& port, const Shape& shape) {
  if (fits_declared_dims(shape.dims(), port.dims)) return;
  fail(Fault::invalid_argument, "input ", quote(port.name), " has the shape ", shape, "; expected ",
       declared_dims_text(port.dims, port.dim_names));
}

// What an input has until it is resized.
inline Ints usual_dims(const Port& port) {
  Ints dims = port.dims;
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == dynamic_size)
      dims[axis] = axis < port.usual_dims.size() ? port.usual_dims[axis] : 1;
  }
  return dims;
}
inline Shape usual_shape(const Port& port) { return usual_dims(port); }

}  // namespace kvant::core
