#pragma once

#include "quantization/samples.h"
#include "runtime/settings.h"

namespace kvant::core {

struct QuantizeOptions {
  enum class Scheme : std::uint8_t {
    int8,     // int8 weights and activations
    int16x8,  // int8 weights and int16 activations
    dynamic,  // int8 weights; each product quantizes its float input while running
    int4,     // 4-bit matmul weights in blocks, other weights int8; float activations
  };
  enum class Ranges : std::uint8_t { min_max, percentile, least_error };

  Scheme scheme = Scheme::int8;
  Ranges ranges = Ranges::min_max;
  float percentile = 99.99F;
  bool correct_bias = true;  // where there are samples
  bool quantize_inputs = false;
  bool quantize_outputs = false;
  // Names of layers, or of their outputs, that stay in float. `*` stands for any text.
  std::vector<std::string> keep_float;
  Settings settings;
  Progress progress;

  bool has_quantized_activations() const {
    return scheme == Scheme::int8 || scheme == Scheme::int16x8;
  }
  DType activation_dtype() const { return scheme == Scheme::int16x8 ? DType::int16 : DType::int8; }
};

}  // namespace kvant::core
