#include "tensor/tensor.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/eviction.h"
#include "base/memory_budget.h"
#include "tensor/block_types.h"
#include "tensor/elements.h"
#include "tensor/strided_copy.h"

namespace kvant::core {
namespace {

std::int64_t storage_size(DType dtype, const Shape& shape) {
  if (is_block(dtype)) {
    const int terms = block_type(dtype).form.terms;
    require(shape.rank() > 0 && shape[-1] % terms == 0, "the rows of ", dtype, shape,
            " are not whole blocks of ", terms);
  }
  return storage_bytes(dtype, shape.count());
}

StridedCopy copy_in_order(DType dtype, const Shape& shape, const Ints& order) {
  if (is_block(dtype)) fail(Fault::unsupported, dtype, " cannot be transposed");
  check_permutation(order, shape.rank());
  const Shape result = permuted(shape.dims(), order);
  const StridedCopy copy{result.dims(), permuted(shape.strides(), order), result.strides()};
  return copy.simplified();
}

}  // namespace

Tensor::Tensor(DType dtype, Shape shape)
    : dtype_(dtype),
      shape_(std::move(shape)),
      bytes_(Bytes::allocate(storage_size(dtype, shape_))) {}

Tensor::Tensor(DType dtype, Shape shape, const Bytes& bytes)
    : dtype_(dtype), shape_(std::move(shape)), bytes_(bytes.narrowed()) {
  require(storage_size(dtype, shape_) == static_cast<std::int64_t>(bytes.size()), dtype, shape_,
          " takes ", storage_size(dtype, shape_), " bytes, not ", bytes.size());
  if (bytes.address() == nullptr ||
      (!is_block(dtype) &&
       reinterpret_cast<std::uintptr_t>(bytes.address()) % bytes_of(dtype) != 0)) {
    bytes_ = deferred_copy(bytes);
  }
}

Tensor Tensor::of_floats(Shape shape, const std::vector<float>& values) {
  return {DType::float32, std::move(shape),
          Bytes::copy_of(values.data(), values.size() * sizeof(float))};
}

Tensor Tensor::of_ints(DType dtype, Shape shape, const Ints& values) {
  require(!is_float(dtype), "expected an integer type, not ", dtype);
  require(shape.count() == std::ssize(values), "the shape ", shape, " does not hold ",
          values.size(), " values");
  Tensor tensor(dtype, std::move(shape));
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    require(values[i] >= lowest_code(dtype) && values[i] <= highest_code(dtype), values[i],
            " is outside ", dtype);
    store_integer(dtype, tensor.data(), i, values[i]);
  }
  return tensor;
}

Tensor Tensor::transposed(const Ints& order) const {
  const StridedCopy copy = copy_in_order(dtype_, shape_, order);
  Tensor result(dtype_, permuted(shape_.dims(), order));
  copy.run(dtype_, data(), result.data());
  return result;
}

Tensor Tensor::lazily_transposed(const Ints& order) const {
  // `data` is called now, so that a long chain of these cannot recurse.
  const auto fill = [copy = copy_in_order(dtype_, shape_, order), source = *this,
                     from = data()](std::byte* to) {
    prefault(to, source.bytes_.size());
    copy.run(source.dtype_, from, to);
  };
  const Bytes bytes = deferred_bytes(storage_size(dtype_, shape_), fill);
  return {dtype_, permuted(shape_.dims(), order), bytes};
}

std::vector<float> Tensor::to_floats() const {
  check_budget(storage_size(DType::float32, shape_));
  std::vector<float> values(count());
  TensorType{dtype_, shape_}.read_floats(data(), values.data());
  return values;
}

Ints Tensor::to_ints() const {
  require(!is_float(dtype_) && !is_block(dtype_), "expected integers, not ", dtype_);
  check_budget(storage_size(DType::int64, shape_));
  Ints values(count());
  const void* from = data();
  for (std::int64_t i = 0; i < std::ssize(values); ++i) values[i] = load_integer(dtype_, from, i);
  return values;
}

bool Tensor::operator==(const Tensor& other) const {
  return dtype_ == other.dtype_ && shape_ == other.shape_ &&
         (bytes_.address() == other.bytes_.address() ||
          std::memcmp(data(), other.data(), bytes_.size()) == 0);
}

void check_permutation(const Ints& order, int rank) {
  bool whole = std::ssize(order) == rank;
  for (int axis = 0; whole && axis < rank; ++axis) {
    whole = std::find(order.begin(), order.end(), axis) != order.end();
  }
  if (!whole) fail(Fault::invalid_argument, to_text(order), " is not an order of ", rank, " axes");
}

Ints permuted(const Ints& values, const Ints& order) {
  Ints result(order.size());
  for (std::size_t i = 0; i < order.size(); ++i) result[i] = values[order[i]];
  return result;
}

Ints inverse_permutation(const Ints& order) {
  Ints inverse(order.size());
  for (std::int64_t i = 0; i < std::ssize(order); ++i) inverse[order[i]] = i;
  return inverse;
}

}  // namespace kvant::core
