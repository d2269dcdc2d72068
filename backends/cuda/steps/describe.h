#pragma once

#include "backends/cuda/kernels/coding.h"
#include "backends/cuda/kernels/indexing.h"
#include "layers/core/float_kernel.h"
#include "layers/nn/window.h"

// The layers' types and shapes, as the parameters of kernels.
namespace kvant::core::cuda {

// For a type with one scale. The rounding of codes keeps within `clamp`.
Coding coding_of(const TensorType& type, const Clamp& clamp = {});
inline Limits limits_of(const Clamp& clamp) { return {clamp.lowest, clamp.highest}; }

// A missing second list of strides stands for zeros.
Walk walk_of(const Ints& sizes, const Ints& first_strides, const Ints& second_strides = {});

// How many threads take `count` elements that lie in these rows.
inline std::int64_t runs_in(const Rows& rows, std::int64_t count) {
  return count / rows.width * rows.runs.value();
}

// Whether all places that the window reaches fit 32 bits.
bool fits_kernels(const WindowGeometry& geometry);
VolumeWindow window_of(const WindowGeometry& geometry, bool transposed = false);

}  // namespace kvant::core::cuda
