#pragma once

#include "backends/cuda/kernels/coding.h"
#include "backends/cuda/kernels/indexing.h"
#include "layers/nn/normalization.h"
#include "tensor/binary_function.h"
#include "tensor/fake_quantize.h"
#include "tensor/summation.h"

// Kernels that fold many elements into one number.
namespace kvant::core::cuda {

// A team takes one line, with a thread for each lane of `ordered_sum`.
struct RowTeams : Teams<sum_lanes> {
  std::uint32_t length = 1;
  Divisor inner;  // elements between a line's steps
  Coding input;
  Coding output;
};

// Operands: input, output.
struct SoftmaxRows : RowTeams {
  float beta = 1;
  bool logarithmic = false;
};

// Operands: input, gain or null, shift or null, output.
struct NormalizeRows : RowTeams {
  Normalization layer;
  Coding gain;
  Coding shift;
  Walk gain_and_shift;
};

// Which elements each output of a reduction folds.
struct Folds {
  Walk starts;
  Walk terms;
  std::uint32_t length = 1;
  Coding input;
  Coding output;
};

// Operands: input, output. A thread folds one output's terms in order.
struct FoldFloats : IndependentThreads {
  Folds folds;
  BinaryOp op = BinaryOp::add;
  float start = 0;
  float divisor = 1;
};

// Operands: input, output. Exact sums have no order, so a team shares one.
struct SumCodes : Teams<8> {
  Folds folds;
  float multiplier = 1;
};

// Operands: input, output. A thread searches one line of reals.
struct FindExtreme : IndependentThreads {
  Folds folds;
  bool smallest = false;
  bool last_of_equals = false;
};

// Operands: x, the gradient or null, output. Gives the fake-quantized x, or with a gradient that of
// x. A thread takes one element.
struct FakeQuantizeElements : IndependentThreads {
  const FakeQuantizer* quantizers = nullptr;
  Divisor inner;
  Divisor channels;
  Coding x;
  Coding gradient;
  Coding output;
};

// Operands: x, the gradient, the gradient of min, that of max. A team takes one channel.
struct SumRangeGradients : Teams<sum_lanes> {
  const FakeQuantizer* quantizers = nullptr;
  Folds folds;  // its output is the gradient of min
  Coding gradient;
  Coding max_output;
};

}  // namespace kvant::core::cuda
