#pragma once

#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace kvant::core {

// Copies a box of elements. Strides and offsets count elements; source strides may be zero or
// negative. Transposing, slicing, joining, padding and tiling are all lists of these.
struct StridedCopy {
  Ints sizes;
  Ints from_strides;
  Ints to_strides;
  std::int64_t from_offset = 0;
  std::int64_t to_offset = 0;

  // The same copy with axes of size 1 dropped and adjoining axes merged; at least one remains.
  StridedCopy simplified() const;
  // Needs at least one axis.
  void run(DType dtype, const void* from, void* to) const;
};

}  // namespace kvant::core
