#pragma once

#include "backends/cuda/step.h"

namespace kvant::core::cuda {

// Adds a layer's launches to a builder for the same operands. Empty: it cannot run on the device.
using StepPlan = std::function<void(StepBuilder&)>;

StepPlan plan_step(const Layer& layer, const Operands& operands);

// Each family is empty for the layers of others. They may assume that no operand is empty, that
// only constants have several scales, and that no output has 4 bits.
StepPlan plan_attention(const Layer& layer, const Operands& operands);
StepPlan plan_block_matmul(const Layer& layer, const Operands& operands);
StepPlan plan_pages(const Layer& layer, const Operands& operands);
StepPlan plan_elementwise(const Layer& layer, const Operands& operands);
StepPlan plan_rows(const Layer& layer, const Operands& operands);
StepPlan plan_copies(const Layer& layer, const Operands& operands);
StepPlan plan_gemm(const Layer& layer, const Operands& operands);
StepPlan plan_sampling(const Layer& layer, const Operands& operands);

// These two are for any encodings.
StepPlan plan_whole_copy(const Operands& operands);
StepPlan plan_conversion(const Operands& operands);
// The mean or sum along `axes` of input 0, which has this shape; both are narrow codes.
StepPlan plan_sum_of_codes(const Operands& operands, const Shape& shape, const Ints& axes,
                           bool averages, const Coding& output);

// Whether the layer's step can apply a table to its output bytes.
bool takes_fused_table(const Layer& layer, const Operands& operands);

}  // namespace kvant::core::cuda
