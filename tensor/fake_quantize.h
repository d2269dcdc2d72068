#pragma once

#include "tensor/quantize.h"

namespace kvant::core {

// Rounds floats to the values that codes of a range could hold, as TensorFlow defines it.
struct FakeQuantizer {
  float scale = 0;  // 0 for an empty range, which gives zeros
  // The range, nudged so that zero is one of its values.
  float lowest = 0;
  float highest = 0;

  KVANT_FUNCTOR static FakeQuantizer of(float min, float max, int bits, bool narrow_range) {
    if (min == 0 && max == 0) return {0, -infinity, infinity};
    const float first = narrow_range ? 1.0F : 0.0F;
    const auto last = static_cast<float>((1 << bits) - 1);
    const float scale = (max - min) / (last - first);
    if (scale == 0) return {};
    const float zero = clamped(round_down(first - min / scale + 0.5F), first, last);
    return {scale, (first - zero) * scale, (last - zero) * scale};
  }

  KVANT_FUNCTOR float operator()(float x) const {
    return scale == 0 ? 0.0F : round_down(clamped(x, lowest, highest) / scale + 0.5F) * scale;
  }

  // The shares of the output's gradient `dy` at `x`. Those of the range are added up by
  // `ordered_sum`, over a channel's elements in the order that they are stored.
  KVANT_FUNCTOR float input_gradient(float x, float dy) const {
    return x < lowest || x > highest ? 0.0F : dy;
  }
  KVANT_FUNCTOR float min_gradient(float x, float dy) const { return x < lowest ? dy : 0.0F; }
  KVANT_FUNCTOR float max_gradient(float x, float dy) const { return x > highest ? dy : 0.0F; }
};

// A tensor as [outer, count, inner], where each of `count` channels has its own range.
struct Channels {
  std::int64_t outer = 1;
  std::int64_t count = 1;
  std::int64_t inner = 1;

  KVANT_FUNCTOR std::int64_t length() const { return outer * inner; }
  KVANT_FUNCTOR std::int64_t channel_of(std::int64_t element) const {
    return element / inner % count;
  }
  // Where the channel's element `index`, below `length()`, lies in the tensor.
  KVANT_FUNCTOR std::int64_t element(std::int64_t channel, std::int64_t index) const {
    return (index / inner * count + channel) * inner + index % inner;
  }
};

}  // namespace kvant::core
