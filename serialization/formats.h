#pragma once

#include "graph/entry_graph.h"

namespace kvant::core {

struct LoadOptions {
  // Where the files that a model refers to lie. Empty for a model in memory, which may refer to
  // none.
  std::string folder;
  // For an INI model: its weights file, in place of the one that it names.
  std::string weights;
  // In bytes, for the model and all its runners; 0 for none. `load_model` applies it.
  std::uint64_t memory_limit = 0;
};

// Reads a model of any format, which its content decides. The graphs may share `bytes`.
EntryGraphs import_model(const Bytes& bytes, const LoadOptions& options = {});

}  // namespace kvant::core
