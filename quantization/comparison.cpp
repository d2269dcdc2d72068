#include "quantization/comparison.h"

#include <algorithm>
#include <deque>

#include "base/float_mode.h"
#include "graph/lowering/lower.h"
#include "layers/nn/block_matmul.h"
#include "quantization/equalization.h"
#include "quantization/probe.h"

namespace kvant::core {
namespace {

constexpr std::size_t marked_layers = 3;

// Specialized for these shapes, so that its values are the ones that really run.
Graph graph_for_inputs(const Model& model, const std::vector<Tensor>& inputs) {
  Graph graph = model.graph();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Port& port = graph.inputs[i];
    const Ints& dims = inputs[i].shape().dims();
    for (std::size_t axis = 0; axis < port.dims.size() && axis < dims.size(); ++axis) {
      if (port.dims[axis] == dynamic_size) port.dims[axis] = dims[axis];
    }
    require(port.dims == dims, "input ", quote(port.name), " of ", printable(model.origin()),
            " does not take the shape ", inputs[i].shape());
    graph.set_shape(port.value, dims);
  }
  specialize(graph);
  return graph;
}

bool is_compared(const Graph& graph, const Node& node) {
  const Role role = node.layer.role();
  return graph.has_shapes(node) && graph[node.outputs[0]].is_real() &&
         (role == Role::computes || role == Role::elementwise || role == Role::opaque);
}

// A fused layer has the name of one of its parts, so namesakes may have taken in different ones.
// Quantizers tend to add to an output's name; failing that, the operands must be as many.
bool means_the_same(const Graph& first, const Node& a, const Graph& second, const Node& b) {
  const std::string& name = first[a.outputs[0]].name;
  const auto operands = [](const Node& node) {
    return std::ssize(node.inputs) - std::ranges::count(node.inputs, no_value);
  };
  return (!name.empty() && second[b.outputs[0]].name.starts_with(name)) ||
         operands(a) == operands(b);
}

void add_difference(LayerDifference& sum, std::span<const float> expected,
                    std::span<const float> actual, const TensorType& type) {
  float lowest = -infinity;
  float highest = infinity;
  if (type.quant.is_per_tensor() && type.quant.scale() > 0) {
    lowest = type.dequantizer()(lowest_code(type.dtype)) - type.quant.scale() / 2;
    highest = type.dequantizer()(highest_code(type.dtype)) + type.quant.scale() / 2;
  }
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double real = expected[i];
    if (!is_finite(expected[i])) continue;
    sum.signal += real * real;
    const double error =
        (i < actual.size() ? actual[i] : 0) - real;  // sizes may depend on the data
    sum.noise += error * error;
    sum.clipped += real < lowest || real > highest ? 1 : 0;
  }
  sum.values += static_cast<double>(expected.size());
}

double noise_share(const LayerDifference& sum) {
  return sum.signal > 0 && sum.noise >= 0 ? sum.noise / sum.signal : 0;
}

// Both models for one set of input shapes.
class ModelPair {
 public:
  ModelPair(Graph reference, Graph other)
      : first_(std::move(reference)), second_(std::move(other)) {
    for (std::size_t i = 0; i < first_.outputs.size(); ++i) {
      const Port& port = second_.outputs[i];
      const Value& expected = first_[first_.outputs[i].value];
      require(!expected.has_shape || !second_[port.value].has_shape ||
                  expected.count() == second_[port.value].count(),
              "output ", i, " is ", expected, " in one model but ", second_[port.value],
              " in the other");
      pair(first_.outputs[i].value, port.value, port.name, "output");
    }
    pair_layers();
  }

  // One entry for each output, then for each paired layer.
  const std::vector<LayerDifference>& differences() const { return differences_; }

  void run(const std::vector<Tensor>& inputs, bool starts_sequence, const Settings& settings,
           std::vector<AgreementSums>& answers) {
    if (!first_probe_) {
      first_probe_ = std::make_unique<Probe>(first_, first_values_, settings);
      second_probe_ = std::make_unique<Probe>(second_, second_values_, settings);
    }
    if (starts_sequence) {
      first_probe_->reset();
      second_probe_->reset();
    }
    first_probe_->run(encoded_for(inputs, first_, first_));
    second_probe_->run(encoded_for(inputs, first_, second_));
    for (std::size_t i = 0; i < differences_.size(); ++i) {
      add_difference(differences_[i], first_probe_->floats(i), second_probe_->floats(i),
                     second_probe_->type(i));
    }
    for (std::size_t i = 0; i < answers.size(); ++i)
      answers[i].add(first_probe_->type(i).shape, first_probe_->floats(i),
                     second_probe_->floats(i));
  }

  // Takes over the sums from other shapes.
  void continue_from(const ModelPair& earlier) {
    std::map<std::pair<std::string, std::string>, const LayerDifference*> sums;
    for (const LayerDifference& sum : earlier.differences_) sums[{sum.name, sum.kind}] = &sum;
    const bool same_layers = std::equal(
        differences_.begin(), differences_.end(), earlier.differences_.begin(),
        earlier.differences_.end(), [](const auto& a, const auto& b) { return a.name == b.name; });
    for (std::size_t i = 0; i < differences_.size(); ++i) {
      const auto found = sums.find({differences_[i].name, differences_[i].kind});
      if (found != sums.end())
        differences_[i] = same_layers ? earlier.differences_[i] : *found->second;
    }
  }

  void find_added_noise() {
    std::map<ValueId, LayerDifference*> measured;
    for (std::size_t i = first_.outputs.size(); i < differences_.size(); ++i) {
      measured[second_values_[i]] = &differences_[i];
    }
    std::vector<double> carried(second_.values.size());
    for (const Node& node : second_.nodes) {
      double share = 0;
      for (const ValueId id : node.inputs) share = max(share, id == no_value ? 0 : carried[id]);
      if (const auto found = measured.find(node.outputs[0]); found != measured.end()) {
        found->second->added_noise = noise_share(*found->second) - share;
        share = noise_share(*found->second);
      }
      for (const ValueId id : node.outputs) carried[id] = share;
    }
  }

 private:
  void pair(ValueId first, ValueId second, const std::string& name, std::string_view kind) {
    first_values_.push_back(first);
    second_values_.push_back(second);
    differences_.push_back({name, std::string(kind), second_[second].dtype});
  }

  void pair_layers() {
    // Layers that share a name and a kind are paired in order.
    std::map<std::string, ValueId> by_value;
    std::map<std::string, std::deque<const Node*>> by_node;
    const auto key_of = [](const Node& node) {
      return text(node.layer.as<BlockMatMul>() != nullptr ? "matmul" : node.layer.name(), " ",
                  node.name);
    };
    for (const Node& node : first_.nodes) {
      if (!is_compared(first_, node)) continue;
      const auto [entry, is_new] = by_value.emplace(first_[node.outputs[0]].name, node.outputs[0]);
      if (!is_new) entry->second = no_value;
      by_node[key_of(node)].push_back(&node);
    }
    for (const Node& node : second_.nodes) {
      if (!is_compared(second_, node)) continue;
      const Value& value = second_[node.outputs[0]];
      ValueId match = no_value;
      if (auto& namesakes = by_node[key_of(node)]; !node.name.empty() && !namesakes.empty()) {
        if (means_the_same(first_, *namesakes.front(), second_, node))
          match = namesakes.front()->outputs[0];
        namesakes.pop_front();
      }
      const auto named = by_value.find(value.name);
      if (!value.name.empty() && named != by_value.end() && named->second != no_value) {
        match = named->second;
      }
      if (match == no_value || first_[match].shape != value.shape ||
          value.name.ends_with(scaled_suffix) != first_[match].name.ends_with(scaled_suffix))
        continue;
      pair(match, node.outputs[0], node.name.empty() ? value.name : node.name, node.layer.name());
    }
  }

  Graph first_;
  Graph second_;
  ValueIds first_values_;
  ValueIds second_values_;
  std::vector<LayerDifference> differences_;
  std::unique_ptr<Probe> first_probe_;
  std::unique_ptr<Probe> second_probe_;
};

// Where no layer can be restored, the blame is by the noise that each adds to its own output.
void mark_blamed(Comparison& comparison) {
  std::vector<LayerDifference>& layers = comparison.layers;
  const std::vector<std::string>& blamed = comparison.blame.layers;
  const std::span first(blamed.data(), min(blamed.size(), marked_layers));
  for (LayerDifference& layer : layers)
    layer.loses_most = std::ranges::count(first, layer.name) > 0;
  for (std::size_t round = 0; blamed.empty() && round < marked_layers; ++round) {
    LayerDifference* worst = nullptr;
    for (LayerDifference& layer : layers) {
      if (!layer.loses_most && layer.added_noise > (worst != nullptr ? worst->added_noise : 0)) {
        worst = &layer;
      }
    }
    if (worst != nullptr) worst->loses_most = true;
  }
}

}  // namespace

float LayerDifference::decibels() const { return core::decibels(signal, noise); }

std::shared_ptr<const Model> entry_as_model(const std::shared_ptr<const Model>& model,
                                            std::size_t entry) {
  const BudgetScope budget(model->budget());
  return entry == 0 ? model : std::make_shared<const Model>(model->graph(entry), model->origin());
}

Comparison compare_models(const Model& reference, const Model& other, const Samples& samples,
                          const Settings& settings, const Progress& progress) {
  const StandardFloatMode float_mode;
  const BudgetScope budget(reference.budget());
  const std::size_t input_count = reference.graph().inputs.size();
  const std::size_t output_count = reference.graph().outputs.size();
  require(
      other.graph().inputs.size() == input_count && other.graph().outputs.size() == output_count,
      "one model has ", input_count, " input(s) and ", output_count, " output(s), the other ",
      other.graph().inputs.size(), " and ", other.graph().outputs.size());
  std::unique_ptr<ModelPair> pair;
  std::vector<Shape> shapes;
  std::vector<AgreementSums> answers;
  for (const Port& port : reference.graph().outputs) answers.emplace_back(port.name);
  std::int64_t done = 0;
  for_each_sample(samples, [&](const std::vector<Tensor>& inputs, bool starts_sequence) {
    require(inputs.size() == input_count, "the models take ", input_count, " input(s), not ",
            inputs.size());
    std::vector<Shape> now(inputs.size());
    for (std::size_t i = 0; i < now.size(); ++i) now[i] = inputs[i].shape();
    if (!pair || now != shapes) {
      auto next = std::make_unique<ModelPair>(graph_for_inputs(reference, inputs),
                                              graph_for_inputs(other, inputs));
      if (pair) next->continue_from(*pair);
      pair = std::move(next);
      shapes = std::move(now);
    }
    pair->run(inputs, starts_sequence, settings, answers);
    if (progress) progress(++done, samples.count);
  });
  pair->find_added_noise();
  const auto& all = pair->differences();
  const auto first_layer = all.begin() + static_cast<std::ptrdiff_t>(output_count);
  Comparison comparison{{first_layer, all.end()}, {all.begin(), first_layer}};
  pair.reset();
  for (const AgreementSums& sums : answers) comparison.answers.push_back(sums.total());
  try {
    comparison.blame = find_blame(reference, other, samples, settings, progress);
  } catch (const Error& error) {
    if (error.fault() != Fault::limit) throw;  // it takes more memory than comparing does
  }
  mark_blamed(comparison);
  return comparison;
}

}  // namespace kvant::core
