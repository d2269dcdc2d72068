#include "quantization/equalization.h"

#include "graph/lowering/rewriting.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "layers/nn/normalization.h"
#include "layers/nn/pooling.h"
#include "quantization/covariance.h"
#include "quantization/probe.h"
#include "tensor/math.h"

namespace kvant::core {
namespace {

// A channel that is quieter than this, beside the loudest, may only have been idle in the samples.
constexpr float quietest = 1.0F / 256;

// A constant input of a node, and the channel that each of its elements belongs to.
struct Side {
  Node* node = nullptr;
  std::size_t input = 0;
  std::int64_t stride = 1;
  std::int64_t channels = 1;

  std::int64_t channel_of(std::int64_t element) const { return element / stride % channels; }
};

struct Link {
  ValueIds values;  // from the one that the readers take, back to the source's output
  std::vector<Side> sources;
  std::vector<Side> readers;
  std::vector<float> peaks;
};

bool scales_through(const Clamp& clamp) {
  return (clamp.lowest == 0 || clamp.lowest == -infinity) && clamp.highest == infinity;
}

bool passes_factors_on(const Node& node) {
  if (const auto* pooling = node.layer.as<Pooling>()) return scales_through(pooling->clamp);
  const auto* unary = node.layer.as<Unary>();
  return unary != nullptr && (unary->function.op == UnaryOp::leaky_relu ||
                              (unary->function.op == UnaryOp::clamp &&
                               scales_through({unary->function.alpha, unary->function.beta})));
}

// Weights whose channels are those of the node's input, or of its output.
std::optional<Side> weights_side(const Graph& graph, Node& node, bool of_input) {
  if (gemm_options(node) == nullptr) return {};
  const Value& weights = graph[node.inputs[1]];
  if (!weights.constant || !is_float(weights.dtype) || weights.count() == 0) return {};
  const Shape& shape = weights.shape;
  const Side first{&node, 1, shape.rank() > 0 ? shape.count() / shape[0] : 1,
                   shape.rank() > 0 ? shape[0] : 1};
  if (multiplies_rows_by_weights(graph, node))
    return node.layer.as<MatMul>()->transpose_right == of_input ? Side{&node, 1, 1, shape[1]}
                                                                : first;
  const auto* convolution = node.layer.as<Convolution>();
  if (convolution == nullptr) return {};
  if (!of_input || (shape[-1] == 1 && convolution->groups == shape[0])) return first;
  return convolution->groups == 1 ? std::optional(Side{&node, 1, 1, shape[-1]}) : std::nullopt;
}

std::vector<Side> source_sides(const Graph& graph, Node& node, std::int64_t channels) {
  std::vector<Side> sides;
  if (const auto weights = weights_side(graph, node, false)) {
    if (weights->channels != channels || !scales_through(gemm_options(node)->clamp)) return {};
    sides.push_back(*weights);
  } else if (node.layer.as<Normalization>() == nullptr || node.inputs.size() < 2 ||
             node.inputs[1] == no_value) {
    return {};
  }
  for (std::size_t input = 1 + sides.size(); input < node.inputs.size(); ++input) {
    if (node.inputs[input] == no_value) continue;
    const Value& term = graph[node.inputs[input]];
    if (!term.constant || !is_float(term.dtype) || term.shape.rank() == 0 ||
        term.shape[-1] != channels)
      return {};
    sides.push_back({&node, input, 1, channels});
  }
  return sides;
}

std::optional<Link> link_at(const Graph& graph, const UseDef& use_def, ValueId id) {
  if (!is_float32(graph, id) || use_def.is_result(id) || use_def.readers(id).empty()) return {};
  Link link{{id}};
  for (Node* reader : use_def.readers(id)) {
    const auto side = weights_side(graph, *reader, true);
    if (!side || std::ranges::count(reader->inputs, id) != 1 || reader->inputs[0] != id ||
        (!link.readers.empty() && side->channels != link.readers[0].channels))
      return {};
    link.readers.push_back(*side);
  }
  Node* source = use_def.producer(id);
  while (source != nullptr && passes_factors_on(*source) &&
         use_def.only_reader(source->inputs[0]) == source)
    source = use_def.producer(link.values.emplace_back(source->inputs[0]));
  if (source == nullptr) return {};
  link.sources = source_sides(graph, *source, link.readers[0].channels);
  link.peaks.resize(link.readers[0].channels);
  return link.sources.empty() ? std::nullopt : std::optional(link);
}

void widen_peaks(std::vector<float>& peaks, std::span<const float> values, const Side& side) {
  for (std::int64_t at = 0, channel = 0; at < std::ssize(values); at += side.stride) {
    for (std::int64_t i = 0; i < side.stride; ++i)
      peaks[channel] = max(peaks[channel], magnitude(values[at + i]));
    if (++channel == side.channels) channel = 0;
  }
}

// Halfway between even activations and even weights (Nagel et al., 2019; Xiao et al., 2023).
std::vector<float> factors_for(const Graph& graph, const Link& link) {
  std::vector<float> weights(link.peaks.size());
  for (const Side& side : link.readers)
    widen_peaks(weights, graph[side.node->inputs[1]].constant->to_floats(), side);
  const float largest_weight = std::ranges::max(weights);
  const float largest_input = std::ranges::max(link.peaks);
  std::vector<float> factors(weights.size(), 1);
  for (std::size_t c = 0; c < factors.size(); ++c) {
    const float ratio =
        max(weights[c] / largest_weight, quietest) / max(link.peaks[c] / largest_input, quietest);
    if (!(ratio > 0 && is_finite(ratio))) continue;
    factors[c] = math::power_of_two(static_cast<int>(round_small(math::log(ratio) * 0.7213475F)));
  }
  return factors;
}

void scale(Graph& graph, const Side& side, const std::vector<float>& factors, bool divides) {
  ValueId& id = side.node->inputs[side.input];
  const Tensor floats = dequantize(graph.constant(id));
  for (std::int64_t i = 0, count = floats.count(); i < count; ++i) {
    const float factor = factors[side.channel_of(i)];
    floats.data<float>()[i] *= divides ? 1 / factor : factor;
  }
  id = graph.add_constant(floats, graph[id].name);
}

}  // namespace

bool equalize(Graph& graph, const Samples& samples, const QuantizeOptions& options) {
  const UseDef use_def(graph);
  std::vector<Link> links;
  ValueIds watched;
  for (const Node& node : graph.nodes) {
    auto link = link_at(graph, use_def, node.outputs[0]);
    if (!link) continue;
    links.push_back(std::move(*link));
    watched.push_back(node.outputs[0]);
  }
  if (links.empty()) return false;
  options.begin_stage("Equalizing");
  Probe probe(graph, watched, options.settings);
  std::int64_t done = 0;
  for_each_sample(samples, [&](const std::vector<Tensor>& inputs, bool starts_sequence) {
    if (starts_sequence) probe.reset();
    probe.run(inputs);
    for (std::size_t i = 0; i < links.size() && !is_held_out(done, samples.count); ++i)
      widen_peaks(links[i].peaks, probe.floats(i), {.channels = std::ssize(links[i].peaks)});
    ++done;
    if (options.progress) options.progress(done, samples.count);
  });
  bool has_changed = false;
  // From the end, so that each reader's weights already have their outputs' factors.
  std::ranges::reverse(links);
  for (const Link& link : links) {
    const std::vector<float> factors = factors_for(graph, link);
    if (std::ranges::min(factors) == std::ranges::max(factors)) continue;
    for (const Side& side : link.sources) scale(graph, side, factors, false);
    for (const Side& side : link.readers) scale(graph, side, factors, true);
    for (const ValueId id : link.values) graph[id].name += scaled_suffix;
    has_changed = true;
  }
  return has_changed;
}

}  // namespace kvant::core
