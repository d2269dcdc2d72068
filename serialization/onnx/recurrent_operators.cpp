#include <algorithm>

#include "layers/nn/recurrent.h"
#include "layers/shape/concat.h"
#include "layers/shape/gather.h"
#include "layers/shape/reshape.h"
#include "serialization/onnx/operators.h"

namespace kvant::core::onnx {
namespace {

using CellKind = RecurrentCell::Kind;

// Hands out the node's activation functions, with their parameters, in order.
class ActivationList {
 public:
  explicit ActivationList(Translation& node)
      : node_(node),
        names_(node.words("activations")),
        alphas_(node.reals("activation_alpha")),
        betas_(node.reals("activation_beta")) {}

  void read_into(UnaryFunction& function) {
    if (names_.empty()) return;
    require(used_ < names_.size(), "it names only ", names_.size(), " activations");
    std::string name(names_[used_++]);
    for (char& letter : name) {
      if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
    }
    function = named(name);
  }

 private:
  static float next(std::vector<float>& list, float usual) {
    if (list.empty()) return usual;
    const float first = list[0];
    list.erase(list.begin());
    return first;
  }

  UnaryFunction named(const std::string& name) {
    if (name == "relu") return {UnaryOp::clamp, 0, infinity};
    if (name == "tanh") return {UnaryOp::tanh};
    if (name == "sigmoid") return {UnaryOp::sigmoid};
    if (name == "softsign") return {UnaryOp::softsign};
    if (name == "softplus") return {UnaryOp::softplus};
    if (name == "leakyrelu") return {UnaryOp::leaky_relu, next(alphas_, 0.01F)};
    if (name == "thresholdedrelu") return {UnaryOp::thresholded_relu, next(alphas_, 1)};
    if (name == "elu") return {UnaryOp::elu, next(alphas_, 1), 1};
    if (name == "hardsigmoid")
      return {UnaryOp::hard_sigmoid, next(alphas_, 0.2F), next(betas_, 0.5F)};
    node_.refuse("the activation ", quote(name));
    return {};
  }

  Translation& node_;
  std::vector<std::string_view> names_;
  std::vector<float> alphas_;
  std::vector<float> betas_;
  std::size_t used_ = 0;
};

ValueId pick(Translation& node, ValueId id, std::int64_t axis, std::int64_t place) {
  if (id == no_value) return no_value;
  return node.add(Gather{axis}, {id, node.constant(Tensor::of_ints(DType::int64, {}, {place}))});
}

// Of DynamicQuantizeLSTM: codes [directions, features, gates], with parameters for each direction
// or for each of its gates.
ValueId coded_weights(Translation& node, std::size_t codes_input, std::int64_t direction) {
  const std::size_t scales_input = 8 + 2 * (codes_input - 1);
  const auto constant = [&](std::size_t index) {
    return node[node.input(index)].require_constant("a weight or one of its parameters");
  };
  const Tensor all = constant(codes_input);
  const Tensor scales = constant(scales_input);
  const Ints zeros = constant(scales_input + 1).to_ints();
  const Shape& shape = all.shape();
  require(shape.rank() == 3 && is_8_bit(all.dtype()) && direction < shape[0] &&
              scales.count() == std::ssize(zeros) &&
              (scales.count() == shape[0] || scales.count() == shape[0] * shape[2]),
          "its weights ", all.dtype(), shape, " do not fit their parameters ", scales.shape());
  const std::int64_t size = shape.count(1, 3);
  const Tensor codes(all.dtype(), {shape[1], shape[2]}, all.bytes().slice(direction * size, size));
  const std::int64_t count = scales.count() / shape[0];
  const std::vector<float> reals = scales.to_floats();
  const std::int64_t first = direction * count;
  const QuantParams::Scales own_scales(reals.begin() + first, reals.begin() + first + count);
  const QuantParams::ZeroPoints own_zeros(zeros.begin() + first, zeros.begin() + first + count);
  return node.constant(
      {codes.transposed({1, 0}), count == 1 ? QuantParams::per_tensor(own_scales[0], own_zeros[0])
                                            : QuantParams::per_axis(0, own_scales, own_zeros)});
}

// Returns the states, the last state and, for an LSTM, the last memory.
ValueIds emit_direction(Translation& node, const Recurrent& layer, std::int64_t direction) {
  const bool is_lstm = layer.cell.kind == CellKind::lstm;
  const bool is_coded = layer.dynamic != GemmOptions::Dynamic::off;
  const std::int64_t state_axis = layer.batch_first ? 1 : 0;
  const auto weights = [&](std::size_t index) {
    return is_coded ? coded_weights(node, index, direction)
                    : pick(node, node.input(index), 0, direction);
  };
  ValueIds inputs(Recurrent::input_count, no_value);
  inputs[Recurrent::sequence] = node.input(0);
  inputs[Recurrent::weights] = weights(1);
  inputs[Recurrent::recurrent_weights] = weights(2);
  if (const ValueId both = pick(node, node.optional_input(3), 0, direction); both != no_value) {
    const ValueIds halves = node.add_many(Split{}, {both}, {DType::float32, DType::float32});
    inputs[Recurrent::bias] = halves[0];
    inputs[Recurrent::recurrent_bias] = halves[1];
  }
  inputs[Recurrent::lengths] = node.optional_input(4);
  inputs[Recurrent::first_state] = pick(node, node.optional_input(5), state_axis, direction);
  if (is_lstm) {
    inputs[Recurrent::first_memory] = pick(node, node.optional_input(6), state_axis, direction);
    inputs[Recurrent::peepholes] = pick(node, node.optional_input(7), 0, direction);
  }
  ValueIds outputs =
      node.add_many(layer, inputs, std::vector<Encoding>(is_lstm ? 3 : 2, DType::float32));
  if (const ValueId lengths = inputs[Recurrent::lengths]; lengths != no_value) {
    // As in ONNX Runtime, an empty sequence ends with zeros, not with its first state.
    const ValueId has_steps = with_new_axes(node, cast(node, lengths, DType::boolean), {1});
    for (std::size_t i = 1; i < outputs.size(); ++i) {
      outputs[i] = node.add(Select{}, {has_steps, outputs[i], node.scalar(0)}, DType::float32);
    }
  }
  return outputs;
}

void check_hidden_size(Translation& node, bool is_coded) {
  const Value& weights = node[node.input(2)];
  if (!node.has("hidden_size")) return;
  const std::int64_t declared = node.integer("hidden_size");
  require(!weights.has_shape || weights.shape[is_coded ? 1 : -1] == declared, "its hidden_size is ",
          declared, " but its recurrent weights are ", weights.shape);
}

void translate_recurrent(Translation& node, CellKind kind, bool is_coded = false) {
  const int way = node.choice("direction", {"forward", "reverse", "bidirectional"});
  Recurrent layer{.cell = {.kind = kind, .gate_limit = node.real("clip", infinity)},
                  .batch_first = node.flag("layout")};
  if (is_coded) layer.dynamic = GemmOptions::Dynamic::per_tensor;
  if (kind == CellKind::gru) layer.cell.reset_after = node.flag("linear_before_reset");
  if (kind == CellKind::lstm && node.flag("input_forget")) {
    layer.cell.coupling = RecurrentCell::Coupling::forget_from_input;
  }
  node.accept("output_sequence");  // only says whether output 0 may be left out
  check_hidden_size(node, is_coded);
  const std::int64_t directions = way == 2 ? 2 : 1;
  const Value& weights = node[node.input(1)];
  require(!weights.has_shape || weights.shape[0] == directions, "its weights ", weights.shape,
          " are not for ", directions, " direction(s)");

  ActivationList activations(node);
  std::vector<ValueIds> parts(kind == CellKind::lstm ? 3 : 2);
  for (std::int64_t direction = 0; direction < directions; ++direction) {
    layer.reverse = way == 1 || direction == 1;
    if (kind != CellKind::rnn) activations.read_into(layer.cell.gate);
    activations.read_into(layer.cell.candidate);
    if (kind == CellKind::lstm) activations.read_into(layer.cell.output);
    const ValueIds outputs = emit_direction(node, layer, direction);
    for (std::size_t i = 0; i < parts.size(); ++i) parts[i].push_back(outputs[i]);
  }
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const std::int64_t axis = (i == 0 ? 1 : 0) + (layer.batch_first ? 1 : 0);
    for (ValueId& part : parts[i])
      part = node.add(Reshape{Reshape::Mode::unsqueeze, {axis}}, {part});
    node.give(node.add(Concat{axis}, parts[i]), i);
  }
}

}  // namespace

std::span<const Operator> recurrent_operators() {
  using enum Operator::Takes;
  static constexpr Operator list[] = {
      {"GRU", floats, [](Translation& node) { translate_recurrent(node, CellKind::gru); }, 7},
      {"LSTM", floats, [](Translation& node) { translate_recurrent(node, CellKind::lstm); }, 7},
      {"RNN", floats, [](Translation& node) { translate_recurrent(node, CellKind::rnn); }, 7},
      {"com.microsoft.DynamicQuantizeLSTM", floats,
       [](Translation& node) { translate_recurrent(node, CellKind::lstm, true); }},
  };
  return list;
}

}  // namespace kvant::core::onnx
