#include "bindings/tflite/port.h"

#include <bit>

namespace kvant::lite {
namespace {

struct ElementType {
  TfLiteType type;
  int bits;
};

// In the order of `kvant_dtype`.
constexpr ElementType element_types[] = {
    {kTfLiteFloat32, 32},  {kTfLiteFloat16, 16}, {kTfLiteInt8, 8},   {kTfLiteUInt8, 8},
    {kTfLiteInt16, 16},    {kTfLiteUInt16, 16},  {kTfLiteInt32, 32}, {kTfLiteInt64, 64},
    {kTfLiteInt4, 4},      {kTfLiteUInt4, 4},    {kTfLiteBool, 8},   {kTfLiteFloat64, 64},
    {kTfLiteBFloat16, 16}, {kTfLiteUInt32, 32},  {kTfLiteUInt64, 64}};

const ElementType& element_type_of(const Tensor& tensor) {
  const auto number = static_cast<std::size_t>(tensor.dtype());
  detail::require(number < std::size(element_types), "a tensor has a type that TFLite lacks");
  return element_types[number];
}

template <class Values>
std::vector<int> with_size(const Values& values) {
  std::vector<int> list = {static_cast<int>(values.size())};
  for (const auto value : values) {
    if constexpr (std::is_integral_v<decltype(value)>) {
      list.push_back(static_cast<int>(value));
    } else {
      list.push_back(std::bit_cast<int>(value));
    }
  }
  return list;
}

}  // namespace

Port::Port(const Tensor& description, int index)
    : name(description.name()),
      index(index),
      own_name_(description.source().name),
      bits_(element_type_of(description).bits),
      signature_(with_size(description.shape())) {
  tensor.type = element_type_of(description).type;
  tensor.name = own_name_.c_str();
  tensor.allocation_type = kTfLiteArenaRw;
  tensor.buffer_handle = -1;
  tensor.dims = reinterpret_cast<TfLiteIntArray*>(dims_.data());
  tensor.dims_signature = reinterpret_cast<TfLiteIntArray*>(signature_.data());
  set_shape(description.source().shape);
  if (!description.is_quantized()) return;
  const Quantization parameters = description.quantization();
  if (parameters.scales.size() == 1)
    tensor.params = {parameters.scales[0], parameters.zero_points[0]};
  scales_ = with_size(parameters.scales);
  zero_points_ = with_size(parameters.zero_points);
  affine_ = {reinterpret_cast<TfLiteFloatArray*>(scales_.data()),
             reinterpret_cast<TfLiteIntArray*>(zero_points_.data()), parameters.axis};
  tensor.quantization = {kTfLiteAffineQuantization, &affine_};
}

void Port::set_dims(kvant_shape shape) {
  dims_[0] = static_cast<int>(shape.rank);
  for (std::size_t axis = 0; axis < shape.rank; ++axis)
    dims_[1 + axis] = static_cast<int>(shape.dims[axis]);
}

void Port::set_shape(kvant_shape shape) {
  detail::require(shape.rank <= most_axes, "a shape has over 8 dimensions");
  std::size_t bits = bits_;
  for (std::size_t axis = 0; axis < shape.rank; ++axis) {
    detail::require(shape.dims[axis] >= 0 && !__builtin_mul_overflow(bits, shape.dims[axis], &bits),
                    "a shape has a negative size, or too many elements");
  }
  set_dims(shape);
  tensor.bytes = bits / 8 + (bits % 8 != 0 ? 1 : 0);
  tensor.data.data = nullptr;
}

void Port::follow(const kvant_tensor* lent) {
  set_dims(kvant_tensor_shape(lent));
  tensor.bytes = kvant_tensor_bytes(lent);
  tensor.data.data = kvant_tensor_data(lent);
}

}  // namespace kvant::lite
