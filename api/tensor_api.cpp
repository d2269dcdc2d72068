#include <algorithm>
#include <array>
#include <cstring>

#include "api/handles.h"
#include "tensor/booleans.h"

namespace kvant::core::api {

kvant_tensor lent_tensor(const QuantizedTensor& tensor, std::string name) {
  tensor.params().scales();  // listed now, since `kvant_tensor_quantization` cannot fail
  return {.name = std::move(name),
          .type = tensor.type(),
          .data = tensor.codes().data(),
          .storage = tensor.codes().bytes()};
}

kvant_tensor* new_tensor(const QuantizedTensor& tensor) {
  auto* handle = new kvant_tensor(lent_tensor(tensor));
  handle->is_lent = false;
  return handle;
}

const kvant_tensor& tensor_with_data(const kvant_tensor* tensor, const char* argument) {
  require(!not_null(tensor, argument)->declared_dims, "the argument '", argument,
          "' only describes a model's input or output; take the tensor from a runner");
  return *tensor;
}

QuantizedTensor tensor_from(const kvant_tensor* tensor, const char* argument) {
  const QuantizedTensor stored = stored_tensor_from(tensor, argument);
  return is_block(stored.codes().dtype()) ? dequantize(stored) : stored;
}

QuantizedTensor stored_tensor_from(const kvant_tensor* tensor, const char* argument) {
  const TensorType& type = tensor_with_data(tensor, argument).type;
  const bool owns_bytes = tensor->storage.data() != nullptr;
  return {Tensor(type.dtype, type.shape,
                 owns_bytes ? tensor->storage : Bytes::copy_of(tensor->data, type.bytes())),
          type.quant};
}

namespace {

void check_float_array(const TensorType& type, const float* values, std::size_t count) {
  require(count == static_cast<std::size_t>(type.count()), "the array has ", count, " floats; ",
          type.dtype, type.shape, " has ", type.count());
  if (count > 0) not_null(values, "values");
}

}  // namespace
}  // namespace kvant::core::api

using namespace kvant::core;
using namespace kvant::core::api;

const char* kvant_dtype_name(kvant_dtype dtype) {
  // The names are short enough to need no allocation.
  static const auto names = [] {
    std::array<std::string, KVANT_IQ4_XS + 1> list;
    for (std::size_t i = 0; i < list.size(); ++i) list[i] = to_text(static_cast<DType>(i));
    return list;
  }();
  return dtype >= 0 && dtype < std::ssize(names) ? names[dtype].c_str() : nullptr;
}

kvant_status kvant_tensor_create(kvant_dtype dtype, kvant_shape shape, const void* data,
                                 size_t bytes, const kvant_quantization* quantization,
                                 kvant_tensor** tensor) {
  return guarded([&] {
    not_null(tensor, "tensor");
    const TensorType type{any_dtype_from(dtype), shape_from(shape)};
    require(data == nullptr || bytes == type.bytes(), "the data has ", bytes, " bytes; ",
            type.dtype, type.shape, " takes ", type.bytes());
    const Tensor codes(type.dtype, type.shape);
    if (data != nullptr) std::memcpy(codes.data(), data, bytes);
    require(type.dtype != DType::boolean || holds_only_booleans(codes.bytes()),
            "a bool is neither 0 nor 1");
    *tensor = new_tensor({codes, params_from(quantization)});
  });
}

void kvant_tensor_free(kvant_tensor* tensor) {
  if (tensor != nullptr && !tensor->is_lent) delete tensor;
}

const char* kvant_tensor_name(const kvant_tensor* tensor) {
  return tensor != nullptr ? tensor->name.c_str() : nullptr;
}

kvant_dtype kvant_tensor_dtype(const kvant_tensor* tensor) {
  return tensor != nullptr ? static_cast<kvant_dtype>(tensor->type.dtype) : 0;
}

kvant_shape kvant_tensor_shape(const kvant_tensor* tensor) {
  if (tensor == nullptr) return {};
  const Ints& dims = tensor->declared_dims ? *tensor->declared_dims : tensor->type.shape.dims();
  return {dims.size(), dims.data()};
}

const char* kvant_tensor_dim_name(const kvant_tensor* tensor, size_t axis) {
  const size_t rank = kvant_tensor_shape(tensor).rank;
  if (axis >= rank) return nullptr;
  return tensor->dim_names.size() == rank ? tensor->dim_names[axis].c_str() : "";
}

kvant_quantization kvant_tensor_quantization(const kvant_tensor* tensor) {
  if (tensor == nullptr || !tensor->type.quant) return {};
  const QuantParams& params = tensor->type.quant;
  return {static_cast<kvant_scheme>(params.scheme()),
          params.axis(),
          params.block_size(),
          params.scales().size(),
          params.scales().data(),
          params.zero_points().data()};
}

kvant_source kvant_tensor_source(const kvant_tensor* tensor) {
  if (tensor == nullptr) return {};
  if (!tensor->source) return {tensor->name.c_str(), -1, 0, kvant_tensor_shape(tensor)};
  const kvant_tensor::Source& source = *tensor->source;
  return {source.name.c_str(),
          source.index,
          source.is_inner ? 1 : 0,
          {source.dims.size(), source.dims.data()},
          source.has_usual_dims ? 1 : 0};
}

size_t kvant_tensor_count(const kvant_tensor* tensor) {
  return tensor != nullptr ? static_cast<size_t>(tensor->type.count()) : 0;
}

size_t kvant_tensor_bytes(const kvant_tensor* tensor) {
  return tensor != nullptr ? tensor->type.bytes() : 0;
}

void* kvant_tensor_data(const kvant_tensor* tensor) {
  return tensor != nullptr ? tensor->claim_data() : nullptr;
}

kvant_status kvant_tensor_read_floats(const kvant_tensor* tensor, float* values, size_t count) {
  return guarded([&] {
    check_float_array(tensor_with_data(tensor, "tensor").type, values, count);
    tensor->type.read_floats(tensor->data, values);
  });
}

kvant_status kvant_tensor_write_floats(kvant_tensor* tensor, const float* values, size_t count) {
  return guarded([&] {
    check_float_array(tensor_with_data(tensor, "tensor").type, values, count);
    tensor->type.write_floats(values, tensor->claim_data());
  });
}
