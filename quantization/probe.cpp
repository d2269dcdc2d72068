#include "quantization/probe.h"

#include <algorithm>

namespace kvant::core {
namespace {

std::shared_ptr<const Model> watching(Graph graph, const ValueIds& watched) {
  graph.outputs.clear();
  for (const ValueId id : watched) graph.add_output(text(graph.outputs.size()), id);
  return std::make_shared<const Model>(std::move(graph));
}

Settings without_blas(Settings settings) {
  settings.use_blas = false;
  return settings;
}

}  // namespace

Probe::Probe(Graph graph, const ValueIds& watched, Settings settings)
    : runner_(watching(std::move(graph), watched), without_blas(std::move(settings))) {}

void Probe::run(const std::vector<Tensor>& inputs) {
  std::vector<Shape> shapes(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) shapes[i] = inputs[i].shape();
  runner_.resize(shapes);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const TensorType& wanted = runner_.input_type(i);
    if (inputs[i].dtype() != wanted.dtype) {
      fail(Fault::invalid_argument, "it is ", inputs[i].dtype(), "; input ",
           quote(runner_.model().graph().inputs[i].name), " expects ", wanted.dtype);
    }
    std::memcpy(runner_.input_data(i), inputs[i].data(), wanted.bytes());
  }
  runner_.run();
}

std::span<const float> Probe::floats(std::size_t index) {
  const TensorType& shown = type(index);
  const void* data = runner_.output_data(index);
  const auto count = static_cast<std::size_t>(shown.count());
  if (shown.dtype == DType::float32) return {static_cast<const float*>(data), count};
  if (converted_.size() < count * sizeof(float)) {
    converted_ = {};
    converted_ = Bytes::allocate(shown.count() * std::int64_t{sizeof(float)});
  }
  shown.read_floats(data, converted_.as<float>());
  return {converted_.as<float>(), count};
}

std::vector<Tensor> encoded_for(std::vector<Tensor> inputs, const Graph& from, const Graph& to) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Value& first = from[from.inputs[i].value];
    const Value& wanted = to[to.inputs[i].value];
    const QuantizedTensor given(inputs[i],
                                inputs[i].dtype() == first.dtype ? first.quant : QuantParams{});
    if (given.type().is_real() && wanted.is_real() && !given.type().same_encoding(wanted)) {
      inputs[i] = requantize(given, wanted.dtype, wanted.quant).codes();
    }
  }
  return inputs;
}

std::vector<bool> find_varying_values(const Graph& graph) {
  std::vector<bool> varies(graph.values.size());
  for (const Port& port : graph.inputs) varies[port.value] = true;
  for (const State& state : graph.states) varies[state.current] = true;
  for (const Node& node : graph.nodes) {
    const bool reads_data = node.layer.role() != Role::measures &&
                            std::any_of(node.inputs.begin(), node.inputs.end(),
                                        [&](ValueId id) { return id != no_value && varies[id]; });
    for (const ValueId id : node.outputs) varies[id] = reads_data;
  }
  return varies;
}

}  // namespace kvant::core
