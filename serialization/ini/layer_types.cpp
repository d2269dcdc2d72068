#include "serialization/ini/layer_types.h"

#include <algorithm>

#include "layers/math/binary.h"
#include "layers/nn/pooling.h"
#include "layers/shape/concat.h"
#include "layers/shape/transpose.h"
#include "serialization/ini/window_keys.h"

namespace kvant::core::ini {
namespace {

Flow build_identity(Builder& /*builder*/, const Flows& inputs) { return inputs[0]; }

Flow build_input(Builder& builder, const Flows& inputs) {
  require(builder.keys().has("input_shape"), "an input needs an input_shape, such as 1:28:28");
  return inputs[0];
}

// `Builder::finish` applies it.
Flow build_activation(Builder& builder, const Flows& inputs) {
  builder.keys().word("activation");
  return inputs[0];
}

Flow build_pooling(Builder& builder, const Flows& inputs) {
  const std::size_t choice =
      builder.keys().choice("pooling", {"max", "average", "global_max", "global_average"});
  const Shape shape = builder.shape(inputs[0]);
  const Pooling pooling{
      choice % 2 == 0 ? Pooling::Kind::max : Pooling::Kind::average,
      choice < 2 ? read_window(builder.keys(), "pool_size", 2) : Window{{shape[2], shape[3]}}};
  return {builder.add(pooling, {builder.in_layout(inputs[0], true).value}), true};
}

bool any_channels_last(const Flows& flows) {
  return std::any_of(flows.begin(), flows.end(),
                     [](const Flow& flow) { return flow.channels_last; });
}

template <BinaryOp op>
Flow build_arithmetic(Builder& builder, const Flows& inputs) {
  Flow total = builder.in_layout(inputs[0], any_channels_last(inputs));
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    broadcast(builder.shape(total), builder.shape(inputs[i]));  // fails in terms of N:C:H:W
    const ValueId next = builder.in_layout(inputs[i], total.channels_last).value;
    const Clamp clamp = i + 1 == inputs.size() ? builder.take_clamp() : Clamp{};
    total.value = builder.add(Binary{op, clamp}, {total.value, next}, DType::float32);
  }
  return total;
}

Flow build_concat(Builder& builder, const Flows& inputs) {
  const Shape first = builder.shape(inputs[0]);
  const Ints axes =
      builder.keys().has("axis") ? builder.keys().axes("axis") : Ints{first[1] > 1 ? 3 : 1};
  require(axes.size() == 1, "it joins along one axis, not ", axes.size());
  const Encoding encoding = builder.own_encoding(inputs[0]);
  Flow joined{no_value, any_channels_last(inputs)};
  ValueIds parts;
  for (const Flow& input : inputs) {
    const Shape shape = builder.shape(input);
    require(shape.with(axes[0], 1) == first.with(axes[0], 1), "it cannot join ", first, " and ",
            shape, " along axis ", axes[0]);
    parts.push_back(
        builder.in_layout(builder.converted(input, encoding), joined.channels_last).value);
  }
  joined.value = builder.add(Concat{joined.place_of(axes[0])}, parts, encoding);
  return joined;
}

Flow build_reshape(Builder& builder, const Flows& inputs) {
  return builder.reshaped(inputs[0], builder.keys().sample_dims("target_shape", true));
}

Flow build_flatten(Builder& builder, const Flows& inputs) {
  return builder.reshaped(inputs[0], {1, 1, builder.shape(inputs[0]).count()});
}

Flow build_permute(Builder& builder, const Flows& inputs) {
  Ints order = builder.keys().axes("direction");
  order.insert(order.begin(), 0);
  within([&] { check_permutation(order, 4); }, "direction");
  for (std::int64_t& axis : order) axis = inputs[0].place_of(axis);
  return {builder.add(Transpose{order}, {inputs[0].value})};
}

// A loss gives its input, after the activation that it includes.
Flow build_softmax_loss(Builder& builder, const Flows& inputs) {
  return builder.activate(inputs[0], "softmax");
}
Flow build_sigmoid_loss(Builder& builder, const Flows& inputs) {
  return builder.activate(inputs[0], "sigmoid");
}

constexpr std::string_view convolution_keys = "filters kernel_size stride dilation padding";

constexpr LayerType layer_types[] = {
    {"activation", "", build_activation},
    {"addition", "", build_arithmetic<BinaryOp::add>, true},
    {"batch_normalization", "epsilon axis", build_batch_normalization},
    {"concat", "axis", build_concat, true},
    {"conv1d", convolution_keys, build_conv1d},
    {"conv2d", convolution_keys, build_conv2d},
    {"cross_sigmoid", "", build_sigmoid_loss},
    {"cross_softmax", "", build_softmax_loss},
    {"dropout", "", build_identity},
    {"embedding", "in_dim out_dim", build_embedding},
    {"flatten", "", build_flatten},
    {"fully_connected", "unit", build_fully_connected},
    {"identity", "", build_identity},
    {"input", "", build_input},
    {"layer_normalization", "epsilon axis", build_layer_normalization},
    {"lstm",
     "unit return_sequences integrate_bias hidden_state_activation recurrent_activation "
     "bidirectional max_timestep",
     build_lstm},
    {"mse", "", build_identity},
    {"multiply", "", build_arithmetic<BinaryOp::multiply>, true},
    {"permute", "direction", build_permute},
    {"pooling2d", "pooling pool_size padding stride", build_pooling},
    {"reshape", "target_shape", build_reshape},
};

constexpr std::string_view common_layer_keys =
    "type name input_layers input_shape activation negative_slope flatten disable_bias "
    "weight_dtype packed output_dtype output_scale output_zero_point";

constexpr std::string_view training_layer_keys =
    "trainable weight_initializer bias_initializer bias_init_zero gamma_initializer "
    "beta_initializer moving_mean_initializer moving_variance_initializer weight_regularizer "
    "weight_regularizer_constant weight_decay bias_decay momentum dropout_rate clip_grad_by_norm "
    "loss_scale print";

// NNTrainer has these, and they would change the result.
constexpr std::string_view keys_only_off = "normalization standardization distribute";

}  // namespace

const LayerType& layer_type_of(const Keys& keys) {
  Words names;
  Words any_keys = {common_layer_keys, training_layer_keys, keys_only_off};
  Words own_keys = any_keys;
  for (const LayerType& type : layer_types) {
    names.push_back(type.name);
    any_keys.push_back(type.keys);
  }
  if (!keys.has("type")) keys.allow_only(any_keys);  // finds a misspelt `type`
  const LayerType& type = layer_types[keys.read(
      "type", [&](std::string_view word) { return choose("layer type", word, names); })];
  own_keys.push_back(type.keys);
  keys.allow_only(own_keys);
  for (const std::string_view key : split(keys_only_off, ' ')) {
    if (keys.truth(key)) fail(Fault::unsupported, key, " = true is not supported");
  }
  return type;
}

}  // namespace kvant::core::ini
