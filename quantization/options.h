#pragma once

#include "quantization/samples.h"
#include "runtime/settings.h"

namespace kvant::core {

enum class ModelScheme : std::uint8_t {
  int8,     // int8 weights and activations
  int16x8,  // int8 weights and int16 activations
  dynamic,  // int8 weights; each product quantizes its float input while running
  int4,     // 4-bit matmul weights in blocks, other weights int8; float activations
};

// In the order of the enumerators.
inline std::vector<std::string> scheme_words() { return {"int8", "int16x8", "dynamic", "int4"}; }
inline std::string to_text(ModelScheme scheme) { return scheme_words()[static_cast<int>(scheme)]; }

inline bool has_quantized_activations(ModelScheme scheme) {
  return scheme == ModelScheme::int8 || scheme == ModelScheme::int16x8;
}

struct QuantizeOptions {
  enum class Ranges : std::uint8_t { min_max, percentile, least_error };

  std::optional<ModelScheme> scheme;  // none: chosen by measuring
  Ranges ranges = Ranges::min_max;
  float percentile = 99.99F;
  bool correct_bias = true;  // where there are samples
  bool quantize_inputs = false;
  bool quantize_outputs = false;
  // Names of layers, or of their outputs, that stay in float. `*` stands for any text.
  std::vector<std::string> keep_float;
  // The least signal-to-noise ratio of each output against float. 0 or less accepts any.
  std::optional<float> min_snr_db;
  Settings settings;
  Progress progress;
  // Told what the progress that follows is of.
  std::function<void(const std::string&)> on_stage;
  std::size_t entry = 0;  // of the model: the one that the samples are for

  void begin_stage(const std::string& stage) const {
    if (on_stage) on_stage(stage);
  }
  bool needs_ranges() const { return !scheme || has_quantized_activations(*scheme); }
  bool has_quantized_ends() const { return quantize_inputs || quantize_outputs; }
};

}  // namespace kvant::core
