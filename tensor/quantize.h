#pragma once

#include "tensor/scalar.h"

// The arithmetic of codes, written once for every backend.
namespace kvant::core {

// Turns a value that is counted in steps of the scale into a code: rounds half to even, adds the
// zero point and clamps. NaN gives the zero point, clamped.
struct Rounding {
  std::int32_t zero_point = 0;
  std::int64_t lowest = 0;
  std::int64_t highest = 0;

  KVANT_FUNCTOR std::int64_t operator()(float steps) const {
    const float whole = is_nan(steps) ? 0.0F : round_half_even(steps);
    if (magnitude(whole) >= 0x1p63F) return whole < 0 ? lowest : highest;
    return clamped(static_cast<std::int64_t>(whole) + zero_point, lowest, highest);
  }
};

// `Rounding` for codes of up to 16 bits, in a form that vectorizes.
struct NarrowRounding {
  float fewest_steps = 0;
  float most_steps = 0;
  std::int32_t zero_point = 0;

  KVANT_FUNCTOR static NarrowRounding of(const Rounding& rounding) {
    return {static_cast<float>(rounding.lowest - rounding.zero_point),
            static_cast<float>(rounding.highest - rounding.zero_point), rounding.zero_point};
  }

  KVANT_FUNCTOR std::int32_t operator()(float steps) const {
    const float inside = clamped(is_nan(steps) ? 0.0F : steps, fewest_steps, most_steps);
    return bit_cast<std::int32_t>(inside + 0x1.8p23F) + (zero_point - 0x4b400000);
  }
};

struct Quantize {
  float scale = 1;
  Rounding rounding;

  KVANT_FUNCTOR std::int64_t operator()(float real) const { return rounding(real / scale); }
};

struct Dequantize {
  float scale = 1;
  std::int32_t zero_point = 0;

  KVANT_FUNCTOR float operator()(std::int32_t narrow_code) const {
    return static_cast<float>(narrow_code - zero_point) * scale;
  }
  KVANT_FUNCTOR float operator()(std::int64_t code) const {
    // Within 2^31 of int64's ends the zero point is far below float32's precision.
    const bool extreme = code > INT64_MAX / 2 || code < INT64_MIN / 2;
    return static_cast<float>(extreme ? code : code - zero_point) * scale;
  }
};

struct Requantize {
  Dequantize from;
  Quantize to;

  KVANT_FUNCTOR std::int64_t operator()(std::int64_t code) const { return to(from(code)); }
};

// How an exact sum of products becomes steps of the output's scale, or a float output.
KVANT_FUNCTOR float scale_sum(float sum, float multiplier, float bias) {
  return sum * multiplier + bias;
}

// Steps of the output for a sum of two codes, each already less its zero point.
KVANT_FUNCTOR float add_steps(float a, float a_multiplier, float b, float b_multiplier) {
  return a * a_multiplier + b * b_multiplier;
}

// The same for their product.
KVANT_FUNCTOR float multiply_steps(float a, float b, float multiplier) {
  return a * b * multiplier;
}

KVANT_FUNCTOR float interpolate(float a, float b, float share_of_b) {
  return a + (b - a) * share_of_b;
}

// The uint8 parameters that ONNX's DynamicQuantizeLinear picks for a range, which must include 0.
KVANT_FUNCTOR Quantize dynamic_quantizer(float lowest, float highest) {
  const float scale = highest == lowest ? 1.0F : (highest - lowest) / 255.0F;
  const auto zero_point = static_cast<std::int32_t>(Rounding{0, 0, 255}(-lowest / scale));
  return {scale, {zero_point, 0, 255}};
}

// The same for the range of these values, in which NaN does not count.
KVANT_FUNCTOR Quantize dynamic_quantizer_of(const float* floats, std::int64_t count) {
  float lowest = 0;
  float highest = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    lowest = min(lowest, floats[i]);
    highest = max(highest, floats[i]);
  }
  return dynamic_quantizer(lowest, highest);
}

}  // namespace kvant::core
