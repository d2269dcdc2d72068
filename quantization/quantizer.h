#pragma once

#include "quantization/precision.h"
#include "runtime/model.h"

namespace kvant::core {

struct QuantizedModel {
  std::shared_ptr<const Model> model;
  PrecisionChoice choice;
  // Layers with weights that the choice gave more precision than the scheme has.
  std::vector<std::pair<std::string, Level>> raised_layers;
  std::int64_t measured_samples = 0;  // if none, the choice has no agreement
  bool had_alike_samples = false;
  std::vector<std::string> untouched_entries;  // that stay in float, for want of samples

  std::vector<std::string> layers_at(Level level) const;
};

// A float model with its weights, and by the scheme its activations, as codes. The same model,
// samples and options give the same result on every machine. `dynamic` and `int4` need no samples.
// Without samples all entries are quantized, and with them only `options.entry`; the rest are kept.
// The work and its result draw on the model's memory budget.
QuantizedModel quantize_model(const Model& source, const std::optional<Samples>& samples,
                              const QuantizeOptions& options);

}  // namespace kvant::core
