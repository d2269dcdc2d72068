#pragma once

#include "quantization/precision.h"
#include "runtime/model.h"

namespace kvant::core {

struct QuantizedModel {
  std::shared_ptr<const Model> model;
  PrecisionChoice choice;
  std::vector<std::string> float_layers;       // with weights, which the choice left in float
  std::int64_t measured_samples = 0;           // if none, the choice has no agreement
  std::vector<std::string> untouched_entries;  // that stay in float, for want of samples
};

// A float model with its weights, and by the scheme its activations, as codes. The same model,
// samples and options give the same result on every machine. `dynamic` and `int4` need no samples.
// Without samples all entries are quantized, and with them only `options.entry`; the rest are kept.
// The work and its result draw on the model's memory budget.
QuantizedModel quantize_model(const Model& source, const std::optional<Samples>& samples,
                              const QuantizeOptions& options);

}  // namespace kvant::core
