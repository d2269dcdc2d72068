#include "quantization/forms.h"

#include "graph/lowering/rewriting.h"
#include "graph/subgraph.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "quantization/activations.h"
#include "quantization/kept_layers.h"
#include "quantization/treatment.h"

namespace kvant::core {
namespace {

// Times by level, in float multiply-adds: for each of those, each activation and each weight.
constexpr double product_costs[] = {1, 1, 0.35, 0.35};
constexpr double activation_costs[] = {6, 6, 10, 2};
constexpr double weight_costs[] = {2, 1.9, 0.5, 0.5};
constexpr double depthwise_factor = 3;

// Of each output of a product.
double terms_of(const Node& node, const Shape& left, const Shape& right) {
  if (node.layer.as<MatMul>() != nullptr)
    return left.rank() > 0 ? static_cast<double>(left[-1]) : 1;
  return static_cast<double>(right.count(1, right.rank())) *
         (right[-1] == 1 ? depthwise_factor : 1);
}

ValueIds float_activations(const Graph& graph, const std::vector<bool>& varies) {
  ValueIds ids;
  for (ValueId id = 0; id < std::ssize(varies); ++id) {
    if (varies[id] && is_float(graph[id].dtype) && !is_rare(graph[id].dtype)) ids.push_back(id);
  }
  return ids;
}

// So that a model with dynamic dimensions can be described and timed with no input at hand.
void note_usual_shapes(Graph& graph, const std::vector<Tensor>& sample) {
  for (std::size_t i = 0; i < graph.inputs.size() && i < sample.size(); ++i) {
    Port& port = graph.inputs[i];
    const Ints& dims = sample[i].shape().dims();
    if (port.is_dynamic() && dims.size() == port.dims.size()) port.usual_dims = dims;
  }
}

}  // namespace

bool is_quantized_already(const Graph& whole) {
  bool multiplies_floats = false;
  bool has_codes = false;
  for_each_graph(whole, [&](const Graph& graph) {
    multiplies_floats = multiplies_floats || any_node(graph, [&](const Node& node) {
                          return gemm_options(node) != nullptr &&
                                 is_float(graph[node.inputs[0]].dtype) &&
                                 is_float(graph[node.inputs[1]].dtype);
                        });
    for (const Value& value : graph.values) has_codes = has_codes || value.quant;
  });
  return has_codes && !multiplies_floats;
}

QuantizedForms::QuantizedForms(Graph graph, const QuantizeOptions& options)
    : options_(options),
      graph_(std::move(graph)),
      varies_(find_varying_values(graph_)),
      eligible_(find_eligible_nodes(graph_, varies_, options.keep_float)),
      weights_(
          graph_,
          [&](const Graph& part) {
            if (&part == &graph_) return eligible_;
            return find_eligible_nodes(part, find_varying_values(part), options.keep_float);
          },
          options.scheme == ModelScheme::int4) {}

Precision QuantizedForms::whole(ModelScheme scheme) const {
  Precision precision{scheme};
  for (const bool is_eligible : eligible_)
    precision.levels.push_back(is_eligible ? Level::scheme : Level::floats);
  return precision;
}

void QuantizedForms::calibrate_on(const Samples& samples) {
  Samples noted = samples;
  noted.read = [&](std::int64_t index) {
    std::vector<Tensor> sample = samples.read(index);
    if (index == 0) note_usual_shapes(graph_, sample);
    return sample;
  };
  weights_.fit_blocks(noted, options_);
  options_.begin_stage("Calibrating");
  Graph observed = graph_;
  const ValueIds errors = options_.correct_bias ? weights_.add_error_layers(observed) : ValueIds{};
  const ValueIds ranged = options_.needs_ranges() ? float_activations(graph_, varies_) : ValueIds{};
  // With nothing to observe, running the model still tells which sample does not suit it.
  const ValueIds watched =
      ranged.empty() && errors.empty() ? ValueIds{graph_.outputs[0].value} : ranged;
  calibration_ = calibrate(observed, watched, errors, noted, options_);
}

void QuantizedForms::adopt_ranges(const Graph& other) {
  std::map<std::string_view, const Value*> codes;
  for (const Value& value : other.values) {
    if (!value.constant && value.quant.is_per_tensor() && !value.name.empty())
      codes[value.name] = &value;
  }
  calibration_.unheld_ranges.clear();
  for (ValueId id = 0; id < std::ssize(varies_); ++id) {
    const auto found = codes.find(graph_[id].name);
    if (found == codes.end() || !calibration_.int8_ranges[id] || !is_8_bit(found->second->dtype))
      continue;
    const Value& value = *found->second;
    calibration_.int8_ranges[id] = {value.dequantizer()(lowest_code(value.dtype)),
                                    value.dequantizer()(highest_code(value.dtype))};
  }
}

std::vector<LayerCost> QuantizedForms::costs(ModelScheme scheme) const {
  const auto shape_of = [&](ValueId id) {
    const auto found = calibration_.shapes.find(id);
    if (found != calibration_.shapes.end()) return found->second;
    return id != no_value && graph_[id].has_shape ? graph_[id].shape : Shape{1};
  };
  const auto count = [&](ValueId id) { return static_cast<double>(shape_of(id).count()); };
  const std::vector<std::size_t> weighted = weights_.nodes();
  std::vector<LayerCost> layers;
  for (std::size_t index = 0; index < eligible_.size(); ++index) {
    const Node& node = graph_.nodes[index];
    const Treatment treatment = treatment_of(graph_, node, varies_);
    const bool has_weights = std::ranges::binary_search(weighted, index);
    const bool rounds = treatment == Treatment::multiplies || treatment == Treatment::adapts;
    if (!eligible_[index] || !(has_weights || (rounds && has_quantized_activations(scheme))))
      continue;
    double activations = 1 + count(node.outputs[0]);
    double weights = 0;
    for (const ValueId id : node.inputs) {
      if (id != no_value) (graph_[id].constant ? weights : activations) += count(id);
    }
    const double products = gemm_options(node) == nullptr
                                ? 0
                                : count(node.outputs[0]) * terms_of(node, shape_of(node.inputs[0]),
                                                                    shape_of(node.inputs[1]));
    LayerCost& layer = layers.emplace_back(LayerCost{index});
    for (int level = 0; level < 4; ++level) {
      // A layer with no weights has only floats and codes.
      const int row = has_weights || level == 3 ? level : 0;
      layer.by_level[level] = products * product_costs[row] + weights * weight_costs[row] +
                              activations * activation_costs[products > 0 || row == 3 ? row : 0];
    }
  }
  return layers;
}

Graph QuantizedForms::quantized(const Precision& precision, bool for_judging) const {
  Graph graph = graph_;
  if (has_quantized_activations(precision.scheme)) {
    const bool is_wide = precision.scheme == ModelScheme::int16x8;
    ValueRanges ranges = is_wide ? calibration_.int16_ranges : calibration_.int8_ranges;
    for (std::size_t id = 0; for_judging && id < calibration_.unheld_ranges.size(); ++id) {
      const auto& bound = calibration_.unheld_ranges[id];
      if (!ranges[id] || !bound) continue;
      ranges[id] = {max(ranges[id]->lowest, bound->lowest),
                    min(ranges[id]->highest, bound->highest)};
    }
    ranges.resize(graph.values.size());
    std::vector<bool> chosen(precision.levels.size());
    for (std::size_t i = 0; i < chosen.size(); ++i)
      chosen[i] = precision.levels[i] == Level::scheme;
    quantize_activations(graph, chosen, ranges, is_wide ? DType::int16 : DType::int8, options_);
  }
  weights_.apply(graph, precision, calibration_);
  return graph;
}

}  // namespace kvant::core
