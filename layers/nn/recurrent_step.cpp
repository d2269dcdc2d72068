#include "layers/nn/recurrent.h"

namespace kvant::core {

KVANT_SETUP void RecurrentStep::fields(Fields& fields) {
  cell.fields(fields);
  fields("step", step);
  fields("batch_first", batch_first);
}

KVANT_SETUP void RecurrentStep::infer(Operands& operands) {
  const bool is_lstm = cell.kind == RecurrentCell::Kind::lstm;
  const bool is_rnn = cell.kind == RecurrentCell::Kind::rnn;
  operands.expect(is_rnn ? 2 : 3, is_rnn ? 2 : 4, is_lstm ? 2 : 1);
  cell.check();
  const Shape& sequence = operands.input(0).shape;
  require(sequence.rank() == 3 && step >= 0 && step < sequence[batch_first ? 1 : 0],
          "the sequence ", sequence, " has no step ", step);
  const std::int64_t batch = sequence[batch_first ? 0 : 1];
  const std::int64_t units = sequence[2] / cell.gates();
  const Shape gates = {batch, cell.gates() * units};
  const Shape expected[] = {
      sequence.with(2, gates[1]), gates, {batch, units}, is_lstm ? Shape{3 * units} : gates};
  for (std::size_t i = 0; i < std::size(expected); ++i) {
    if (!operands.has_input(i)) continue;
    const Operand& input = operands.input(i);
    require(input.dtype == DType::float32 && input.shape == expected[i], "input ", i, " is ", input,
            "; expected float32", expected[i]);
  }
  for (Operand& output : operands.outputs) {
    require(output.dtype == DType::float32, "an output is ", output.dtype, "; expected float32");
    output.shape = expected[2];
  }
}

KVANT_SETUP Kernel RecurrentStep::reference(const Operands& operands) const {
  const std::int64_t batch = operands.output().shape[0];
  const std::int64_t units = operands.output().shape[1];
  const std::int64_t width = cell.gates() * units;
  const std::int64_t first = step * (batch_first ? 1 : batch) * width;
  const std::int64_t stride = (batch_first ? operands.input(0).shape[1] : 1) * width;
  Kernel kernel;
  const auto gates = kernel.reserve<float>(width);
  kernel.run = [=, cell = cell, has_previous = operands.has_input(2),
                has_extra = operands.has_input(3)](const Buffers& buffers) {
    const bool is_lstm = cell.kind == RecurrentCell::Kind::lstm;
    for (std::int64_t item = 0; item < batch; ++item) {
      cell.step({units, buffers.input<float>(0) + first + item * stride,
                 buffers.input<float>(1) + item * width,
                 has_previous ? buffers.input<float>(2) + item * units : nullptr,
                 has_extra ? buffers.input<float>(3) + (is_lstm ? 0 : item * width) : nullptr,
                 gates.in(buffers), buffers.output<float>() + item * units,
                 is_lstm ? buffers.output<float>(1) + item * units : nullptr});
    }
  };
  return kernel;
}

}  // namespace kvant::core
