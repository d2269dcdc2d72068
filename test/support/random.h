#pragma once

#include <initializer_list>

#include "tensor/quantized_tensor.h"

namespace kvant::core::testing {

// Seeded, and the same on every machine, which the standard distributions are not.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::int64_t integer(std::int64_t lowest, std::int64_t highest);  // both included
  float real(float lowest, float highest);
  bool flip() { return integer(0, 1) == 1; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[integer(0, std::ssize(choices) - 1)];
  }

  // Integers cover their type's range; floats and blocks lie within `size` of zero.
  Tensor tensor(DType dtype, const Shape& shape, float size = 2);
  // Per-tensor parameters whose codes span about `range`, with a random zero point.
  QuantParams activation(DType dtype, float range = 4);

 private:
  std::uint64_t next();

  std::uint64_t state_;
};

}  // namespace kvant::core::testing
