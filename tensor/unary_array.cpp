#include "tensor/unary_array.h"

namespace kvant::core {

void apply_to_each(UnaryFunction function, const float* input, float* output, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) output[i] = function(input[i]);
}

}  // namespace kvant::core
