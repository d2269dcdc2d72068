#include "quantization/weights.h"

#include <algorithm>
#include <set>

#include "graph/block_matmuls.h"
#include "graph/lowering/rewriting.h"
#include "layers/nn/matmul.h"
#include "layers/nn/recurrent.h"
#include "layers/shape/gather.h"
#include "quantization/covariance.h"
#include "quantization/weight_codes.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

// Smaller tables tend to hold coordinates, which must stay exact.
constexpr std::int64_t smallest_embedding = 1024;

ValueId operand_of(const Node& node, std::size_t index) {
  return index < node.inputs.size() ? node.inputs[index] : no_value;
}

bool is_float_weight(const Graph& graph, ValueId id) {
  if (id == no_value || !graph[id].constant || !is_float(graph[id].dtype) ||
      graph[id].dtype == DType::float64)
    return false;
  const Tensor& floats = *graph[id].constant;
  for (std::int64_t i = 0, count = floats.count(); i < count; ++i) {
    if (!is_finite(load_float(floats.dtype(), floats.data(), i))) return false;
  }
  return floats.count() > 0;
}

}  // namespace

// NOLINTBEGIN(misc-no-recursion): the readers bound the nesting of bodies.
WeightQuantizer::WeightQuantizer(Graph& graph, const Chooser& choose, bool int4_matmuls)
    : graph_(graph), int4_matmuls_(int4_matmuls) {
  const std::vector<bool> chosen = choose(graph);
  for (std::size_t index = 0; index < chosen.size(); ++index) {
    if (!chosen[index]) continue;
    const Node& node = graph.nodes[index];
    if (!node.bodies.empty()) {
      add_bodies(index, choose);
    } else if (node.layer.as<MatMul>() != nullptr) {
      choose_for_matmul(index);
    } else if (gemm_options(node) != nullptr) {
      add_use(index, 1, 0);
    } else if (node.layer.as<Recurrent>() != nullptr) {
      for (const std::size_t operand :
           {Recurrent::weights, Recurrent::recurrent_weights, Recurrent::projection}) {
        add_use(index, operand, 0);
      }
    } else if (node.layer.as<Gather>() != nullptr && operand_of(node, 0) != no_value) {
      const Shape& table = graph[node.inputs[0]].shape;
      if (table.rank() == 2 && table.count() >= smallest_embedding) add_use(index, 0, 0);
    }
  }
}

void WeightQuantizer::add_bodies(std::size_t node, const Chooser& choose) {
  const auto& sources = graph_.nodes[node].bodies;
  for (std::size_t index = 0; index < sources.size(); ++index) {
    if (!sources[index]) continue;
    auto graph = std::make_unique<Graph>(*sources[index]);
    auto weights = std::make_unique<WeightQuantizer>(*graph, choose, int4_matmuls_);
    if (!weights->nodes().empty())
      bodies_.push_back({node, index, std::move(graph), std::move(weights)});
  }
}

std::vector<std::size_t> WeightQuantizer::nodes() const {
  std::set<std::size_t> all;
  for (const Use& use : uses_) all.insert(use.node);
  for (const Body& body : bodies_) all.insert(body.node);
  return {all.begin(), all.end()};
}

void WeightQuantizer::choose_for_matmul(std::size_t node) {
  const MatMul& layer = *graph_.nodes[node].layer.as<MatMul>();
  for (const std::size_t operand : {0, 1}) {
    const ValueId id = operand_of(graph_.nodes[node], operand);
    if (id == no_value || !graph_[id].constant) continue;
    const int rank = graph_[id].shape.rank();
    const bool sums_last_axis = operand == 0 ? !layer.transpose_left : layer.transpose_right;
    if (rank < 2) {
      add_use(node, operand, -1);
    } else if (int4_matmuls_) {
      add_use(node, operand, rank - (sums_last_axis ? 1 : 2), true);
    } else {
      add_use(node, operand, rank - (sums_last_axis ? 2 : 1));
    }
  }
}

void WeightQuantizer::add_use(std::size_t node, std::size_t operand, int axis, bool in_blocks) {
  const ValueId id = operand_of(graph_.nodes[node], operand);
  const auto [made, is_new] = made_.emplace(std::tuple(id, axis, in_blocks), no_value);
  if (is_new && is_float_weight(graph_, id) && axis < graph_[id].shape.rank()) {
    const Tensor floats = dequantize(graph_.constant(id));
    made->second = graph_.add_constant(
        in_blocks ? int4_weights(floats, axis) : int8_weights(floats, axis), graph_[id].name);
  }
  if (made->second != no_value) uses_.push_back({node, operand, made->second});
}

void WeightQuantizer::fit_blocks(const Samples& samples, const QuantizeOptions& options) {
  std::map<ValueId, int> users;
  for (const Use& use : uses_) ++users[use.codes];
  std::map<std::size_t, ValueId> codes;  // by node
  std::vector<std::size_t> nodes;
  for (const Use& use : uses_) {
    if (users[use.codes] > 1 || graph_[use.codes].quant.block_size() == 0 ||
        !multiplies_rows_by_weights(graph_, graph_.nodes[use.node]))
      continue;
    codes[use.node] = use.codes;
    nodes.push_back(use.node);
  }
  Graph staged = graph_;
  const auto fit = [&](std::size_t node, const Feedback& feedback) {
    Value& value = graph_[codes[node]];
    const QuantizedTensor fitted = int4_weights(
        dequantize(graph_.constant(graph_.nodes[node].inputs[1])), value.quant.axis(), feedback);
    value.constant = fitted.codes();
    value.quant = fitted.params();
    staged.nodes[node].inputs[1] = staged.add_constant(fitted);
    use_8_bit_activations(staged, staged.nodes[node]);
  };
  for_each_feedback(staged, nodes, samples, options, fit);
}

bool WeightQuantizer::has_settable_bias(const Use& use) const {
  const Node& node = graph_.nodes[use.node];
  const ValueId bias = operand_of(node, 2);
  return gemm_options(node) != nullptr && use.operand == 1 && graph_[use.codes].shape.rank() >= 2 &&
         (bias == no_value || is_float_weight(graph_, bias));
}

ValueIds WeightQuantizer::add_error_layers(Graph& copy) {
  ValueIds errors;
  std::map<ValueId, ValueId> roundings;  // by codes
  for (Use& use : uses_) {
    const Node& node = graph_.nodes[use.node];
    if (!has_settable_bias(use)) continue;
    const auto [rounding, is_new] = roundings.emplace(use.codes, no_value);
    if (is_new) {
      const Tensor exact = dequantize(graph_.constant(node.inputs[1]));
      const Tensor error = dequantize(graph_.constant(use.codes));
      for (std::int64_t i = 0, count = error.count(); i < count; ++i) {
        error.data<float>()[i] -= exact.data<float>()[i];
      }
      rounding->second = copy.add_constant(error);
    }
    ValueIds inputs = node.inputs;
    inputs[1] = rounding->second;
    if (inputs.size() > 2) inputs[2] = no_value;
    use.error = copy.add_layer_near(node, node.layer, inputs, DType::float32);
    set_gemm_options(copy.nodes.back(), {});
    errors.push_back(use.error);
  }
  return errors;
}

void WeightQuantizer::apply(Graph& copy, const Precision& precision,
                            const Calibration& calibration) const {
  const ModelScheme scheme = precision.scheme;
  for (const Body& body : bodies_) {
    if (precision.levels[body.node] == Level::floats) continue;
    const auto graph = std::make_shared<Graph>(*body.graph);
    const Precision inner{scheme == ModelScheme::int8 ? ModelScheme::dynamic : scheme,
                          std::vector(graph->nodes.size(), precision.levels[body.node])};
    body.weights->apply(*graph, inner, {});
    copy.nodes[body.node].bodies[body.index] = graph;
  }
  std::vector<Use> uses = uses_;
  std::erase_if(uses, [&](const Use& use) { return precision.levels[use.node] == Level::floats; });
  for (const Use& use : uses) copy.nodes[use.node].inputs[use.operand] = use.codes;
  for (const Use& use : uses) {
    Node& node = copy.nodes[use.node];
    const Level level = precision.levels[use.node];
    const bool is_dynamic =
        level == Level::dynamic || (level == Level::scheme && scheme == ModelScheme::dynamic);
    if (gemm_options(node) != nullptr) apply_to_gemm(copy, use, is_dynamic, calibration);
    if (scheme == ModelScheme::int4) use_8_bit_activations(copy, node);
    const auto* recurrent = node.layer.as<Recurrent>();
    if (recurrent == nullptr || scheme == ModelScheme::int4 || level == Level::weights) continue;
    const auto is_codes = [&](std::size_t operand) {
      return operand_of(node, operand) == no_value || copy[node.inputs[operand]].quant;
    };
    if (is_codes(Recurrent::weights) && is_codes(Recurrent::recurrent_weights) &&
        is_codes(Recurrent::projection) && copy[node.outputs[0]].dtype == DType::float32) {
      Recurrent dynamic = *recurrent;
      dynamic.dynamic = GemmOptions::Dynamic::per_row;
      node.layer = dynamic;
    }
  }
}

// NOLINTEND(misc-no-recursion)

void WeightQuantizer::apply_to_gemm(Graph& copy, const Use& use, bool is_dynamic,
                                    const Calibration& calibration) const {
  Node& node = copy.nodes[use.node];
  const Value& input = copy[node.inputs[0]];
  const Value& weights = copy[use.codes];
  if (is_dynamic && use.operand == 1 && input.dtype == DType::float32) {
    const auto* matmul = node.layer.as<MatMul>();
    const bool has_rows =
        matmul == nullptr || (!matmul->transpose_left && weights.shape.rank() <= 2);
    set_gemm_options(node,
                     {gemm_options(node)->clamp,
                      has_rows ? GemmOptions::Dynamic::per_row : GemmOptions::Dynamic::per_tensor});
  }
  if (!has_settable_bias(use)) return;

  const ValueId old_bias = operand_of(node, 2);
  std::vector<float> bias;
  if (old_bias != no_value) bias = copy.constant(old_bias).codes().to_floats();
  const auto means = calibration.channel_means.find(use.error);
  if (means != calibration.channel_means.end()) {
    bias.resize(means->second.size());
    for (std::size_t c = 0; c < bias.size(); ++c) {
      const auto corrected = static_cast<float>(bias[c] - means->second[c]);
      if (is_finite(corrected)) bias[c] = corrected;
    }
  }
  if (bias.empty()) return;
  const Tensor floats = Tensor::of_floats({std::ssize(bias)}, bias);
  const bool joins_sum = input.is_narrow_codes() && weights.quant.block_size() == 0 &&
                         weights.quant.scales().size() == bias.size();
  node.inputs.resize(max<std::size_t>(node.inputs.size(), 3), no_value);
  node.inputs[2] =
      copy.add_constant(joins_sum ? bias_codes(floats, input, weights.quant) : floats,
                        old_bias != no_value ? copy[old_bias].name : weights.name + ".bias");
}

}  // namespace kvant::core
