#pragma once

#include "graph/entry_graph.h"
#include "serialization/kvant/kvant_file.h"

namespace kvant::core {

struct LoadOptions {
  // Where the files that a model refers to lie. Empty for a model in memory, which may refer to
  // none.
  std::string folder;
  // For an INI model: its weights file, in place of the one that it names.
  std::string weights;
  // In bytes, for the model and all its runners; 0 for none. `load_model` applies it.
  std::uint64_t memory_limit = 0;
  // These two are for the default entry of a TFLite or ONNX model. Unless it is empty, the first
  // declares each input in place of the file.
  std::vector<Ints> input_dims;
  bool keeps_inner_tensors = false;

  void check_input_count(std::size_t count) const {
    require(input_dims.empty() || input_dims.size() == count, input_dims.size(),
            " input shape(s) are given; the model takes ", count);
  }
};

// Reads a model of any format, which its content decides. The graphs may share `bytes`.
EntryGraphs import_model(const Bytes& bytes, const LoadOptions& options = {});

// The tensors of a .kvant, safetensors or GGUF file.
NamedTensors load_tensors(const std::string& path);

// One tensor of a .tflite file, as that has it.
struct TfliteTensor {
  Port port;  // with no value
  DType dtype = DType::float32;
  QuantParams quant;
  std::optional<Tensor> constant;
};

// Those of one subgraph by index, with nothing for one that is unsupported.
std::vector<std::optional<TfliteTensor>> list_tensors(const Bytes& tflite, std::size_t subgraph);

}  // namespace kvant::core
