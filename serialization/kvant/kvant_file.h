#pragma once

#include <map>

#include "tensor/quantized_tensor.h"

// Named tensors in a .kvant file, or in a plain safetensors file.
namespace kvant::core {

using NamedTensors = std::map<std::string, QuantizedTensor>;

struct TensorFile {
  // From a plain safetensors file each entry is a plain tensor, `w_scale` too.
  NamedTensors tensors;
  std::map<std::string, std::string> metadata;
  // JSON; empty if there is no model.
  std::string graphs;
  std::string entries;        // which of the graphs can be called, and by what names
  bool is_version_1 = false;  // of a file that was read
  // The entries of a plain safetensors file whose types tensors lack, and those types.
  std::map<std::string, std::string> left_out;
};

bool looks_like_tensor_file(const Bytes& bytes);
// The tensors share `bytes`.
TensorFile parse_tensor_file(const Bytes& bytes);

// The entries that a tensor takes in a file: its name, and those of its parameters.
std::vector<std::string> entry_names(const std::string& name, const QuantizedTensor& tensor);

// These refuse tensors whose entries collide. They return the file's size.
std::int64_t save_tensor_file(const std::string& path, const TensorFile& file);
std::int64_t save_tensors(const std::string& path, const NamedTensors& tensors);

}  // namespace kvant::core
