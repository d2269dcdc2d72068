#pragma once

#include "graph/entry_graph.h"
#include "serialization/gguf/gguf_file.h"

namespace kvant::core {

// The entries `logits` and `step`, which docs/language-models.md describes. They share `bytes`.
EntryGraphs import_gguf(const Bytes& bytes);

}  // namespace kvant::core
