#pragma once

#include "tensor/tensor.h"

namespace kvant::core {

// Codes that a file packs four to a byte, lowest bits first, as the same numbers in int4 or uint4.
Tensor from_2_bit_codes(DType dtype, const Shape& shape, const Bytes& packed);

}  // namespace kvant::core
