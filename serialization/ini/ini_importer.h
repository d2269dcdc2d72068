#pragma once

#include "serialization/formats.h"

namespace kvant::core {

bool looks_like_ini(const Bytes& bytes);

// A network in NNTrainer's vocabulary, with the weights of the file that it or `options` names.
// Its batch is dynamic.
Graph import_ini(const Bytes& bytes, const LoadOptions& options);

}  // namespace kvant::core
