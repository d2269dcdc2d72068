#pragma once

#include "graph/graph.h"

namespace kvant::core::command {

// `array` in the type of `input`, if it has one of NumPy's default types, or the one that stands in
// for a type that NumPy lacks. Fails if a value does not fit. Any other array is returned as it is.
Tensor in_input_type(const Tensor& array, const Value& input);

}  // namespace kvant::core::command
