#pragma once

#include "quantization/rounding.h"
#include "tensor/quantized_tensor.h"

// Codes for constants, which must be finite float32.
namespace kvant::core {

inline constexpr std::int64_t int4_block_size = 32;

// Symmetric int8, with a scale for each place along `axis`; a negative axis means just one scale.
QuantizedTensor int8_weights(const Tensor& floats, int axis);

// Symmetric int4 in blocks along `axis`: see `round_rows`.
QuantizedTensor int4_weights(const Tensor& floats, int axis, const Feedback& feedback = {});

// A matrix as q4_0, q6_k or q8_0, whose blocks must fill its rows. It may be of any real type.
Tensor block_weights(const Tensor& reals, DType dtype, const Feedback& feedback);

// Codes at the product of the scales, which can join a sum; or the floats, if they do not fit.
QuantizedTensor bias_codes(const Tensor& floats, const TensorType& input,
                           const QuantParams& weights);

}  // namespace kvant::core
