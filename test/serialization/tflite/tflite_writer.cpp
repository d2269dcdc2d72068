#include "test/serialization/tflite/tflite_writer.h"

#include "serialization/tflite/tflite_importer.h"
#include "test/support/seeds.h"

namespace kvant::core::testing {

using namespace tflite;

TfliteWriter::TfliteWriter() { buffers_.push_back(CreateBuffer(builder)); }

int TfliteWriter::tensor(const TensorSpec& spec, std::uint32_t buffer) {
  // In the order of `DType`.
  constexpr ElementType types[] = {ElementType::FLOAT32, ElementType::FLOAT16, ElementType::INT8,
                                   ElementType::UINT8,   ElementType::INT16,   ElementType::UINT16,
                                   ElementType::INT32,   ElementType::INT64,   ElementType::INT4,
                                   ElementType::UINT4,   ElementType::BOOL};
  const Tensors shape(spec.shape.begin(), spec.shape.end());
  const Tensors signature(spec.shape_signature.begin(), spec.shape_signature.end());
  const auto details =
      spec.blocks.IsNull() ? QuantizationDetails::NONE : QuantizationDetails::Blockwise;
  const auto quantization = CreateQuantizationDirect(builder, &spec.scales, &spec.zero_points,
                                                     details, spec.blocks.Union(), spec.axis);
  tensors_.push_back(CreateTensorInfoDirect(
      builder, &shape, spec.foreign_type.value_or(types[static_cast<int>(spec.dtype)]), buffer,
      spec.name.c_str(), quantization, spec.is_variable, spec.sparsity, &signature));
  return static_cast<int>(tensors_.size()) - 1;
}

int TfliteWriter::input(const TensorSpec& spec) { return inputs_.emplace_back(tensor(spec)); }

int TfliteWriter::constant(const QuantizedTensor& value) {
  TensorSpec spec{value.codes().dtype(), value.codes().shape().dims()};
  if (const QuantParams& params = value.params()) {
    spec.scales = params.scales();
    spec.zero_points.assign(params.zero_points().begin(), params.zero_points().end());
    spec.axis = params.axis();
  }
  return tensor(spec, buffer(value.codes().bytes()));
}

std::uint32_t TfliteWriter::buffer(const Bytes& bytes) {
  buffers_.push_back(
      CreateBuffer(builder, builder.CreateVector(bytes.as<std::uint8_t>(), bytes.size())));
  return static_cast<std::uint32_t>(buffers_.size() - 1);
}

std::uint32_t TfliteWriter::buffer_at(std::uint64_t offset, std::uint64_t size) {
  buffers_.push_back(CreateBuffer(builder, 0, offset, size));
  return static_cast<std::uint32_t>(buffers_.size() - 1);
}

void TfliteWriter::add(Builtin code, const Tensors& inputs, const Tensors& outputs,
                       const OperatorOptions& options, const Tensors& intermediates) {
  operators_.push_back(CreateOperatorInfoDirect(
      builder, codes_.size(), &inputs, &outputs, options.type, options.table, nullptr,
      &intermediates, 0, 0, options.more_type, options.more_table));
  codes_.push_back(CreateOperatorCode(builder, 0, 0, code));
}

int TfliteWriter::apply(Builtin code, const Tensors& inputs, const TensorSpec& output,
                        const OperatorOptions& options) {
  const int result = tensor(output);
  add(code, inputs, {result}, options);
  return result;
}

void TfliteWriter::add_custom(const char* name, const Tensors& inputs, const Tensors& outputs,
                              const std::vector<std::uint8_t>& options) {
  operators_.push_back(CreateOperatorInfoDirect(builder, codes_.size(), &inputs, &outputs,
                                                Options::NONE, 0, &options));
  // In the field that early files use.
  codes_.push_back(CreateOperatorCodeDirect(builder, static_cast<int>(Builtin::CUSTOM), name));
}

void TfliteWriter::end_subgraph(const Tensors& outputs) {
  subgraphs_.push_back(CreateSubgraphDirect(builder, &tensors_, &inputs_, &outputs, &operators_));
  tensors_.clear();
  inputs_.clear();
  operators_.clear();
}

Bytes TfliteWriter::finish() {
  FinishRootBuffer(builder, CreateRootDirect(builder, 3, &codes_, &subgraphs_, &buffers_, &metadata,
                                             &signatures));
  keep_seed("tflite",
            {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()});
  return Bytes::copy_of(builder.GetBufferPointer(), builder.GetSize());
}

Bytes TfliteWriter::finish(const Tensors& outputs) {
  end_subgraph(outputs);
  return finish();
}

Runner tflite_runner(const Bytes& file) {
  return {std::make_shared<const Model>(import_tflite(file))};
}

}  // namespace kvant::core::testing
