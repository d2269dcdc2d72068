#pragma once

#include "tensor/unary_function.h"

namespace kvant::core {

// The host's one copy of all the functions, which is large. `output` may be `input`.
void apply_to_each(UnaryFunction function, const float* input, float* output, std::int64_t count);

}  // namespace kvant::core
