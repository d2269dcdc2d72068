#pragma once

#include "backends/cpu/context.h"
#include "layers/nn/gemm.h"
#include "layers/nn/window.h"

namespace kvant::core::cpu {

inline bool is_trivial(const WindowAxis& axis) {
  return axis.input == 1 && axis.size == 1 && axis.output == 1 && axis.pad_before == 0;
}

// A two-dimensional convolution on channels-last data. Every product with constant weights is one
// or more of these; a matmul is an image one pixel wide. Pads may be negative, and then crop.
struct ProblemShape {
  std::int64_t batch = 1;
  WindowAxis height;
  WindowAxis width;
  std::int64_t channels = 0;
  std::int64_t groups = 1;
  std::int64_t columns = 0;
  bool reversed = false;  // the first tap is the window's last pixel

  std::int64_t taps() const { return height.size * width.size; }
  std::int64_t depth() const { return taps() * (channels / groups); }
  std::int64_t input_size() const { return height.input * width.input * channels; }  // of one item
  std::int64_t pixels() const { return height.output * width.output; }               // of one item
  double multiply_accumulates() const {
    return static_cast<double>(batch * pixels() * columns) * static_cast<double>(depth());
  }
  bool is_depthwise() const {
    return groups > 1 && groups == channels && groups == columns && !reversed;
  }
  // Whether each output row reads just the input row of its own number.
  bool is_flat() const {
    return width.input == 1 && width.output == 1 && width.pad_before == 0 && taps() == 1 &&
           height.stride == 1 && height.pad_before == 0 && height.input == height.output;
  }

  // Row tiles are rows, so an image of one row is better seen as one column.
  void turn_upright() {
    if (is_trivial(height) && !is_depthwise()) height = std::exchange(width, {});
  }

  // An image of one column, seen as one row.
  ProblemShape along_width() const {
    ProblemShape turned = *this;
    if (is_trivial(width)) turned.width = std::exchange(turned.height, {});
    return turned;
  }

  static ProblemShape flat(std::int64_t rows, std::int64_t depth, std::int64_t columns) {
    return {.height = {.input = rows, .output = rows}, .channels = depth, .columns = columns};
  }
};

// How filters are made from a layer's weights.
struct FilterView {
  bool is_transposed = false;
  // Of some phases of a transposed convolution: the weights' shape, and for each axis the number of
  // phases and then their taps.
  Shape whole;
  Ints row_taps;
  Ints column_taps;
  // Of `fold_pixels`.
  std::int64_t folded_pixels = 1;
  std::int64_t folded_stride = 1;
  std::optional<DType> widened_from;

  bool is_as_stored() const { return *this == FilterView{}; }
  bool operator==(const FilterView&) const = default;
};

// Constant weights, read only if they have not been packed before.
struct Filters {
  Tensor source;                          // what they are made from,
  FilterView view;                        // and how
  std::function<QuantizedTensor()> read;  // [columns, taps, channels of a group], in any shape
};

// The part of an axis that some outputs read: `before` padding, `length` inputs from `first`, and
// `after` padding.
struct Reach {
  std::int64_t before = 0;
  std::int64_t first = 0;
  std::int64_t length = 0;
  std::int64_t after = 0;

  Reach(const WindowAxis& axis, std::int64_t first_output, std::int64_t outputs) {
    const std::int64_t start = axis.source(first_output, 0);
    const std::int64_t size = (outputs - 1) * axis.stride + axis.span();
    before = clamped<std::int64_t>(-start, 0, size);
    first = clamped<std::int64_t>(start, 0, axis.input);
    length = min(size - before, axis.input - first);
    after = size - before - length;
  }
  explicit Reach(const WindowAxis& axis) : Reach(axis, 0, axis.output) {}

  std::int64_t size() const { return before + length + after; }
  bool is_padded() const { return before > 0 || after > 0; }
};

// Columns that one micro-kernel call computes.
struct Panel {
  std::int64_t group = 0;
  std::int64_t first = 0;
  std::int64_t columns = 0;
  int vectors = 0;
  std::int64_t vectors_before = 0;  // in all earlier panels
};

// Splits each group's columns as evenly as whole vectors allow.
std::vector<Panel> make_panels(std::int64_t columns, std::int64_t groups, int lanes,
                               int most_vectors);

inline std::int64_t total_vectors(const std::vector<Panel>& panels) {
  return panels.back().vectors_before + panels.back().vectors;
}

}  // namespace kvant::core::cpu
