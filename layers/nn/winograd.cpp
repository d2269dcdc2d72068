#include "layers/nn/winograd.h"

#include <algorithm>

namespace kvant::core {
namespace {

constexpr int side = winograd::points;
using Square = float[side][side];

// Calls `change(line)` on the first `count` columns or rows.
template <class Change>
void change_lines(Square& square, bool is_down, int count, const Change& change) {
  for (int i = 0; i < count; ++i) {
    float line[side];
    for (int k = 0; k < side; ++k) line[k] = is_down ? square[k][i] : square[i][k];
    change(line);
    for (int k = 0; k < side; ++k) (is_down ? square[k][i] : square[i][k]) = line[k];
  }
}

class WinogradReference {
 public:
  WinogradReference(Kernel& kernel, const Convolution& layer, const Operands& operands)
      : product_(layer.product(operands)),
        channels_(product_.left().shape[-1]),
        columns_(product_.layout().columns),
        filters_(kernel.reserve<float>(product_.right().count())),
        weights_(kernel.reserve<Square>(channels_)) {
    const WindowGeometry geometry =
        layer.window.geometry(product_.left().shape, product_.output().shape);
    down_ = {geometry.axes[1]};
    across_ = {geometry.axes[2]};
    all_inputs_ = kernel.reserve<Square>(across_.tiles() * channels_);
  }

  void operator()(const Buffers& buffers) const {
    product_.right().read_floats(buffers.input(1), filters_.in(buffers));
    for (std::int64_t row = 0; row < product_.left().shape[0] * down_.tiles(); ++row) {
      const std::int64_t item = row / down_.tiles();
      const std::int64_t y = row % down_.tiles();
      for (std::int64_t i = 0; i < across_.tiles() * channels_; ++i)
        read_inputs(buffers, item, y, i / channels_, i % channels_, all_inputs_.in(buffers)[i]);
      for (std::int64_t column = 0; column < columns_ && !is_cancelled(); ++column) {
        for (std::int64_t c = 0; c < channels_; ++c)
          read_weights(buffers, column, c, weights_.in(buffers)[c]);
        for (std::int64_t x = 0; x < across_.tiles(); ++x) write_tile(buffers, item, y, x, column);
      }
    }
  }

 private:
  void read_inputs(const Buffers& buffers, std::int64_t item, std::int64_t y, std::int64_t x,
                   std::int64_t channel, Square& square) const {
    for (int i = 0; i < side * side; ++i) {
      const std::int64_t row = down_.input_of(y, i / side);
      const std::int64_t column = across_.input_of(x, i % side);
      const std::int64_t pixel = (item * down_.input + row) * across_.input + column;
      square[i / side][i % side] = down_.contains(row) && across_.contains(column)
                                       ? buffers.input<float>(0)[pixel * channels_ + channel]
                                       : 0;
    }
    const auto transform = [](float(&line)[side]) {
      float given[side];
      std::ranges::copy(line, given);
      winograd::transform_inputs(given, line);
    };
    if (down_.size > 1) change_lines(square, true, across_.points(), transform);
    if (across_.size > 1) change_lines(square, false, down_.points(), transform);
  }

  void read_weights(const Buffers& buffers, std::int64_t column, std::int64_t channel,
                    Square& square) const {
    for (int i = 0; i < side * side; ++i) {
      const std::int64_t tap = (column * down_.size + i / side) * across_.size + i % side;
      square[i / side][i % side] = i / side < down_.size && i % side < across_.size
                                       ? filters_.in(buffers)[tap * channels_ + channel]
                                       : 0;
    }
    for (const bool is_down : {true, false}) {
      const auto taps = static_cast<int>(is_down ? down_.size : across_.size);
      if (taps == 1) continue;
      change_lines(square, is_down, side, [taps](float(&line)[side]) {
        float given[side];
        std::ranges::copy(line, given);
        for (int point = 0; point < side; ++point) {
          const float* factors = winograd::weight_factors.of(taps, point);
          line[point] = given[0] * factors[0];
          for (int tap = 1; tap < taps; ++tap) line[point] += given[tap] * factors[tap];
        }
      });
    }
  }

  void write_tile(const Buffers& buffers, std::int64_t item, std::int64_t y, std::int64_t x,
                  std::int64_t column) const {
    const Square* inputs = all_inputs_.in(buffers) + x * channels_;
    const Square* weights = weights_.in(buffers);
    Square sums = {};
    for (int i = 0; i < down_.points(); ++i) {
      for (int k = 0; k < across_.points(); ++k) {
        for (std::int64_t c = 0; c < channels_; ++c)
          sums[i][k] = fused_multiply_add(inputs[c][i][k], weights[c][i][k], sums[i][k]);
        sums[i][k] += 0.0F;
      }
    }
    for (const bool is_down : {false, true}) {
      const int outputs = is_down ? down_.outputs() : across_.outputs();
      if (outputs == 1) continue;
      change_lines(sums, is_down, side, [outputs](float(&line)[side]) {
        float results[4];
        winograd::transform_outputs(line, outputs, results);
        std::ranges::copy(results, line);
      });
    }
    const float bias = product_.has_bias() ? product_.real_bias(column, buffers.input(2)) : 0;
    for (int i = 0; i < down_.outputs() && down_.output_of(y, i) < down_.output; ++i) {
      for (int k = 0; k < across_.outputs() && across_.output_of(x, k) < across_.output; ++k) {
        const std::int64_t pixel = (item * down_.output + down_.output_of(y, i)) * across_.output +
                                   across_.output_of(x, k);
        buffers.output<float>()[pixel * columns_ + column] =
            product_.options().clamp(sums[i][k] + bias);
      }
    }
  }

  GemmSpec product_;
  std::int64_t channels_;
  std::int64_t columns_;
  TiledAxis down_;
  TiledAxis across_;
  Scratch<float> filters_;
  Scratch<Square> weights_;     // of one column
  Scratch<Square> all_inputs_;  // of one row of tiles
};

}  // namespace

bool may_use_winograd(const Convolution& layer, const Operands& operands) {
  const Operand& weights = operands.input(1);
  const auto fits = [](std::int64_t size) { return size == 1 || size == 3 || size == 5; };
  return operands.input(0).dtype == DType::float32 && operands.output().dtype == DType::float32 &&
         is_float(weights.dtype) && weights.constant && weights.shape.rank() <= 4 &&
         layer.groups == 1 && std::ranges::all_of(layer.window.size, fits) &&
         std::ranges::max(layer.window.size) > 1 && std::ranges::max(layer.window.strides) == 1;
}

Kernel winograd_reference(const Convolution& layer, const Operands& operands) {
  Kernel kernel;
  kernel.run = WinogradReference(kernel, layer, operands);
  return kernel;
}

}  // namespace kvant::core
