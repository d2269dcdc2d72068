#pragma once

#include "runtime/model.h"

namespace kvant::core {

// The model with matmuls and a softmax, which can work on codes, in place of each attention layer
// that would compute all its scores anyway; null if it has none. A causal one, or one on a
// cache, skips more than codes would save, and so stays in floats.
std::unique_ptr<Model> with_attention_spelled_out(const Model& model);

}  // namespace kvant::core
