// Tensors. Apps include <kvant/kvant.hpp>.
#ifndef KVANT_CPP_TENSOR_HPP
#define KVANT_CPP_TENSOR_HPP

#include <kvant/kvant.h>

#include <cstddef>
#include <cstdint>
#include <kvant/cpp/error.hpp>
#include <kvant/cpp/frame.hpp>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace kvant {

enum class DType : kvant_dtype {  // NOLINT(performance-enum-size)
  float32 = KVANT_FLOAT32,
  float16 = KVANT_FLOAT16,
  int8 = KVANT_INT8,
  uint8 = KVANT_UINT8,
  int16 = KVANT_INT16,
  uint16 = KVANT_UINT16,
  int32 = KVANT_INT32,
  int64 = KVANT_INT64,
  int4 = KVANT_INT4,
  uint4 = KVANT_UINT4,
  boolean = KVANT_BOOL,
  float64 = KVANT_FLOAT64,
  bfloat16 = KVANT_BFLOAT16,
  uint32 = KVANT_UINT32,
  uint64 = KVANT_UINT64,
  q4_0 = KVANT_Q4_0,
  q4_1 = KVANT_Q4_1,
  q5_0 = KVANT_Q5_0,
  q5_1 = KVANT_Q5_1,
  q8_0 = KVANT_Q8_0,
  q2_k = KVANT_Q2_K,
  q3_k = KVANT_Q3_K,
  q4_k = KVANT_Q4_K,
  q5_k = KVANT_Q5_K,
  q6_k = KVANT_Q6_K,
  iq4_nl = KVANT_IQ4_NL,
  iq4_xs = KVANT_IQ4_XS,
};

inline std::string to_string(DType dtype) {
  const char* name = kvant_dtype_name(static_cast<kvant_dtype>(dtype));
  return name != nullptr ? name : "unknown";
}

using Shape = std::vector<std::int64_t>;

// real = scale * (code - zero_point). No zero points stand for zeros.
struct Quantization {
  kvant_scheme scheme = KVANT_NOT_QUANTIZED;
  int axis = 0;
  std::int64_t block_size = 0;
  std::vector<float> scales;
  std::vector<std::int32_t> zero_points;

  static Quantization per_tensor(float scale, std::int32_t zero_point = 0) {
    return {KVANT_PER_TENSOR, 0, 0, {scale}, {zero_point}};
  }
  static Quantization per_axis(int axis, std::vector<float> scales,
                               std::vector<std::int32_t> zero_points = {}) {
    return {KVANT_PER_AXIS, axis, 0, std::move(scales), std::move(zero_points)};
  }
  static Quantization per_block(int axis, std::int64_t block_size, std::vector<float> scales,
                                std::vector<std::int32_t> zero_points = {}) {
    return {KVANT_PER_BLOCK, axis, block_size, std::move(scales), std::move(zero_points)};
  }
};

namespace detail {

inline kvant_shape to_c(const Shape& shape) { return {shape.size(), shape.data()}; }
inline kvant_quantization to_c(const Quantization& q) {
  require(q.zero_points.empty() || q.zero_points.size() == q.scales.size(),
          "expected as many zero points as scales, or none");
  return {q.scheme,        q.axis,          q.block_size,
          q.scales.size(), q.scales.data(), q.zero_points.empty() ? nullptr : q.zero_points.data()};
}

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>)
    return DType::float32;
  else if constexpr (std::is_same_v<T, double>)
    return DType::float64;
  else if constexpr (std::is_same_v<T, bool>)
    return DType::boolean;
  else {
    static_assert(std::is_integral_v<T> && sizeof(T) <= 8, "tensors have no such element type");
    static_assert(!std::is_same_v<T, char>,
                  "char is signed on x86 but not on Arm; use std::int8_t or std::uint8_t");
    constexpr bool is_signed = std::is_signed_v<T>;
    if (sizeof(T) == 1) return is_signed ? DType::int8 : DType::uint8;
    if (sizeof(T) == 2) return is_signed ? DType::int16 : DType::uint16;
    if (sizeof(T) == 4) return is_signed ? DType::int32 : DType::uint32;
    return is_signed ? DType::int64 : DType::uint64;
  }
}

}  // namespace detail

// Elements, with their quantization if they are codes. Copies share them. One that a model or
// runner lends keeps the lender alive, and follows it.
class Tensor {
 public:
  // Copies `data`; null gives zeros.
  Tensor(DType dtype, const Shape& shape, const void* data = nullptr, std::size_t bytes = 0,
         const Quantization& quantization = {}) {
    const kvant_quantization plain = detail::to_c(quantization);
    handle_ = detail::make(kvant_tensor_free, kvant_tensor_create, static_cast<kvant_dtype>(dtype),
                           detail::to_c(shape), data, bytes, &plain);
  }
  template <class T = float>
  Tensor(const Shape& shape, const std::vector<T>& values, const Quantization& quantization = {})
      : Tensor(detail::dtype_of<T>(), shape,
               values.empty() ? static_cast<const void*>("") : values.data(),
               values.size() * sizeof(T), quantization) {}
  explicit Tensor(std::shared_ptr<kvant_tensor> handle) : handle_(std::move(handle)) {}
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  // Not to a temporary: `runner.input(0) = x` would leave the input as it was.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;

  std::string name() const { return kvant_tensor_name(get()); }
  DType dtype() const { return static_cast<DType>(kvant_tensor_dtype(get())); }
  Shape shape() const {
    const kvant_shape plain = kvant_tensor_shape(get());
    return {plain.dims, plain.dims + plain.rank};
  }
  // What the file calls each dimension of an input or output; empty if nothing.
  std::vector<std::string> dim_names() const {
    std::vector<std::string> names(kvant_tensor_shape(get()).rank);
    for (std::size_t axis = 0; axis < names.size(); ++axis)
      names[axis] = kvant_tensor_dim_name(get(), axis);
    return names;
  }
  std::size_t count() const { return kvant_tensor_count(get()); }
  std::size_t bytes() const { return kvant_tensor_bytes(get()); }

  // What the model's file says of an input or output. It points into the tensor.
  kvant_source source() const { return kvant_tensor_source(get()); }
  bool is_quantized() const {
    return kvant_tensor_quantization(get()).scheme != KVANT_NOT_QUANTIZED;
  }
  Quantization quantization() const {
    const kvant_quantization q = kvant_tensor_quantization(get());
    return {q.scheme,
            q.axis,
            q.block_size,
            {q.scales, q.scales + q.count},
            {q.zero_points, q.zero_points + q.count}};
  }
  // These throw unless the tensor has one scale.
  float scale() const { return *one_scale().scales; }
  std::int32_t zero_point() const { return *one_scale().zero_points; }

  // Throws unless T is the element type. `void` and `std::byte` go with any.
  template <class T = void>
  T* data() const {
    using Element = std::remove_const_t<T>;
    if constexpr (!std::is_void_v<Element> && !std::is_same_v<Element, std::byte>) {
      if (dtype() != detail::dtype_of<Element>()) {
        throw Error(KVANT_ERROR_INVALID_ARGUMENT, "the tensor holds " + to_string(dtype()) +
                                                      ", not " +
                                                      to_string(detail::dtype_of<Element>()));
      }
    }
    return static_cast<T*>(kvant_tensor_data(get()));
  }

  // The elements as real numbers, whatever the type.
  void read_floats(float* values, std::size_t size) const {
    detail::check(kvant_tensor_read_floats(get(), values, size));
  }
  void write_floats(const float* values, std::size_t size) const {
    detail::check(kvant_tensor_write_floats(get(), values, size));
  }
  std::vector<float> to_floats() const {
    std::vector<float> values(count());
    read_floats(values.data(), values.size());
    return values;
  }
  // A new float32 tensor.
  Tensor dequantize() const {
    Tensor reals(DType::float32, shape());
    read_floats(reals.data<float>(), reals.count());
    return reals;
  }
  // A copy with elements of its own.
  Tensor clone() const { return {dtype(), shape(), data(), bytes(), quantization()}; }

  FrameMapping write_frame(const Frame& frame, const FrameOptions& options = {}) const {
    FrameMapping mapping{};
    detail::check(kvant_tensor_write_frame(get(), &frame, &options, &mapping));
    return mapping;
  }

  kvant_tensor* get() const { return handle_.get(); }

 private:
  kvant_quantization one_scale() const {
    const kvant_quantization q = kvant_tensor_quantization(get());
    detail::require(q.scheme == KVANT_PER_TENSOR, "the tensor is not quantized with one scale");
    return q;
  }

  std::shared_ptr<kvant_tensor> handle_;
};

// A tensor that is known to hold codes.
class QuantizedTensor : public Tensor {
 public:
  QuantizedTensor(Tensor tensor) : Tensor(std::move(tensor)) {
    detail::require(is_quantized(), "the tensor is not quantized");
  }
  // Copies the codes.
  QuantizedTensor(const Tensor& codes, const Quantization& parameters)
      : QuantizedTensor(
            Tensor(codes.dtype(), codes.shape(), codes.data(), codes.bytes(), parameters)) {}
};

namespace detail {

inline kvant_dtype to_c(DType dtype) { return static_cast<kvant_dtype>(dtype); }
inline Tensor own(kvant_tensor* tensor) { return Tensor({tensor, kvant_tensor_free}); }

inline std::vector<const kvant_tensor*> to_c(const std::vector<Tensor>& tensors) {
  std::vector<const kvant_tensor*> handles(tensors.size());
  for (std::size_t i = 0; i < handles.size(); ++i) handles[i] = tensors[i].get();
  return handles;
}

}  // namespace detail

}  // namespace kvant

#endif
