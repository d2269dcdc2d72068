#pragma once

#include "serialization/tflite/schema_generated.h"
#include "test/support/values.h"

namespace kvant::core::testing {

template <class T>
using TableOffset = flatbuffers::Offset<T>;

struct TensorSpec {
  DType dtype = DType::float32;
  Ints shape;
  std::vector<float> scales;
  Ints zero_points;
  int axis = 0;
  std::string name;
  Ints shape_signature;
  bool is_variable = false;
  std::optional<tflite::ElementType> foreign_type;  // in place of `dtype`
  TableOffset<tflite::Sparsity> sparsity;
  TableOffset<tflite::Blockwise> blocks;
};

struct OperatorOptions {
  tflite::Options type = tflite::Options::NONE;
  TableOffset<void> table;
  tflite::MoreOptions more_type = tflite::MoreOptions::NONE;
  TableOffset<void> more_table;

  OperatorOptions() = default;
  template <class T>
  OperatorOptions(TableOffset<T> options)
      : type(tflite::OptionsTraits<T>::enum_value), table(options.Union()) {}
};

// Writes a model one subgraph at a time. Tensors are numbered within theirs.
class TfliteWriter {
 public:
  using Tensors = std::vector<int>;

  TfliteWriter();

  int tensor(const TensorSpec& spec = {}, std::uint32_t buffer = 0);
  int input(const TensorSpec& spec);
  int constant(const QuantizedTensor& value);
  std::uint32_t buffer(const Bytes& bytes);
  std::uint32_t buffer_at(std::uint64_t offset, std::uint64_t size);

  void add(tflite::Builtin code, const Tensors& inputs, const Tensors& outputs,
           const OperatorOptions& options = {}, const Tensors& intermediates = {});
  // Adds an operator with one new output, and returns that.
  int apply(tflite::Builtin code, const Tensors& inputs, const TensorSpec& output = {},
            const OperatorOptions& options = {});
  void add_custom(const char* name, const Tensors& inputs, const Tensors& outputs,
                  const std::vector<std::uint8_t>& options = {});

  void end_subgraph(const Tensors& outputs);
  Bytes finish();
  // Ends the only subgraph too.
  Bytes finish(const Tensors& outputs);

  flatbuffers::FlatBufferBuilder builder;
  std::vector<TableOffset<tflite::Metadata>> metadata;
  std::vector<TableOffset<tflite::SignatureInfo>> signatures;

 private:
  Tensors inputs_;
  std::vector<TableOffset<tflite::TensorInfo>> tensors_;
  std::vector<TableOffset<tflite::OperatorInfo>> operators_;
  std::vector<TableOffset<tflite::OperatorCode>> codes_;
  std::vector<TableOffset<tflite::Subgraph>> subgraphs_;
  std::vector<TableOffset<tflite::Buffer>> buffers_;
};

Runner tflite_runner(const Bytes& file);

}  // namespace kvant::core::testing
