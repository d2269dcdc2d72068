#pragma once

#include "quantization/quantizer.h"
#include "serialization/json.h"

// What `kvant quantize` tells of its result.
namespace kvant::core::command {

// A model before or after.
struct ModelFigures {
  std::int64_t file_bytes = 0;
  std::int64_t weight_bytes = 0;       // with their scales
  std::optional<double> milliseconds;  // for the first sample

  ModelFigures(const std::shared_ptr<const Model>& model, std::int64_t bytes,
               const std::vector<Tensor>& sample, const QuantizeOptions& options);
};

void say_result(const QuantizedModel& result, const ModelFigures& before,
                const ModelFigures& after);
Json result_as_json(const QuantizedModel& result, const ModelFigures& before,
                    const ModelFigures& after);
Json agreement_as_json(const Agreement& agreement);
// To standard error: why the figures may mislead, and what to do.
void warn_of_doubts(const QuantizedModel& result, std::int64_t samples,
                    const QuantizeOptions& options);

}  // namespace kvant::core::command
