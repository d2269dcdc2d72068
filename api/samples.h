#pragma once

#include "api/handles.h"
#include "quantization/samples.h"

namespace kvant::core::api {

std::vector<Tensor> codes_of(const kvant_tensor* const* tensors, std::size_t count,
                             const char* argument);

// For the inputs of `graph`, from the app's callback.
Samples samples_from(const kvant_samples& given, const Graph& graph);

}  // namespace kvant::core::api
