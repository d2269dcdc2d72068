#pragma once

#include <vector>

#include "base/bytes.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace kvant::core {

// Dense row-major elements. Copies share them, so write only to a tensor that you just made.
class Tensor {
 public:
  Tensor() : Tensor(DType::float32, Shape{0}) {}
  Tensor(DType dtype, Shape shape);  // zeros
  // Shares `bytes`, which must have the exact size; copies them only if they are misaligned.
  Tensor(DType dtype, Shape shape, const Bytes& bytes);

  static Tensor of_floats(Shape shape, const std::vector<float>& values);
  static Tensor of_ints(DType dtype, Shape shape, const Ints& values);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  std::int64_t count() const { return shape_.count(); }
  const Bytes& bytes() const { return bytes_; }
  template <class T = void>
  T* data() const {
    return bytes_.as<T>();
  }

  Tensor reshaped(Shape shape) const { return {dtype_, std::move(shape), bytes_}; }
  // Axis i of the result is axis `order[i]` of this tensor.
  Tensor transposed(const Ints& order) const;
  // The same, but a large one is computed only when it is first read. This one must not change.
  Tensor lazily_transposed(const Ints& order) const;

  std::vector<float> to_floats() const;  // of any type
  Ints to_ints() const;                  // of an integer or boolean type

  // The same type, shape and bits.
  bool operator==(const Tensor& other) const;

 private:
  DType dtype_;
  Shape shape_;
  Bytes bytes_;
};

// Fails unless `order` names each of `rank` axes once.
void check_permutation(const Ints& order, int rank);
Ints permuted(const Ints& values, const Ints& order);
Ints inverse_permutation(const Ints& order);

}  // namespace kvant::core
