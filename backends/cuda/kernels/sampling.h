#pragma once

#include "backends/cuda/kernels/coding.h"
#include "backends/cuda/kernels/indexing.h"
#include "layers/nn/resize.h"

namespace kvant::core::cuda {

// Operands: input, output. A thread takes a run of one output pixel's channels.
struct Pool : IndependentThreads {
  enum class Kind : std::uint8_t { max, average, average_of_codes };

  Kind kind = Kind::max;
  Rows channels;
  VolumeWindow window;
  Coding input;
  Coding output;
  Limits limits;
  // By pixel of one image: what an average of reals is divided by, or one of codes multiplied by.
  const float* factors = nullptr;
  Divisor image_pixels;
};

// Operands: input, output. A thread takes a run of a row: the axes after the last that changes.
struct Resample : IndependentThreads {
  static constexpr int most_axes = 3;

  struct Axis {
    const ResizeSample* samples = nullptr;  // null: this axis is not used
    int reads = 1;                          // 2 where it interpolates
    Divisor inner_rows;
    Divisor size;
    std::uint32_t input_stride = 0;
  };

  Rows rows;
  Walk row_starts;  // in the input, along the axes that do not change
  Axis axes[most_axes];
  Coding input;
  Coding output;
  bool scales_codes = false;  // results are steps once they are multiplied by `multiplier`
  float multiplier = 1;
};

}  // namespace kvant::core::cuda
