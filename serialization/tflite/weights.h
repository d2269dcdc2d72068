#pragma once

#include "layers/nn/gemm.h"
#include "serialization/tflite/operation.h"

// TFLite's conventions for the operands of a sum of products.
namespace kvant::core::tflite {

// Weights that meet floats. Early dynamic-range models stored signed ones as uint8.
ValueId hybrid_weights(Operation& op, ValueId id);

// Input `index` as the weights that multiply `left`.
ValueId weights_for(Operation& op, std::size_t index, ValueId left);

// Optional input `index` as the bias of such a product. An integer bias is added to the sum as it
// is, so its scale is the sum's, whatever the file declares.
ValueId bias_for(Operation& op, std::size_t index, ValueId left, ValueId weights);

// A dynamic-range model quantizes the floats that meet its integer weights.
GemmOptions::Dynamic dynamic_for(const TensorType& left, const TensorType& weights,
                                 int output_axis);

}  // namespace kvant::core::tflite
