#pragma once

#include "Applications/command/input/inputs.h"
#include "quantization/samples.h"

namespace kvant::core::command {

// One path for each of the entry's inputs, or one of .npz files for all: stacked arrays, a picture,
// a sound, or a folder of these; for a language model, a text file. An input with one sample has it
// for all. Each file starts a sequence. Samples are read when they are needed, so `model` and
// `reader` must outlive the result.
Samples samples_from_files(const std::vector<std::string>& paths,
                           const std::shared_ptr<const Model>& model, std::size_t entry,
                           const Settings& settings, const InputReader& reader);

}  // namespace kvant::core::command
