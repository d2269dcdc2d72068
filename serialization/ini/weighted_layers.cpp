#include <algorithm>
#include <cmath>

#include "layers/math/binary.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "layers/nn/normalization.h"
#include "layers/nn/recurrent.h"
#include "layers/quant/convert.h"
#include "layers/shape/gather.h"
#include "layers/shape/transpose.h"
#include "serialization/ini/layer_types.h"
#include "serialization/ini/window_keys.h"

namespace kvant::core::ini {
namespace {

constexpr float nntrainer_epsilon = 0.001F;

// PyTorch's [outputs, inputs], which NNTrainer saves the other way round.
QuantizedTensor take_matrix(Builder& builder, std::string_view name, std::int64_t outputs,
                            std::int64_t inputs) {
  return builder.weight({.name = name,
                         .shape = {outputs, inputs},
                         .saved_shape = {inputs, outputs},
                         .saved_transposed = true});
}

// `saved_shape` says where NNTrainer has the vector's one axis.
Tensor take_vector(Builder& builder, std::string_view name, const Shape& saved_shape,
                   bool is_float32 = false) {
  return dequantize(builder.weight({name, {saved_shape.count()}, saved_shape}, is_float32));
}

ValueId take_bias(Builder& builder, const Shape& saved_shape, bool is_float32) {
  if (builder.keys().truth("disable_bias")) return no_value;
  return builder.named_constant(take_vector(builder, "bias", saved_shape, is_float32), "bias");
}

Flow build_convolution(Builder& builder, const Flow& input, std::size_t rank) {
  const Shape shape = builder.shape(input);
  require(rank == 2 || shape[2] == 1, "its input is ", shape, "; conv1d needs an H of 1");
  const Window window = read_window(builder.keys(), "kernel_size", rank);
  const Shape filters{builder.keys().size("filters"), shape[1], window.size[0], window.size[1]};
  const Shape named = rank == 2 ? filters : Shape{filters[0], filters[1], filters[3]};
  const ValueId weights = builder.named_constant(
      builder.weight({"weight", named, filters}).reshaped(filters).transposed({0, 2, 3, 1}),
      "weight");
  const ValueId bias = take_bias(builder, {1, filters[0], 1, 1}, false);
  const ValueId x = builder.in_layout(input, true).value;
  return {builder.add(Convolution{window, 1, {builder.take_clamp()}}, {x, weights, bias},
                      DType::float32),
          true};
}

// From PyTorch's and NNTrainer's order of gates (input, forget, candidate, output) to Kvant's.
ValueId gates_in_order(Builder& builder, const QuantizedTensor& tensor, std::string_view name) {
  const std::int64_t units = tensor.codes().shape()[0] / 4;
  Ints rows;
  for (const std::int64_t gate : {0, 3, 1, 2}) {
    for (std::int64_t unit = 0; unit < units; ++unit) rows.push_back(gate * units + unit);
  }
  const ValueId order =
      builder.named_constant(Tensor::of_ints(DType::int32, {4 * units}, rows), "gates");
  const ValueId saved = builder.named_constant(tensor, name);
  return builder.add(Gather{}, {saved, order},
                     tensor.params().is_per_tensor() ? builder.encoding({saved}) : Encoding{});
}

}  // namespace

Flow build_fully_connected(Builder& builder, const Flows& inputs) {
  const std::int64_t units = builder.keys().size("unit");
  const ValueId weights = builder.named_constant(
      take_matrix(builder, "weight", units, builder.shape(inputs[0])[3]), "weight");
  const ValueId bias = take_bias(builder, {units}, true);
  const ValueId x = builder.in_layout(inputs[0], false).value;
  return {
      builder.add(MatMul{false, true, {builder.take_clamp()}}, {x, weights, bias}, DType::float32)};
}

Flow build_conv1d(Builder& builder, const Flows& inputs) {
  return build_convolution(builder, inputs[0], 1);
}

Flow build_conv2d(Builder& builder, const Flows& inputs) {
  return build_convolution(builder, inputs[0], 2);
}

Flow build_batch_normalization(Builder& builder, const Flows& inputs) {
  const Flow& input = inputs[0];
  const Shape shape = builder.shape(input);
  const Ints axes =
      builder.keys().has("axis") ? builder.keys().axes("axis") : Ints{shape[1] > 1 ? 1 : 3};
  require(axes.size() == 1, "it normalizes along one axis, not ", axes.size());
  const std::int64_t size = shape[axes[0]];
  const auto take = [&](std::string_view name) {
    return take_vector(builder, name, Shape{1, 1, 1, 1}.with(axes[0], size)).to_floats();
  };
  const std::vector<float> mean = take("running_mean");
  const std::vector<float> variance = take("running_var");
  std::vector<float> gain = take("weight");
  std::vector<float> shift = take("bias");
  const double epsilon = builder.keys().real("epsilon", nntrainer_epsilon);
  for (std::size_t i = 0; i < gain.size(); ++i) {
    require(variance[i] + epsilon > 0, "a variance plus epsilon is ", variance[i] + epsilon,
            "; expected a positive number");
    const double factor = gain[i] / std::sqrt(variance[i] + epsilon);
    gain[i] = static_cast<float>(factor);
    shift[i] = static_cast<float>(shift[i] - mean[i] * factor);
  }
  const Shape spread = Shape(Ints(4 - input.place_of(axes[0]), 1)).with(0, size);
  const ValueId scaled =
      builder.add(Binary{BinaryOp::multiply},
                  {input.value, builder.named_constant(Tensor::of_floats(spread, gain), "weight")},
                  DType::float32);
  return {builder.add(Binary{BinaryOp::add},
                      {scaled, builder.named_constant(Tensor::of_floats(spread, shift), "bias")},
                      DType::float32),
          input.channels_last};
}

Flow build_layer_normalization(Builder& builder, const Flows& inputs) {
  Ints axes = builder.keys().has("axis") ? builder.keys().axes("axis") : Ints{3};
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  const Shape shape = builder.shape(inputs[0]);
  Shape spread{1, 1, 1, 1};
  for (const std::int64_t axis : axes) spread = spread.with(axis, shape[axis]);
  // C and W become neighbours once H is out of their way.
  const bool is_split = axes == Ints{1, 3};
  const Ints order = is_split ? Ints{0, 2, 1, 3} : Ints{0, 1, 2, 3};
  const auto take = [&](std::string_view name) {
    const Tensor reals = dequantize(builder.weight({name, permuted(shape.dims(), axes), spread}));
    return builder.named_constant(reals.reshaped(permuted(spread.dims(), order)), name);
  };
  const ValueId gain = take("weight");
  const ValueId shift = take("bias");
  const auto swapped = [&](ValueId id) {
    return is_split ? builder.add(Transpose{order}, {id}) : id;
  };
  const Normalization layer{Normalization::Kind::standard, order[axes.front()], axes.back(),
                            builder.keys().real("epsilon", nntrainer_epsilon)};
  return {swapped(builder.add(
      layer, {swapped(builder.in_layout(inputs[0], false).value), gain, shift}, DType::float32))};
}

Flow build_embedding(Builder& builder, const Flows& inputs) {
  const Shape shape = builder.shape(inputs[0]);
  require(shape[1] == 1 && shape[2] == 1, "its input is ", shape, "; expected indexes along W");
  const Shape table{builder.keys().size("in_dim"), builder.keys().size("out_dim")};
  const ValueId rows = builder.named_constant(builder.weight({"weight", table, table}), "weight");
  const Flow reals = builder.reshaped(builder.converted(inputs[0], {}), {1, shape[3]});
  return {builder.add(Gather{.wraps = false},
                      {rows, builder.add(Cast{}, {reals.value}, {DType::int32})}, DType::float32)};
}

Flow build_lstm(Builder& builder, const Flows& inputs) {
  const Keys& keys = builder.keys();
  const Shape shape = builder.shape(inputs[0]);
  require(shape[1] == 1, "its input is ", shape, "; expected one channel, with time along H");
  if (keys.truth("bidirectional")) fail(Fault::unsupported, "bidirectional is not supported");
  Recurrent layer{.batch_first = true};
  const auto read_function = [&](std::string_view key, UnaryFunction& function) {
    if (!keys.has(key)) return;
    const std::vector<UnaryFunction> known = {
        {UnaryOp::sigmoid}, {UnaryOp::tanh}, {UnaryOp::clamp, 0, infinity}};
    function = known[keys.choice(key, {"sigmoid", "tanh", "relu"})];
  };
  read_function("recurrent_activation", layer.cell.gate);
  read_function("hidden_state_activation", layer.cell.candidate);
  layer.cell.output = layer.cell.candidate;

  const std::int64_t units = keys.size("unit");
  ValueIds operands = {
      builder.reshaped(builder.converted(inputs[0], {}), {shape[2], shape[3]}).value};
  for (const auto& [name, width] : {std::pair{"weight_ih_l0", shape[3]}, {"weight_hh_l0", units}}) {
    operands.push_back(gates_in_order(builder, take_matrix(builder, name, 4 * units, width), name));
  }
  const bool has_one_bias = keys.truth("integrate_bias") && !builder.has_named_weights();
  for (const std::string_view name : {"bias_ih_l0", "bias_hh_l0"}) {
    if (keys.truth("disable_bias")) break;
    operands.push_back(gates_in_order(builder, take_vector(builder, name, {4 * units}), name));
    if (has_one_bias) break;
  }
  const ValueIds outputs = builder.add_many(layer, operands, std::vector<Encoding>(3));
  const bool all_steps = keys.truth("return_sequences");
  return builder.reshaped({outputs[all_steps ? 0 : 1]}, {1, all_steps ? shape[2] : 1, units});
}

}  // namespace kvant::core::ini
