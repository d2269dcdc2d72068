#pragma once

#include "base/error.h"
#include "serialization/tflite/schema_generated.h"
#include "tensor/quantized_tensor.h"

namespace kvant::core::tflite {

// A list that a file leaves out is empty.
template <class T>
std::size_t size_of(const flatbuffers::Vector<T>* list) {
  return list == nullptr ? 0 : list->size();
}

template <class T, class Index>
const T& entry(const flatbuffers::Vector<flatbuffers::Offset<T>>* list, Index index,
               std::string_view what) {
  if (static_cast<std::uint64_t>(index) >= size_of(list)) {
    fail(Fault::bad_file, what, " ", index, " does not exist; there are ", size_of(list));
  }
  return *list->Get(static_cast<flatbuffers::uoffset_t>(index));
}

// A verified file, and the reading of its tensors.
class ModelFile {
 public:
  explicit ModelFile(Bytes bytes);

  const Bytes& bytes() const { return bytes_; }
  const Root& root() const { return *GetRoot(bytes_.data()); }
  const Subgraph& subgraph(std::int64_t index) const {
    return entry(root().subgraphs(), index, "subgraph");
  }
  // Bytes that lie in a table, or else at an offset.
  Bytes stored(const flatbuffers::Vector<std::uint8_t>* data, std::uint64_t offset,
               std::uint64_t size) const;
  Bytes buffer(std::uint32_t index) const;

  // A file can point at one list any number of times, and loops repeat their bodies. So whatever is
  // copied is counted, against an allowance in proportion to the file's size.
  void spend(std::uint64_t elements);
  std::string copy_of(std::string_view characters);
  std::string string(const flatbuffers::String* stored);
  template <class T>
  Ints ints(const flatbuffers::Vector<T>* list) {
    spend(size_of(list));
    Ints values(size_of(list));
    for (std::size_t i = 0; i < values.size(); ++i) {
      T value;  // some writers misalign 64-bit lists
      std::memcpy(&value, list->Data() + i * sizeof(T), sizeof(T));
      values[i] = value;
    }
    return values;
  }

  Shape shape(const TensorInfo& tensor) { return ints(tensor.shape()); }
  static DType dtype(const TensorInfo& tensor);
  QuantParams quantization(const Subgraph& subgraph, const TensorInfo& tensor);
  // The elements of a constant.
  std::optional<Tensor> contents(const TensorInfo& tensor);

 private:
  QuantParams block_quantization(const Subgraph& subgraph, const TensorInfo& tensor,
                                 const Blockwise& blocks);

  Bytes bytes_;
  std::uint64_t allowance_;
};

// The dense form of a tensor that is stored sparsely.
Tensor densify(ModelFile& file, const TensorInfo& tensor, const Bytes& values);

}  // namespace kvant::core::tflite
