#include "quantization/language_model.h"

#include <set>

#include "graph/lowering/rewriting.h"
#include "layers/nn/block_matmul.h"
#include "layers/nn/matmul.h"
#include "layers/nn/paged_attention.h"
#include "layers/shape/gather.h"
#include "quantization/covariance.h"
#include "quantization/kept_layers.h"
#include "quantization/probe.h"
#include "quantization/weight_codes.h"
#include "tensor/block_arithmetic.h"

namespace kvant::core {
namespace {

// Entries share their weights, so the bytes' place tells which they are.
using WeightsKey = const void*;

// The matrix that a node could take in blocks, if any.
ValueId weights_of(const Graph& graph, const Node& node) {
  ValueId id = no_value;
  if (const auto* gather = node.layer.as<Gather>()) {
    if (gather->axis == 0 && graph[node.outputs[0]].dtype == DType::float32) id = node.inputs[0];
  } else if (multiplies_rows_by_weights(graph, node) && node.layer.as<MatMul>()->transpose_right) {
    id = node.inputs[1];
  }
  if (id == no_value) return id;
  const Value& value = graph[id];
  const bool suits = value.constant && is_float(value.dtype) && value.shape.rank() == 2 &&
                     value.count() > 0 && value.shape[1] % run_terms == 0;
  return suits ? id : no_value;
}

WeightsKey key_of(const Value& value) { return value.constant->bytes().address(); }

class BlockWeights {
 public:
  BlockWeights(const Graph& graph, ModelScheme scheme, const Patterns& keep_float) {
    const std::vector<bool> eligible =
        find_eligible_nodes(graph, find_varying_values(graph), keep_float);
    std::set<WeightsKey> kept;
    WeightsKey head = nullptr;
    for (std::size_t index = 0; index < eligible.size(); ++index) {
      const ValueId id = weights_of(graph, graph.nodes[index]);
      if (id == no_value) continue;
      if (!eligible[index]) kept.insert(key_of(graph[id]));
      plans_[head = key_of(graph[id])] = {*graph[id].constant,
                                          scheme == ModelScheme::int4 ? DType::q4_0 : DType::q8_0};
    }
    // The last matrix's errors reach the logits as they are.
    if (head != nullptr && scheme == ModelScheme::int4) {
      Plan& plan = plans_[head];
      plan.dtype = plan.reals.shape()[1] % most_block_terms == 0 ? DType::q6_k : DType::q8_0;
    }
    for (const WeightsKey key : kept) plans_.erase(key);
  }

  bool empty() const { return plans_.empty(); }
  // Eight bits lose too little for feedback to matter.
  bool needs_feedback(const Graph& graph, const Node& node) {
    const Plan* plan = plan_for(graph, node);
    return plan != nullptr && plan->dtype != DType::q8_0 && node.layer.as<MatMul>() != nullptr;
  }

  // Rounds the node's weights, unless that has been done, and makes it use them.
  void apply(Graph& graph, Node& node, const Feedback& feedback) {
    Plan* plan = plan_for(graph, node);
    if (plan == nullptr) return;
    const std::string name = graph[weights_of(graph, node)].name;
    if (!plan->blocks) {
      plan->blocks =
          within([&] { return block_weights(plan->reals, plan->dtype, feedback); }, quote(name));
    }
    const auto* matmul = node.layer.as<MatMul>();
    node.inputs[matmul != nullptr ? 1 : 0] = graph.add_constant(*plan->blocks, name);
    if (matmul != nullptr) node.layer = BlockMatMul{matmul->options.clamp};
  }

  Graph applied(Graph graph) {
    for (Node& node : graph.nodes) apply(graph, node, {});
    return graph;
  }

 private:
  struct Plan {
    Tensor reals;
    DType dtype = DType::q8_0;
    std::optional<Tensor> blocks;
  };

  Plan* plan_for(const Graph& graph, const Node& node) {
    const ValueId id = weights_of(graph, node);
    const auto found = id == no_value ? plans_.end() : plans_.find(key_of(graph[id]));
    return found != plans_.end() ? &found->second : nullptr;
  }

  std::map<WeightsKey, Plan> plans_;
};

}  // namespace

bool is_language_model(const Graph& graph) { return contains<PagedAttention>(graph); }

QuantizedModel quantize_language_model(const Model& model, const std::optional<Samples>& samples,
                                       const QuantizeOptions& options) {
  const ModelScheme scheme = options.scheme.value_or(ModelScheme::dynamic);
  require(!has_quantized_activations(scheme) && !options.has_quantized_ends(), model.place(),
          ": a language model takes the scheme dynamic or int4");
  require(options.entry == 0, model.place(), ": its entries are quantized together; name none");
  const Graph& source = model.graph();
  check_patterns(source, options.keep_float);
  BlockWeights weights(source, scheme, options.keep_float);
  require(!weights.empty() && !contains<BlockMatMul>(source), model.place(),
          ": it is quantized already, or its rows are no multiples of ", run_terms,
          "; expected a file of type F16, BF16 or F32");
  QuantizedModel result;
  Trial& trial = result.choice.chosen;
  trial.precision.scheme = scheme;
  if (samples) {
    AgreementMeter meter(source, options);
    for_each_sample(meter.recording(*samples), [](const std::vector<Tensor>&, bool) {});
    Graph staged = source;
    std::vector<std::size_t> nodes;
    for (std::size_t index = 0; index < staged.nodes.size(); ++index) {
      if (weights.needs_feedback(staged, staged.nodes[index])) nodes.push_back(index);
    }
    for_each_feedback(staged, nodes, *samples, options,
                      [&](std::size_t node, const Feedback& feedback) {
                        weights.apply(staged, staged.nodes[node], feedback);
                      });
    options.begin_stage("Measuring");
    trial.agreement = meter.measure(weights.applied(source));
    require_floor(trial, options, [&] {
      return meter.measure(
          BlockWeights(source, ModelScheme::dynamic, options.keep_float).applied(source));
    });
    result.measured_samples = meter.samples();
    result.had_alike_samples = meter.saw_alike_samples();
  }
  EntryGraphs entries = model.lowered_entries();
  for (EntryGraph& entry : entries) entry.graph = weights.applied(entry.graph);
  result.model = std::make_shared<const Model>(std::move(entries));
  return result;
}

}  // namespace kvant::core
