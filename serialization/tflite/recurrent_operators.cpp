#include <algorithm>
#include <numeric>

#include "layers/nn/recurrent.h"
#include "layers/shape/concat.h"
#include "layers/shape/reshape.h"
#include "serialization/tflite/operator_table.h"
#include "serialization/tflite/weights.h"

// Their state lies in variable tensors, and so lasts from one run to the next.
namespace kvant::core::tflite {
namespace {

UnaryFunction function_of(Activation activation) {
  if (activation == Activation::TANH) return {UnaryOp::tanh};
  const Clamp clamp = clamp_of(activation);
  return {UnaryOp::clamp, clamp.lowest, clamp.highest};
}

float limit_of(float clip) { return clip > 0 ? clip : infinity; }

// Joins tensors along their first axis. Codes keep their scales, now one for each row.
QuantizedTensor stacked(const std::vector<QuantizedTensor>& parts) {
  const Tensor& first = parts[0].codes();
  if (is_4_bit(first.dtype())) fail(Fault::unsupported, "4-bit weights");
  require(first.count() > 0, "a gate's weights ", first.shape(), " are empty");
  const std::int64_t rows = first.shape()[0];
  const Tensor all(first.dtype(), first.shape().with(0, rows * std::ssize(parts)));
  QuantParams::Scales scales;
  QuantParams::ZeroPoints zero_points;
  auto* end = all.data<std::byte>();
  for (const QuantizedTensor& part : parts) {
    const QuantParams& params = part.params();
    require(part.codes().dtype() == first.dtype() && part.codes().shape() == first.shape() &&
                params.axis() == 0 && params.block_size() == 0,
            "its gates have weights ", parts[0].type(), " and ", part.type());
    end = std::copy_n(part.codes().data<std::byte>(), first.bytes().size(), end);
    for (std::int64_t row = 0; params && row < rows; ++row) {
      scales.push_back(params.scale(row));
      zero_points.push_back(params.zero_point(row));
    }
  }
  return {all, scales.empty() ? QuantParams{} : QuantParams::per_axis(0, scales, zero_points)};
}

// Where one direction's operands start among an LSTM's inputs.
struct LstmInputs {
  std::size_t weights;
  std::size_t state;
};

struct LstmSettings {
  Activation activation;
  float cell_clip;
  float projection_clip;
  bool batch_first = false;
  bool reverse = false;

  template <class Options>
  explicit LstmSettings(const Options& options)
      : activation(options.activation()),
        cell_clip(options.cell_clip()),
        projection_clip(options.projection_clip()) {}
};

// The operands of a `Recurrent`. TFLite has a tensor for each gate, in the order input, forget,
// candidate, output; peepholes have no candidate.
ValueIds lstm_operands(Operation& op, ValueId x, const LstmInputs& at, bool coupled) {
  const std::size_t input_gate = coupled ? 1 : 0;
  const auto stack = [&](const std::vector<std::size_t>& gates, const auto& read) {
    std::vector<QuantizedTensor> parts;
    parts.reserve(gates.size());
    for (const std::size_t gate : gates) parts.push_back(read(gate));
    return op.graph.add_constant(stacked(parts));
  };
  const auto matrix = [&](std::size_t index) {
    op.constant_input(index, "weights");
    return weights_for(op, index, x);
  };
  const auto matrices = [&](std::size_t first) {
    return [&, first](std::size_t gate) { return op.graph.constant(matrix(first + gate)); };
  };
  const std::vector<std::size_t> gates = {input_gate, 3, 1, 2};
  ValueIds operands(Recurrent::input_count, no_value);
  operands[Recurrent::sequence] = x;
  operands[Recurrent::weights] = stack(gates, matrices(at.weights));
  operands[Recurrent::recurrent_weights] = stack(gates, matrices(at.weights + 4));
  operands[Recurrent::bias] = stack(gates, [&](std::size_t gate) {
    op.constant_input(at.weights + 11 + gate, "a bias");
    const ValueId bias = bias_for(op, at.weights + 11 + gate, x, matrix(at.weights + gate));
    require(bias != no_value, "a bias is empty");
    return QuantizedTensor(dequantize(op.graph.constant(bias)));
  });
  if (op.has_data(at.weights + 9)) {
    operands[Recurrent::peepholes] = stack({input_gate, 2, 1}, matrices(at.weights + 8));
  }
  if (op.has_data(at.weights + 15)) {
    operands[Recurrent::projection] = matrix(at.weights + 15);
    if (op.has_data(at.weights + 16)) {
      const ValueId bias = op.input(at.weights + 16);
      operands[Recurrent::projection_bias] = op.reinterpreted(bias, op.input_type(at.weights + 16));
    }
  }
  return operands;
}

// A state as the matrix [batch, width], which files may declare flat.
ValueId state_matrix(Operation& op, std::size_t index, std::int64_t width) {
  const ValueId state = op.input(index);
  return op.input_type(index).shape.rank() == 2 ? state
                                                : op.add(Reshape{.dims = {-1, width}}, {state});
}

void keep_state(Operation& op, std::size_t index, ValueId value) {
  const Shape declared = op.input_type(index).shape;
  if (declared.rank() != 2) value = op.add(Reshape{.dims = declared.dims()}, {value});
  op.translation.write_stored(op.input_info(index),
                              op.reinterpreted(value, op.graph[op.input(index)]));
}

// The integer kernel writes its state with the parameters of its last intermediate tensor, but
// reads it back with the state's own. Where a converter made them differ, this moves the difference
// into the recurrent weights and bias.
void adopt_written_encoding(Operation& op, ValueIds& operands) {
  const Value& state = op.graph[operands[Recurrent::first_state]];
  const QuantizedTensor weights = op.graph.constant(operands[Recurrent::recurrent_weights]);
  if (!state.is_byte_codes() || !weights.params() || size_of(op.info.intermediates()) != 5 ||
      operands[Recurrent::projection] != no_value) {
    return;
  }
  const TensorType written = op.declared(op.tensor(op.info.intermediates()->Get(4)));
  if (!written.is_byte_codes() || written.dtype != state.dtype || written.same_encoding(state)) {
    return;
  }
  const float shift = state.dequantizer()(written.quant.zero_point());
  const Tensor reals = dequantize(weights);
  const std::int64_t width = reals.shape()[-1];
  QuantParams::Scales scales = weights.params().scales();
  std::vector<float> bias;
  for (float& scale : scales) {
    const float* row = reals.data<float>() + std::ssize(bias) * width;
    bias.push_back(shift * std::accumulate(row, row + width, 0.0F));
    scale *= state.quant.scale() / written.quant.scale();
  }
  operands[Recurrent::recurrent_weights] = op.graph.add_constant(
      {weights.codes(), QuantParams::per_axis(0, scales, weights.params().zero_points())});
  operands[Recurrent::recurrent_bias] =
      op.graph.add_constant(Tensor::of_floats({std::ssize(bias)}, bias));
  operands[Recurrent::first_state] = op.reinterpreted(operands[Recurrent::first_state], written);
}

// Returns the state after each step.
ValueId add_lstm(Operation& op, ValueId x, const LstmInputs& at, const LstmSettings& settings) {
  const bool coupled = !op.has_data(at.weights);
  ValueIds operands = lstm_operands(op, x, at, coupled);
  const Shape recurrent = op.graph[operands[Recurrent::recurrent_weights]].shape;
  require(recurrent.rank() == 2, "its recurrent weights are ", recurrent, "; expected a matrix");
  operands[Recurrent::first_state] = state_matrix(op, at.state, recurrent[-1]);
  operands[Recurrent::first_memory] = state_matrix(op, at.state + 1, recurrent[0] / 4);
  adopt_written_encoding(op, operands);
  const Value& state = op.graph[operands[Recurrent::first_state]];
  const Value& memory = op.graph[operands[Recurrent::first_memory]];

  Recurrent layer{.reverse = settings.reverse,
                  .batch_first = settings.batch_first,
                  .dynamic = GemmOptions::Dynamic::per_row,
                  .projection_limit = limit_of(settings.projection_clip)};
  layer.cell.candidate = layer.cell.output = function_of(settings.activation);
  layer.cell.memory_limit = limit_of(settings.cell_clip);
  if (coupled) layer.cell.coupling = RecurrentCell::Coupling::input_from_forget;
  if (memory.quant) {
    // The model was tuned for integer kernels, whose gates and memory saturate at 16 bits.
    layer.cell.gate_limit = 8;
    layer.cell.memory_limit =
        min(layer.cell.memory_limit, magnitude(memory.dequantizer()(highest_code(memory.dtype))));
  }
  const ValueIds results = op.add_many(layer, operands, {state, state, memory});
  keep_state(op, at.state, results[1]);
  keep_state(op, at.state + 1, results[2]);
  return results[0];
}

ValueId as_one_step(Operation& op, ValueId x) {
  return op.add(Reshape{Reshape::Mode::unsqueeze, {0}}, {x});
}

void finish_one_step(Operation& op, ValueId states) {
  op.finish_with(0, op.add(Reshape{Reshape::Mode::squeeze, {0}}, {states}));
}

void refuse_layer_norm(const Operation& op) {
  if (op.has_data(21)) fail(Fault::unsupported, "layer normalization");
}

void translate_lstm(Operation& op) {
  const auto& options = op.options<LstmOptions>();
  if (options.basic() != 0) fail(Fault::unsupported, "the basic kernel");
  refuse_layer_norm(op);
  const ValueId x = op.input(0);
  if (op.input_type(0).shape.rank() == 3) {
    return op.finish_with(0, add_lstm(op, x, {1, 18}, LstmSettings(options)));
  }
  finish_one_step(op, add_lstm(op, as_one_step(op, x), {1, 18}, LstmSettings(options)));
}

void translate_sequence_lstm(Operation& op) {
  const auto& options = op.options<SequenceLstmOptions>();
  if (options.diagonal()) fail(Fault::unsupported, "diagonal recurrent weights");
  refuse_layer_norm(op);
  LstmSettings settings(options);
  settings.batch_first = !options.time_major();
  op.finish_with(0, add_lstm(op, op.input(0), {1, 18}, settings));
}

void translate_bidirectional_lstm(Operation& op) {
  const auto& options = op.options<BidirectionalLstmOptions>();
  if (op.has_data(41)) fail(Fault::unsupported, "auxiliary weights");
  LstmSettings settings(options);
  settings.batch_first = !options.time_major();
  const ValueId forward = add_lstm(op, op.input(0), {1, 35}, settings);
  settings.reverse = true;
  // Without weights of its own, the auxiliary input is what the backward direction reads.
  const ValueId backward = add_lstm(op, op.input(op.has_data(39) ? 39 : 0), {18, 37}, settings);
  if (options.merge_outputs()) return op.finish_with(0, op.add(Concat{-1}, {forward, backward}));
  op.finish_with(0, forward);
  op.finish_with(1, backward);
}

ValueId add_rnn(Operation& op, ValueId x, Activation activation, bool batch_first) {
  const Recurrent layer{
      .cell = {.kind = RecurrentCell::Kind::rnn, .candidate = function_of(activation)},
      .batch_first = batch_first,
      .dynamic = GemmOptions::Dynamic::per_row};
  const Value& state = op.graph[op.input(4)];
  const ValueIds results = op.add_many(layer,
                                       {x, weights_for(op, 1, x), weights_for(op, 2, x),
                                        op.input(3), no_value, no_value, op.input(4)},
                                       {state, state});
  keep_state(op, 4, results[1]);
  return results[0];
}

void translate_rnn(Operation& op) {
  const Activation activation = op.options<RnnOptions>().activation();
  finish_one_step(op, add_rnn(op, as_one_step(op, op.input(0)), activation, false));
}

void translate_sequence_rnn(Operation& op) {
  const auto& options = op.options<SequenceRnnOptions>();
  op.finish_with(0, add_rnn(op, op.input(0), options.activation(), !options.time_major()));
}

constexpr OperatorEntry recurrent_entries[] = {
    {Builtin::BIDIRECTIONAL_SEQUENCE_LSTM, Takes::recurrent, translate_bidirectional_lstm},
    {Builtin::LSTM, Takes::recurrent, translate_lstm},
    {Builtin::RNN, Takes::recurrent, translate_rnn},
    {Builtin::UNIDIRECTIONAL_SEQUENCE_LSTM, Takes::recurrent, translate_sequence_lstm},
    {Builtin::UNIDIRECTIONAL_SEQUENCE_RNN, Takes::recurrent, translate_sequence_rnn},
};

}  // namespace

OperatorEntries recurrent_operators() { return recurrent_entries; }

}  // namespace kvant::core::tflite
