#include "test/support/values.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kvant::core::testing {

Tensor floats(Shape shape, const std::vector<float>& values) {
  return Tensor::of_floats(std::move(shape), values);
}

Tensor int32s(Shape shape, const Ints& values) {
  return Tensor::of_ints(DType::int32, std::move(shape), values);
}

Tensor int32_list(const Ints& values) { return int32s({std::ssize(values)}, values); }

Tensor bools(Shape shape, const Ints& values) {
  return Tensor::of_ints(DType::boolean, std::move(shape), values);
}

Tensor counting(const Shape& shape) {
  Ints values(shape.count());
  std::iota(values.begin(), values.end(), 0);
  return int32s(shape, values);
}

Encoding random_encoding(Random& random, DType dtype, float range) {
  return {dtype, is_float(dtype) ? QuantParams{} : random.activation(dtype, range)};
}

QuantizedTensor random_reals(Random& random, DType dtype, const Shape& shape) {
  const Encoding encoding = random_encoding(random, dtype);
  return {random.tensor(dtype, shape), encoding.quant};
}

Encoding encoding_of(const QuantizedTensor& tensor) {
  return {tensor.codes().dtype(), tensor.params()};
}

Doubles doubles(const QuantizedTensor& tensor) {
  if (is_float(tensor.codes().dtype())) {
    const std::vector<float> values = tensor.codes().to_floats();
    return {values.begin(), values.end()};
  }
  const QuantParams& params = tensor.params();
  const ParameterIndex parameter_of(params, tensor.codes().shape());
  Doubles values;
  for (const std::int64_t code : tensor.codes().to_ints()) {
    const std::int64_t parameter = parameter_of(std::ssize(values));
    values.push_back(static_cast<double>(code - params.zero_point(parameter)) *
                     params.scale(parameter));
  }
  return values;
}

::testing::AssertionResult close_to(const QuantizedTensor& actual, const Doubles& expected,
                                    double slack) {
  const Doubles values = doubles(actual);
  const TensorType type = actual.type();
  if (values.size() != expected.size()) {
    return ::testing::AssertionFailure() << text(type, ", expected ", expected.size(), " values");
  }
  const double step = type.quant ? type.quant.scale() : 0;
  const auto real = [&](std::int64_t code) {
    return static_cast<double>(code - type.quant.zero_point()) * step;
  };
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double wanted = type.quant ? std::clamp(expected[i], real(lowest_code(type.dtype)),
                                                  real(highest_code(type.dtype)))
                                     : expected[i];
    if (values[i] != wanted && !(std::abs(values[i] - wanted) <= step / 2 + slack)) {
      return ::testing::AssertionFailure()
             << text("element ", i, " of ", type, " is ", values[i], ", expected ", wanted);
    }
  }
  return ::testing::AssertionSuccess();
}

Ints place_in(const Shape& shape, std::int64_t element) {
  Ints place(shape.rank());
  for (int axis = shape.rank(); axis-- > 0; element /= shape[axis]) {
    place[axis] = element % shape[axis];
  }
  return place;
}

std::int64_t element_at(const Shape& shape, const Ints& place) {
  std::int64_t element = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) element = element * shape[axis] + place[axis];
  return element;
}

}  // namespace kvant::core::testing
