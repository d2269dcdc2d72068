#pragma once

#include "layers/core/float_kernel.h"
#include "layers/core/layer.h"
#include "layers/nn/window.h"

namespace kvant::core {

// The taps of one window along one axis that lie in [lowest, limit), by default inside the input.
struct TapRange {
  std::int64_t first;
  std::int64_t end;

  TapRange(const WindowAxis& axis, std::int64_t place, std::int64_t lowest, std::int64_t limit) {
    const auto taps_below = [&](std::int64_t bound) {
      const std::int64_t room = max<std::int64_t>(bound - axis.source(place, 0), 0);
      return min(divide_up(room, axis.dilation), axis.size);
    };
    first = taps_below(lowest);
    end = taps_below(limit);
  }
  TapRange(const WindowAxis& axis, std::int64_t place) : TapRange(axis, place, 0, axis.input) {}
};

// Input: [batch, spatial..., channels]. Floats are summed in the window's order and divided by the
// count. Between narrow codes the sum is exact, and is scaled by `average_multiplier`.
struct Pooling {
  static constexpr std::string_view name = "pooling";
  static constexpr Role role = Role::computes;
  static constexpr bool infers_partly = true;
  enum class Kind : std::uint8_t { max, average };

  Kind kind = Kind::max;
  Window window;
  bool round_up = false;
  bool count_padding = false;
  Clamp clamp;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;

  std::int64_t counted_taps(const WindowAxis& axis, std::int64_t place) const;
  // What an average over this output pixel's window is divided by.
  std::int64_t divisor(const WindowGeometry& geometry, std::int64_t output_pixel) const;
  Traits traits() const {
    return {.picks = kind == Kind::max && clamp.is_open(), .keeps_range = kind == Kind::max};
  }
  std::int64_t steps(const Operands& operands) const;
};

// Where in its window each maximum of a `Pooling` first occurs, as int64; -1 if there is none. As
// in ONNX, a place counts the elements of the input as if its channels came first.
struct PoolingIndexes {
  static constexpr std::string_view name = "pooling_indexes";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;

  Window window;
  bool round_up = false;
  bool column_major = false;  // within a channel, the first spatial axis counts fastest

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  std::int64_t steps(const Operands& operands) const {
    return Pooling{.window = window}.steps(operands);
  }
};

// Takes an exact sum of `count` centred codes to their mean, in steps of the output.
inline float average_multiplier(const TensorType& input, const TensorType& output,
                                std::int64_t count) {
  return scale_ratio(input.quant.scale(), static_cast<double>(count) * output.quant.scale());
}

}  // namespace kvant::core
