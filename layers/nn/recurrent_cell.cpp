#include "layers/nn/recurrent_cell.h"

#include "tensor/unary_array.h"

namespace kvant::core {
namespace {

template <UnaryOp op>
void activate_with(float* values, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) values[i] = UnaryFunction{op}(values[i]);
}

// The usual functions get loops of their own, which vectorize.
[[gnu::noinline]] void activate(const CellRow& row, const UnaryFunction& function, float limit,
                                float* values, std::int64_t count) {
  if (limit != infinity) {
    for (std::int64_t i = 0; i < count; ++i) values[i] = clamped(values[i], -limit, limit);
  }
  if (row.apply != nullptr)
    return row.apply(function, values, values, static_cast<std::ptrdiff_t>(count));
  if (function.op == UnaryOp::sigmoid) return activate_with<UnaryOp::sigmoid>(values, count);
  if (function.op == UnaryOp::tanh) return activate_with<UnaryOp::tanh>(values, count);
  apply_to_each(function, values, values, count);
}

void sum_gates(const CellRow& row, float* sums, std::int64_t count) {
  for (std::int64_t i = 0; i < count * row.units; ++i)
    sums[i] = row.projected[i] + row.recurrent[i];
}

void peep(const CellRow& row, int gate, const float* seen) {
  for (std::int64_t i = 0; i < row.units; ++i) {
    row.gates[gate * row.units + i] += row.extra[gate * row.units + i] * seen[i];
  }
}

void lstm_row(const RecurrentCell& cell, const CellRow& row) {
  const std::int64_t units = row.units;
  float* input = row.gates;
  float* output = input + units;
  float* forget = output + units;
  float* candidate = forget + units;
  const bool peeps = row.extra != nullptr;
  sum_gates(row, row.gates, 4);
  if (peeps) {
    peep(row, 0, row.previous);
    peep(row, 2, row.previous);
    activate(row, cell.gate, cell.gate_limit, forget, units);
  }
  activate(row, cell.gate, cell.gate_limit, input, peeps ? units : 3 * units);
  activate(row, cell.candidate, cell.gate_limit, candidate, units);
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
    peep(row, 1, row.memory);
    activate(row, cell.gate, cell.gate_limit, output, units);
  }
  activate(row, cell.output, infinity, candidate, units);
  for (std::int64_t i = 0; i < units; ++i) row.state[i] = output[i] * candidate[i];
}

void gru_row(const RecurrentCell& cell, const CellRow& row) {
  const std::int64_t units = row.units;
  const float* update = row.gates;
  const float* reset = update + units;
  float* candidate = row.gates + 2 * units;
  sum_gates(row, row.gates, 2);
  activate(row, cell.gate, cell.gate_limit, row.gates, 2 * units);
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
  activate(row, cell.candidate, cell.gate_limit, candidate, units);
  for (std::int64_t i = 0; i < units; ++i) {
    row.state[i] = (1 - update[i]) * candidate[i] + update[i] * row.previous[i];
  }
}

}  // namespace

void RecurrentCell::step(const CellRow& row) const {
  if (kind == Kind::lstm) return lstm_row(*this, row);
  if (kind == Kind::gru) return gru_row(*this, row);
  sum_gates(row, row.state, 1);
  activate(row, candidate, gate_limit, row.state, row.units);
}

}  // namespace kvant::core
