#include "serialization/tflite/model_file.h"

#include <algorithm>

#include "base/limits.h"
#include "tensor/elements.h"
#include "tensor/two_bit_codes.h"

namespace kvant::core::tflite {
namespace {

constexpr std::pair<ElementType, DType> element_types[] = {
    {ElementType::FLOAT32, DType::float32},   {ElementType::FLOAT16, DType::float16},
    {ElementType::INT8, DType::int8},         {ElementType::UINT8, DType::uint8},
    {ElementType::INT16, DType::int16},       {ElementType::UINT16, DType::uint16},
    {ElementType::INT32, DType::int32},       {ElementType::INT64, DType::int64},
    {ElementType::INT4, DType::int4},         {ElementType::UINT4, DType::uint4},
    {ElementType::BOOL, DType::boolean},      {ElementType::FLOAT64, DType::float64},
    {ElementType::BFLOAT16, DType::bfloat16}, {ElementType::UINT32, DType::uint32},
    {ElementType::UINT64, DType::uint64},
};

// Whether it is `count` zeros, as those of weights and biases are: each byte then equals the next.
bool has_only_zeros(const flatbuffers::Vector<std::int64_t>* list, std::size_t count) {
  return size_of(list) == count && list->Data()[0] == 0 &&
         std::memcmp(list->Data(), list->Data() + 1, count * sizeof(std::int64_t) - 1) == 0;
}

QuantParams::ZeroPoints narrow_zero_points(const Ints& values) {
  for (const std::int64_t value : values) {
    require(value >= INT32_MIN && value <= INT32_MAX, "the zero point ", value,
            " is outside int32");
  }
  return {values.begin(), values.end()};
}

// The parameters of blocks of any shape, repeated for blocks that run along `axis` alone.
Tensor along_one_axis(ModelFile& file, const Tensor& parameters, const Shape& shape,
                      const Ints& block, int axis) {
  Ints counts;
  for (int i = 0; i < shape.rank(); ++i) counts.push_back(divide_up(shape[i], block[i]));
  const Shape given = counts;
  const Shape wanted = shape.with(axis, counts[axis]);
  if (wanted == given || (parameters.count() == 1 && is_integer(parameters.dtype())))
    return parameters;
  require(parameters.count() == given.count(), "it has ", parameters.count(),
          " scales or zero points for ", given, " blocks");
  file.spend(wanted.count());
  Tensor repeated(parameters.dtype(), wanted);
  const Ints strides = given.strides();
  for (std::int64_t element = 0; element < wanted.count(); ++element) {
    std::int64_t from = 0;
    std::int64_t rest = element;
    for (int i = shape.rank(); i-- > 0; rest /= wanted[i])
      from += rest % wanted[i] / (i == axis ? 1 : block[i]) * strides[i];
    store_double(repeated.dtype(), repeated.data(), element,
                 load_double(parameters.dtype(), parameters.data(), from));
  }
  return repeated;
}

}  // namespace

ModelFile::ModelFile(Bytes bytes)
    : bytes_(std::move(bytes)), allowance_((1U << 24) + std::uint64_t{4} * bytes_.size()) {
  // The tables of a larger file lie at its start, and its buffers follow them.
  const std::size_t size = std::min<std::size_t>(bytes_.size(), INT32_MAX - 1);
  const auto most_tables = static_cast<flatbuffers::uoffset_t>(size / 4 + 1024);
  flatbuffers::Verifier verifier(bytes_.as<std::uint8_t>(), size, max_nesting, most_tables);
  if (!VerifyRootBuffer(verifier)) {
    fail(Fault::bad_file, "it is a TFLite model that is cut short or damaged: its tables do not ",
         "fit its ", bytes_.size(), " bytes");
  }
  if (root().version() != 3) {
    fail(Fault::unsupported, "its TFLite schema version is ", root().version(), "; expected 3");
  }
}

Bytes ModelFile::stored(const flatbuffers::Vector<std::uint8_t>* data, std::uint64_t offset,
                        std::uint64_t size) const {
  if (offset > 1) return bytes_.slice(offset, size);  // 1 is a writer's placeholder
  if (size_of(data) == 0) return bytes_.slice(0, 0);
  return bytes_.slice(data->Data() - bytes_.as<std::uint8_t>(), data->size());
}

Bytes ModelFile::buffer(std::uint32_t index) const {
  if (index == 0 && size_of(root().buffers()) == 0) return bytes_.slice(0, 0);
  const Buffer& found = entry(root().buffers(), index, "buffer");
  return stored(found.data(), found.offset(), found.size());
}

void ModelFile::spend(std::uint64_t elements) {
  if (elements > allowance_) {
    fail(Fault::limit, "the model expands to far more than a file of ", bytes_.size(),
         " bytes can be expected to hold");
  }
  allowance_ -= elements;
}

std::string ModelFile::copy_of(std::string_view characters) {
  spend(characters.size() / 4);
  return std::string(characters);
}

std::string ModelFile::string(const flatbuffers::String* stored) {
  return stored == nullptr ? "" : copy_of({stored->c_str(), stored->size()});
}

DType ModelFile::dtype(const TensorInfo& tensor) {
  if (tensor.type() == ElementType::INT2) return DType::int4;
  for (const auto& [type, dtype] : element_types) {
    if (type == tensor.type()) return dtype;
  }
  const std::string_view name = EnumNameElementType(tensor.type());
  fail(Fault::unsupported, "tensors of type ",
       name.empty() ? text(static_cast<int>(tensor.type())) : text(name));
}

QuantParams ModelFile::quantization(const Subgraph& subgraph, const TensorInfo& tensor) {
  if (tensor.type() == ElementType::INT2 &&
      (buffer(tensor.buffer()).size() == 0 || tensor.sparsity() != nullptr))
    fail(Fault::unsupported, "tensors of type INT2 that are not dense constants");
  const Quantization* stored = tensor.quantization();
  if (stored == nullptr || !is_integer(dtype(tensor)) || is_rare(dtype(tensor))) return {};
  if (const Blockwise* blocks = stored->details_as_Blockwise()) {
    return block_quantization(subgraph, tensor, *blocks);
  }
  if (stored->details_type() != QuantizationDetails::NONE) {
    fail(Fault::unsupported, "custom or multi-axis quantization");
  }
  const std::size_t count = size_of(stored->scales());
  if (count == 0) return {};
  // To LiteRT a scale of 0 means none. Only weights can mean it, as all zeros.
  if (count == 1 && stored->scales()->Get(0) == 0 && buffer(tensor.buffer()).size() == 0) return {};
  spend(count);
  const float* scales = stored->scales()->data();
  auto zero_points = has_only_zeros(stored->zero_points(), count)
                         ? QuantParams::ZeroPoints()
                         : narrow_zero_points(ints(stored->zero_points()));
  if (count == 1) return QuantParams::per_tensor(*scales, zero_points.empty() ? 0 : zero_points[0]);
  // Some converters gave a bias the axis of its weights.
  const int axis = size_of(tensor.shape()) == 1 ? 0 : stored->axis();
  return QuantParams::per_axis(axis, {scales, scales + count}, std::move(zero_points));
}

QuantParams ModelFile::block_quantization(const Subgraph& subgraph, const TensorInfo& tensor,
                                          const Blockwise& blocks) {
  const Shape dims = shape(tensor);
  Ints block = ints(blocks.block_shape());
  if (block.empty() && dims.rank() > 0) {
    block.assign(dims.rank(), 1);
    block.back() = blocks.block_size();
  }
  require(std::ssize(block) == dims.rank() && !block.empty() && std::ranges::min(block) > 0,
          "its blocks are ", to_text(block), "; expected a positive size for each axis of ", dims);
  // Blocks run along the last axis on which they are longer than 1.
  int axis = dims.rank() - 1;
  while (axis > 0 && block[axis] == 1) --axis;
  if (block[axis] == 1) axis = dims.rank() - 1;
  const auto parameters = [&](int index) {
    auto found = contents(entry(subgraph.tensors(), index, "tensor"));
    if (!found) fail(Fault::bad_file, "its blocks' parameters are not constants");
    spend(found->count());
    return along_one_axis(*this, *found, dims, block, axis);
  };
  // Writers that have no zero points give -1, or leave the field unset, which reads as 0.
  const Ints zero_points =
      blocks.zero_points() <= 0 ? Ints{} : parameters(blocks.zero_points()).to_ints();
  return QuantParams::per_block(axis, block[axis], parameters(blocks.scales()).to_floats(),
                                narrow_zero_points(zero_points));
}

std::optional<Tensor> ModelFile::contents(const TensorInfo& tensor) {
  if (tensor.external_buffer() != 0) fail(Fault::unsupported, "weights in another file");
  const DType type = dtype(tensor);
  const Shape dims = shape(tensor);
  const Bytes data = buffer(tensor.buffer());
  if (tensor.sparsity() != nullptr) return densify(*this, tensor, data);
  if (data.size() == 0 && dims.count() > 0) return std::nullopt;
  // Some writers pad their buffers.
  const bool has_2_bits = tensor.type() == ElementType::INT2;
  const std::size_t needed = bytes_of(type, has_2_bits ? divide_up(dims.count(), 2) : dims.count());
  const Bytes used = data.size() - needed < 16 ? data.slice(0, needed) : data;
  Tensor result = has_2_bits ? from_2_bit_codes(type, dims, used) : Tensor(type, dims, used);
  if (result.bytes().address() != data.address()) spend(needed / 4);
  if (type != DType::boolean) return result;
  spend(needed);
  return Tensor::of_ints(type, dims, result.to_ints());
}

}  // namespace kvant::core::tflite
