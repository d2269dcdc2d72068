#pragma once

#include "quantization/quantizer.h"

// A model that came from a GGUF file. Its weights get that format's block types, in all entries.
namespace kvant::core {

bool is_language_model(const Graph& graph);

QuantizedModel quantize_language_model(const Model& model, const std::optional<Samples>& samples,
                                       const QuantizeOptions& options);

}  // namespace kvant::core
