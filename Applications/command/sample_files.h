#pragma once

#include "Applications/command/inputs.h"
#include "quantization/samples.h"

namespace kvant::core::command {

// One path for each input of `graph`: a .npy file of stacked samples, a picture, or a folder of
// these, in the order of their names. An input with one sample has it for all. Each file starts a
// sequence. Samples are read when they are needed, so `graph` and `reader` must outlive the result.
Samples samples_from_files(const std::vector<std::string>& paths, const Graph& graph,
                           const InputReader& reader);

}  // namespace kvant::core::command
