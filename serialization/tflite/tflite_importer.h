#pragma once

#include "serialization/formats.h"

namespace kvant::core {

bool looks_like_tflite(const Bytes& file);

// The model's first subgraph, and then its other signatures. Their weights share the bytes of
// `file`.
EntryGraphs import_tflite(const Bytes& file, const LoadOptions& options = {});

std::vector<std::optional<TfliteTensor>> list_tflite_tensors(const Bytes& file,
                                                             std::size_t subgraph);

struct TfliteOperator {
  std::string_view name;
  std::string_view types;  // of the data that it takes
};

// What `import_tflite` supports, by name.
std::vector<TfliteOperator> tflite_operators();

}  // namespace kvant::core
