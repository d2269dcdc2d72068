#include "layers/recurrent.h"
#include "tensor/unary_array.h"

namespace kvant::core {
namespace {

template <UnaryOp op>
void activate_with(float* values, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) values[i] = UnaryFunction{op}(values[i]);
}

// The usual functions get loops of their own, which vectorize.
[[gnu::noinline]] void activate(const UnaryFunction& function, float limit, float* values,
                                std::int64_t count) {
  if (limit != infinity) {
    for (std::int64_t i = 0; i < count; ++i) values[i] = clamped(values[i], -limit, limit);
  }
  if (function.op == UnaryOp::sigmoid) return activate_with<UnaryOp::sigmoid>(values, count);
  if (function.op == UnaryOp::tanh) return activate_with<UnaryOp::tanh>(values, count);
  apply_to_each(function, values, values, count);
}

// One item of the batch.
struct CellRow {
  std::int64_t units;
  const float* projected;
  const float* recurrent;
  const float* previous;
  const float* extra;  // input 3
  float* gates;        // scratch
  float* state;
  float* memory;

  void sum_gates(float* sums, std::int64_t count) const {
    for (std::int64_t i = 0; i < count * units; ++i) sums[i] = projected[i] + recurrent[i];
  }
  void peep(int gate, const float* seen) const {
    for (std::int64_t i = 0; i < units; ++i) {
      gates[gate * units + i] += extra[gate * units + i] * seen[i];
    }
  }
};

void lstm_row(const RecurrentCell& cell, const CellRow& row) {
  const std::int64_t units = row.units;
  float* input = row.gates;
  float* output = input + units;
  float* forget = output + units;
  float* candidate = forget + units;
  const bool peeps = row.extra != nullptr;
  row.sum_gates(row.gates, 4);
  if (peeps) {
    row.peep(0, row.previous);
    row.peep(2, row.previous);
    activate(cell.gate, cell.gate_limit, forget, units);
  }
  activate(cell.gate, cell.gate_limit, input, peeps ? units : 3 * units);
  activate(cell.candidate, cell.gate_limit, candidate, units);
  if (cell.coupling != RecurrentCell::Coupling::none) {
    const bool from_input = cell.coupling == RecurrentCell::Coupling::forget_from_input;
    const float* given = from_input ? input : forget;
    float* derived = from_input ? forget : input;
    for (std::int64_t i = 0; i < units; ++i) derived[i] = 1 - given[i];
  }
  const float limit = cell.memory_limit;
  for (std::int64_t i = 0; i < units; ++i) {
    candidate[i] = clamped(forget[i] * row.previous[i] + input[i] * candidate[i], -limit, limit);
  }
  std::memcpy(row.memory, candidate, units * sizeof(float));
  if (peeps) {
    row.peep(1, row.memory);
    activate(cell.gate, cell.gate_limit, output, units);
  }
  activate(cell.output, infinity, candidate, units);
  for (std::int64_t i = 0; i < units; ++i) row.state[i] = output[i] * candidate[i];
}

void gru_row(const RecurrentCell& cell, const CellRow& row) {
  const std::int64_t units = row.units;
  const float* update = row.gates;
  const float* reset = update + units;
  float* candidate = row.gates + 2 * units;
  row.sum_gates(row.gates, 2);
  activate(cell.gate, cell.gate_limit, row.gates, 2 * units);
  const float* projected = row.projected + 2 * units;
  if (cell.reset_after) {
    const float* recurrent = row.recurrent + 2 * units;
    for (std::int64_t i = 0; i < units; ++i) candidate[i] = projected[i] + reset[i] * recurrent[i];
  } else if (row.extra != nullptr) {
    for (std::int64_t i = 0; i < units; ++i) candidate[i] = projected[i] + row.extra[2 * units + i];
  } else {
    for (std::int64_t i = 0; i < units; ++i) row.state[i] = reset[i] * row.previous[i];
    return;
  }
  activate(cell.candidate, cell.gate_limit, candidate, units);
  for (std::int64_t i = 0; i < units; ++i) {
    row.state[i] = (1 - update[i]) * candidate[i] + update[i] * row.previous[i];
  }
}

void cell_row(const RecurrentCell& cell, const CellRow& row) {
  if (cell.kind == RecurrentCell::Kind::lstm) return lstm_row(cell, row);
  if (cell.kind == RecurrentCell::Kind::gru) return gru_row(cell, row);
  row.sum_gates(row.state, 1);
  activate(cell.candidate, cell.gate_limit, row.state, row.units);
}

}  // namespace

void RecurrentStep::fields(Fields& fields) {
  cell.fields(fields);
  fields("step", step);
  fields("batch_first", batch_first);
}

void RecurrentStep::infer(Signature& signature) {
  const bool is_lstm = cell.kind == RecurrentCell::Kind::lstm;
  const bool is_rnn = cell.kind == RecurrentCell::Kind::rnn;
  signature.expect(is_rnn ? 2 : 3, is_rnn ? 2 : 4, is_lstm ? 2 : 1);
  cell.check();
  const Shape& sequence = signature.input(0).shape;
  require(sequence.rank() == 3 && step >= 0 && step < sequence[batch_first ? 1 : 0],
          "the sequence ", sequence, " has no step ", step);
  const std::int64_t batch = sequence[batch_first ? 0 : 1];
  const std::int64_t units = sequence[2] / cell.gates();
  const Shape gates = {batch, cell.gates() * units};
  const Shape expected[] = {
      sequence.with(2, gates[1]), gates, {batch, units}, is_lstm ? Shape{3 * units} : gates};
  for (std::size_t i = 0; i < std::size(expected); ++i) {
    if (!signature.has_input(i)) continue;
    const Operand& input = signature.input(i);
    require(input.dtype == DType::float32 && input.shape == expected[i], "input ", i, " is ", input,
            "; expected float32", expected[i]);
  }
  for (Operand& output : signature.outputs) {
    require(output.dtype == DType::float32, "an output is ", output.dtype, "; expected float32");
    output.shape = expected[2];
  }
}

Kernel RecurrentStep::reference(const Signature& signature) const {
  const std::int64_t batch = signature.output().shape[0];
  const std::int64_t units = signature.output().shape[1];
  const std::int64_t width = cell.gates() * units;
  const std::int64_t first = step * (batch_first ? 1 : batch) * width;
  const std::int64_t stride = (batch_first ? signature.input(0).shape[1] : 1) * width;
  Kernel kernel;
  const auto gates = kernel.reserve<float>(width);
  kernel.run = [=, cell = cell, has_previous = signature.has_input(2),
                has_extra = signature.has_input(3)](const Buffers& buffers) {
    const bool is_lstm = cell.kind == RecurrentCell::Kind::lstm;
    for (std::int64_t item = 0; item < batch; ++item) {
      cell_row(cell, {units, buffers.input<float>(0) + first + item * stride,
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
