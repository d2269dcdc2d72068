#include "serialization/ini/builder.h"

#include "layers/math/binary.h"
#include "layers/math/unary.h"
#include "layers/nn/softmax.h"
#include "layers/quant/convert.h"
#include "layers/shape/reshape.h"
#include "layers/shape/transpose.h"
#include "serialization/ini/nntrainer_tensor.h"

namespace kvant::core::ini {
namespace {

Ints order_to(bool channels_last) { return channels_last ? Ints{0, 2, 3, 1} : Ints{0, 3, 1, 2}; }

constexpr std::pair<std::string_view, UnaryFunction> ini_activations[] = {
    {"relu", {UnaryOp::clamp, 0, infinity}},
    {"relu6", {UnaryOp::clamp, 0, 6}},
    {"leaky_relu", {UnaryOp::leaky_relu, 0.01F}},
    {"sigmoid", {UnaryOp::sigmoid}},
    {"tanh", {UnaryOp::tanh}},
    {"swish", {UnaryOp::silu}},
    {"silu", {UnaryOp::silu}},
    {"gelu", {UnaryOp::gelu}},
    {"tanh_gelu", {UnaryOp::gelu_tanh}},
    {"softplus", {UnaryOp::softplus}},
    {"softsign", {UnaryOp::softsign}},
    {"elu", {UnaryOp::elu, 1, 1}},
    {"selu", {UnaryOp::elu, 1.67326324F, 1.05070099F}},
    {"mish", {UnaryOp::mish}},
    {"hard_sigmoid", {UnaryOp::hard_sigmoid, 1.0F / 6, 0.5F}},
    {"hardsigmoid", {UnaryOp::hard_sigmoid, 1.0F / 6, 0.5F}},
    {"hard_swish", {UnaryOp::hard_swish}},
    {"hardswish", {UnaryOp::hard_swish}},
};

// Kvant's, NNTrainer's and PyTorch's spellings.
constexpr std::pair<std::string_view, DType> ini_output_dtypes[] = {
    {"int8", DType::int8},     {"uint8", DType::uint8},  {"int16", DType::int16},
    {"uint16", DType::uint16}, {"qint8", DType::int8},   {"quint8", DType::uint8},
    {"qint16", DType::int16},  {"fp32", DType::float32}, {"float32", DType::float32},
};

template <class Table>
Words names_in(const Table& table) {
  Words names;
  for (const auto& entry : table) names.push_back(entry.first);
  return names;
}

}  // namespace

std::int64_t Flow::place_of(std::int64_t axis) const {
  return channels_last ? order_to(false)[axis] : axis;
}

Builder::Builder(Graph& target, const Keys& keys, const ModelFacts& model)
    : GraphBuilder(target, keys.name()),
      keys_(keys),
      model_(model),
      first_value_(std::ssize(graph.values)) {}

Shape Builder::shape(const Flow& flow) const {
  const Shape& stored = graph[flow.value].shape;
  return flow.channels_last ? Shape(permuted(stored.dims(), order_to(false))) : stored;
}

Encoding Builder::encoding(const Flow& flow) const {
  return {graph[flow.value].dtype, graph[flow.value].quant};
}

std::string Builder::value_name() {
  return text(name(), ":", std::ssize(graph.values) - first_value_);
}

void Builder::on_added(Node& node) {
  Operands operands = graph.operands(node);
  node.layer.resolve(operands);
  for (std::size_t i = 0; i < node.outputs.size(); ++i)
    graph.set_shape(node.outputs[i], operands.output(i).shape);
}

ValueId Builder::named_constant(const QuantizedTensor& tensor, std::string_view name) {
  return graph.add_constant(tensor, text(keys_.name(), ".", name));
}

Flow Builder::in_layout(const Flow& flow, bool channels_last) {
  if (flow.channels_last == channels_last) return flow;
  return {add(Transpose{order_to(channels_last)}, {flow.value}), channels_last};
}

Flow Builder::converted(const Flow& flow, const Encoding& wanted) {
  return {GraphBuilder::converted(flow.value, wanted), flow.channels_last};
}

Flow Builder::reshaped(const Flow& flow, const Ints& sample_dims) {
  Ints dims = {0};
  dims.insert(dims.end(), sample_dims.begin(), sample_dims.end());
  return {add(Reshape{Reshape::Mode::sizes_or_same, dims}, {in_layout(flow, false).value})};
}

QuantizedTensor Builder::weight(Wanted wanted, bool is_float32) {
  wanted.saved_dtype = model_.weight_dtype;
  if (!keys_.truth("packed", true)) wanted.saved_dtype = DType::float32;
  if (keys_.has("weight_dtype")) {
    wanted.saved_dtype = keys_.read("weight_dtype", nntrainer_type_named);
  }
  wanted.earlier_dtype = wanted.saved_dtype;
  if (is_float32) wanted.saved_dtype = DType::float32;
  return model_.weights().take(keys_.name(), wanted);
}

bool Builder::has_activation() const {
  return !is_activated_ && keys_.has("activation") && lowercase(keys_.word("activation")) != "none";
}

Clamp Builder::take_clamp() {
  if (!has_activation()) return {};
  const std::string name = lowercase(keys_.word("activation"));
  for (const auto& [known, function] : ini_activations) {
    if (known != name || function.op != UnaryOp::clamp) continue;
    is_activated_ = true;
    return {function.alpha, function.beta};
  }
  return {};
}

Flow Builder::activate(const Flow& flow, std::string_view activation) {
  const std::string name = lowercase(activation);
  const auto apply = [&](const Layer& layer, const ValueIds& inputs) -> Flow {
    return {add(layer, inputs, DType::float32), flow.channels_last};
  };
  if (name == "softmax") return apply(Softmax{flow.place_of(3)}, {flow.value});
  if (name == "sigmoid_gelu") {  // x * sigmoid(1.702 x)
    const ValueId factor = named_constant(Tensor::of_floats({}, {1.702F}), "factor");
    const ValueId gate = add(
        Unary{{UnaryOp::sigmoid}},
        {add(Binary{BinaryOp::multiply}, {flow.value, factor}, DType::float32)}, DType::float32);
    return apply(Binary{BinaryOp::multiply}, {flow.value, gate});
  }
  Words names = names_in(ini_activations);
  names.insert(names.end(), {"softmax", "sigmoid_gelu", "none"});
  UnaryFunction function = ini_activations[choose("activation", name, names)].second;
  if (function.op == UnaryOp::leaky_relu) function.alpha = keys_.real("negative_slope", 0.01F);
  return apply(Unary{function}, {flow.value});
}

std::optional<Encoding> Builder::declared_encoding(const Flow& input) const {
  const Encoding incoming = encoding(input);
  DType dtype = model_.activation_dtype.value_or(incoming.quant ? incoming.dtype : DType::int8);
  if (keys_.has("output_dtype")) {
    dtype = ini_output_dtypes[keys_.choice("output_dtype", names_in(ini_output_dtypes))].second;
  }
  if (!keys_.has("output_scale")) {
    require(!keys_.has("output_zero_point") && (!keys_.has("output_dtype") || is_float(dtype)),
            "its output_zero_point or output_dtype needs an output_scale");
    return keys_.has("output_dtype") ? std::optional(Encoding{}) : std::nullopt;
  }
  const float scale = keys_.real("output_scale", 1);
  require(scale > 0 && is_integer(dtype), "its output is ", dtype, " with an output_scale of ",
          scale, "; expected an integer type and a positive scale");
  std::int64_t zero_point = 0;
  if (keys_.has("output_zero_point")) {
    zero_point = keys_.read("output_zero_point", [&](std::string_view word) {
      return within([&] { return parse_integer(word, lowest_code(dtype), highest_code(dtype)); },
                    "with the output_dtype ", dtype);
    });
  }
  return Encoding{dtype, QuantParams::per_tensor(scale, static_cast<int>(zero_point))};
}

Encoding Builder::own_encoding(const Flow& input) const {
  return has_activation() ? Encoding{} : declared_encoding(input).value_or(Encoding{});
}

Flow Builder::finish(Flow flow, const Flow& input) {
  if (has_activation()) {
    flow = keys_.read("activation", [&](std::string_view name) { return activate(flow, name); });
  }
  if (const auto declared = declared_encoding(input)) {
    const Role role = flow.value >= first_value_ ? graph.nodes.back().layer.role() : Role::opaque;
    if (role == Role::computes || role == Role::elementwise) {
      graph[flow.value].dtype = declared->dtype;
      graph[flow.value].quant = declared->quant;
    }
    flow = converted(flow, *declared);
  }
  if (keys_.truth("flatten")) flow = reshaped(flow, {1, 1, shape(flow).count()});
  if (flow.value >= first_value_) graph[flow.value].name = keys_.name();
  return flow;
}

}  // namespace kvant::core::ini
