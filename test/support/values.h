#pragma once

#include "test/support/random.h"
#include "test/support/running.h"

// Short ways to write tensors, and to compare them with float64 results.
namespace kvant::core::testing {

using Doubles = std::vector<double>;

Tensor floats(Shape shape, const std::vector<float>& values);
Tensor int32s(Shape shape, const Ints& values);
Tensor int32_list(const Ints& values);
Tensor bools(Shape shape, const Ints& values);
Tensor counting(const Shape& shape);  // int32: 0, 1, 2 and so on

// Floats, or random codes with per-tensor parameters.
QuantizedTensor random_reals(Random& random, DType dtype, const Shape& shape);
Encoding random_encoding(Random& random, DType dtype, float range = 4);
Encoding encoding_of(const QuantizedTensor& tensor);

// The real values, computed in float64.
Doubles doubles(const QuantizedTensor& tensor);

// Passes if each element is within `slack` of the expected one; codes may also be off by half a
// step, and saturate.
::testing::AssertionResult close_to(const QuantizedTensor& actual, const Doubles& expected,
                                    double slack);

// Between an element's number and its place along each axis.
Ints place_in(const Shape& shape, std::int64_t element);
std::int64_t element_at(const Shape& shape, const Ints& place);

}  // namespace kvant::core::testing
