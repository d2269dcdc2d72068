#pragma once

#include "quantization/samples.h"

namespace kvant::core::command {

// Windows of a UTF-8 file's tokens, by the tokenizer of the language model `graph`.
Samples samples_from_text(const std::string& path, const Graph& graph);

}  // namespace kvant::core::command
