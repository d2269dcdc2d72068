#pragma once

#include "quantization/options.h"
#include "runtime/model.h"

namespace kvant::core {

// A float model with its weights, and by the scheme its activations, as codes. The same model,
// samples and options give the same result on every machine. `dynamic` and `int4` need no samples.
std::shared_ptr<const Model> quantize_model(const Model& model,
                                            const std::optional<Samples>& samples,
                                            const QuantizeOptions& options);

}  // namespace kvant::core
