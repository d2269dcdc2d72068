#include <algorithm>
#include <numeric>

#include "base/limits.h"
#include "graph/subgraph.h"
#include "layers/control/if.h"
#include "layers/control/loop.h"
#include "layers/shape/gather.h"
#include "layers/shape/reshape.h"
#include "layers/shape/slice.h"
#include "serialization/onnx/operators.h"

// Operators with subgraphs.
namespace kvant::core::onnx {
namespace {

using NamedList = std::vector<Named>;

bool has_unknown(const Translation& node, const NamedList& list) {
  return std::ranges::count(list, node.destination().unknown, &Named::value) > 0;
}

void give_unknown(Translation& node) {
  for (std::size_t i = 0; i < node.outputs().size(); ++i) node.give(node.destination().unknown, i);
}

void require_alike(const Translation& node, const Named& a, const Named& b, std::string_view what) {
  require(node[a.value].dtype == node[b.value].dtype, what, " is ", node[a.value].dtype,
          " and then ", node[b.value].dtype);
  require((a.layout == no_value) == (b.layout == no_value), what, " is a sequence and a tensor");
}

// The values that hold all of it.
void append_whole(ValueIds& list, const Named& named) {
  list.push_back(named.value);
  if (named.layout != no_value) list.push_back(named.layout);
}

// New values like the results of a body, from `first` on.
ValueIds outputs_like(Translation& node, const Graph& body, std::size_t first) {
  ValueIds outputs;
  for (std::size_t i = first; i < body.outputs.size(); ++i)
    outputs.push_back(node.graph.add_value(body[body.outputs[i].value].dtype));
  return outputs;
}

// What the next of `outputs` stand for, if `append_whole` made them of `result`.
Named take_output(Translation& node, ValueIds::const_iterator& outputs, const Named& result,
                  std::optional<int> rank) {
  const ValueId value = node.with_rank(*outputs++, rank);
  return {value, result.precision, result.layout == no_value ? no_value : *outputs++};
}

struct OnnxBranch {
  NamedList results;
  ExtractedGraph body;
};

OnnxBranch translate_branch(Translation& node, const char* attribute) {
  const GraphMessage& message = *node.get(attribute, Attribute::Type::graph).graph;
  require(message.inputs.empty() && message.outputs.size() == node.outputs().size(), "its ",
          attribute, " must have no inputs and ", node.outputs().size(), " outputs");
  const std::size_t first_node = node.graph.nodes.size();
  OnnxBranch branch{node.destination().add_subgraph(message, {})};
  ValueIds results;
  for (const Named& result : branch.results) append_whole(results, result);
  branch.body = extract_subgraph(node.graph, first_node, {}, results);
  return branch;
}

void translate_if(Translation& node) {
  const ValueId condition = node.input(0);
  const OnnxBranch if_true = translate_branch(node, "then_branch");
  const OnnxBranch if_false = translate_branch(node, "else_branch");
  if (has_unknown(node, if_true.results) || has_unknown(node, if_false.results))
    return give_unknown(node);
  const ValueIds outputs = outputs_like(node, *if_true.body.graph, 0);
  set_branches(node.add_node(If{}, {condition}, outputs), if_true.body, if_false.body);
  auto output = outputs.begin();
  for (std::size_t i = 0; i < if_true.results.size(); ++i) {
    const Named& result = if_true.results[i];
    require_alike(node, result, if_false.results[i], text("output ", i));
    const std::optional<int> rank = node.rank(result.value);
    const bool agree = rank == node.rank(if_false.results[i].value);
    node.give(take_output(node, output, result, agree ? rank : std::nullopt), i);
  }
}

// Builds a `Loop`. What `inside` adds before `finish` belongs to its body.
class LoopBuilder {
 public:
  LoopBuilder(Translation& node, NamedList first_values)
      : inside(node.graph, {}),
        body(*node.get("body", Attribute::Type::graph).graph),
        node_(node),
        first_values_(std::move(first_values)) {
    require(node.outputs().size() >= first_values_.size(),
            "it has fewer outputs than carried values");
    for (const Named& first : first_values_) append_whole(first_inputs_, first);
    first_node_ = node.graph.nodes.size();
    round = parameter(DType::int64, 0);
    condition = parameter(DType::boolean, 0);
    // A carried value may change its rank, so it has one only if the body declares it.
    for (const Named& first : first_values_) {
      const ValueId value = parameter(node[first.value].dtype, {});
      carried.push_back({value, first.precision,
                         first.layout == no_value ? no_value : parameter(DType::int64, 2)});
    }
  }

  // `results` are the carried and then the stacked ones. Returns the outputs in that order.
  NamedList finish(ValueId most_rounds, ValueId first_condition, ValueId next_condition,
                   NamedList results) {
    ValueIds inputs = {most_rounds, first_condition};
    inputs.insert(inputs.end(), first_inputs_.begin(), first_inputs_.end());
    ValueIds next = {next_condition};
    for (std::size_t i = 0; i < carried.size(); ++i) {
      require_alike(node_, carried[i], results[i], text("carried value ", i));
      append_whole(next, results[i]);
    }
    const Loop layer{std::ssize(next) - 1};
    for (std::size_t i = carried.size(); i < results.size(); ++i) {
      require(results[i].layout == no_value, "it stacks a sequence");
      append_whole(next, results[i]);
    }
    ExtractedGraph subgraph = extract_subgraph(node_.graph, first_node_, parameters_, next);
    for (std::size_t i = 1; i <= results.size() - carried.size(); ++i) {
      subgraph.graph->outputs[next.size() - i].dims =
          body.outputs[body.outputs.size() - i].dims.value_or(Ints());
    }
    inputs.insert(inputs.end(), subgraph.captured.begin(), subgraph.captured.end());
    const ValueIds outputs = outputs_like(node_, *subgraph.graph, 1);
    Node& loop = node_.add_node(layer, inputs, outputs);
    loop.inputs = inputs;  // with any that are left out at the end
    loop.bodies = {subgraph.graph};
    auto output = outputs.begin();
    for (std::size_t i = 0; i < results.size(); ++i) {
      std::optional<int> rank = node_.rank(results[i].value);
      if (rank && i >= carried.size()) ++*rank;
      if (i < carried.size() && rank != node_.rank(first_values_[i].value)) rank.reset();
      results[i] = take_output(node_, output, results[i], rank);
    }
    return results;
  }

  GraphBuilder inside;
  const GraphMessage& body;
  ValueId round = no_value;
  ValueId condition = no_value;
  NamedList carried;

 private:
  ValueId parameter(DType dtype, std::optional<int> rank) {
    return parameters_.emplace_back(node_.with_rank(node_.graph.add_value(dtype), rank));
  }

  Translation& node_;
  NamedList first_values_;
  ValueIds first_inputs_;
  std::size_t first_node_ = 0;
  ValueIds parameters_;
};

NamedList named_inputs(Translation& node, std::size_t first, std::size_t end) {
  NamedList list;
  for (std::size_t i = first; i < end; ++i) list.push_back(node.named_input(i));
  return list;
}

void require_ports(const GraphMessage& body, std::size_t inputs, std::size_t outputs) {
  require(body.inputs.size() == inputs && body.outputs.size() == outputs, "its body has ",
          body.inputs.size(), " inputs and ", body.outputs.size(), " outputs; expected ", inputs,
          " and ", outputs);
}

void translate_loop(Translation& node) {
  const ValueId most_rounds = node.optional_input(0);
  const ValueId condition = node.optional_input(1);
  LoopBuilder loop(node, named_inputs(node, 2, node.input_count()));
  require_ports(loop.body, 2 + loop.carried.size(), 1 + node.outputs().size());
  NamedList inputs = {{loop.round}, {loop.condition}};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    // Some exporters declare these as lists of one.
    if (loop.body.inputs[i].dims.value_or(Ints()).size() != 1) continue;
    inputs[i].value = node.with_rank(loop.inside.add(Reshape{.dims = {1}}, {inputs[i].value}), 1);
  }
  inputs.insert(inputs.end(), loop.carried.begin(), loop.carried.end());
  const NamedList results = node.destination().add_subgraph(loop.body, inputs);
  if (has_unknown(node, results)) return give_unknown(node);
  const NamedList outputs =
      loop.finish(most_rounds, condition, results[0].value, {results.begin() + 1, results.end()});
  for (std::size_t i = 0; i < outputs.size(); ++i) node.give(outputs[i], i);
}

// One number for each scanned input or output; zeros by default.
Ints scan_list(Translation& node, std::string_view name, std::size_t count) {
  Ints list = node.has(name) ? node.integers(name) : Ints(count);
  require(list.size() == count, "its ", name, " has ", list.size(), " entries; expected ", count);
  return list;
}

ValueId reversed(GraphBuilder& builder, ValueId x, std::int64_t axis) {
  return builder.add(Slice{{-1}, {INT32_MIN}, {axis}, {-1}}, {x});
}

ValueId with_rounds_at(Translation& node, ValueId stacked, std::int64_t axis,
                       const PortMessage& item) {
  if (axis == 0) return stacked;
  const std::optional<int> rank = item.dims ? std::ssize(*item.dims) + 1 : node.rank(stacked);
  if (!rank || *rank > max_rank)
    node.fail_for_lack("scan_output_axes for an output of unknown rank");
  Ints order(*rank - 1);
  std::iota(order.begin(), order.end(), 1);
  order.insert(order.begin() + Shape(Ints(*rank, 1)).resolve_axis(axis), 0);
  return transposed(node, stacked, order);
}

void translate_scan(Translation& node) {
  const std::int64_t scanned = node.integer("num_scan_inputs");
  require(scanned >= 1 && scanned <= static_cast<std::int64_t>(node.input_count()), "it scans ",
          scanned, " of its ", node.input_count(), " inputs");
  const std::size_t states = node.input_count() - scanned;
  require(node.outputs().size() >= states, "it has fewer outputs than states");
  const Ints axes = scan_list(node, "scan_input_axes", scanned);
  const Ints backwards = scan_list(node, "scan_input_directions", scanned);
  const Ints output_axes = scan_list(node, "scan_output_axes", node.outputs().size() - states);
  const Ints output_backwards = scan_list(node, "scan_output_directions", output_axes.size());
  NamedList sources = named_inputs(node, states, node.input_count());
  // The longest, so that a shorter input fails instead of a longer one being cut.
  ValueId rounds = node.list({0});
  for (std::size_t i = 0; i < sources.size(); ++i) {
    require(sources[i].layout == no_value, "it cannot scan a sequence");
    ValueId& x = sources[i].value;
    rounds = binary(node, BinaryOp::maximum, rounds,
                    node.add(Gather{}, {sizes_of(node, x), node.list({axes[i]})}));
    if (backwards[i] != 0) x = node.with_rank(reversed(node, x, axes[i]), node.rank(x));
  }
  LoopBuilder loop(node, named_inputs(node, 0, states));
  require_ports(loop.body, node.input_count(), node.outputs().size());
  NamedList inputs = loop.carried;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const std::optional<int> rank = node.rank(sources[i].value);
    const ValueId item = loop.inside.add(Gather{axes[i]}, {sources[i].value, loop.round});
    node.with_rank(item, rank && *rank > 0 ? std::optional(*rank - 1) : std::nullopt);
    inputs.push_back({item, sources[i].precision});
  }
  const NamedList results = node.destination().add_subgraph(loop.body, inputs);
  if (has_unknown(node, results)) return give_unknown(node);
  NamedList outputs = loop.finish(rounds, no_value, loop.condition, results);
  for (std::size_t i = 0; i < output_axes.size(); ++i) {
    Named& output = outputs[states + i];
    ValueId& y = output.value;
    if (output_backwards[i] != 0) y = node.with_rank(reversed(node, y, 0), node.rank(y));
    y = with_rounds_at(node, y, output_axes[i], loop.body.outputs[states + i]);
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) node.give(outputs[i], i);
}

}  // namespace

std::span<const Operator> control_operators() {
  using enum Operator::Takes;
  static constexpr Operator table[] = {
      {"If", booleans, translate_if},
      {"Loop", sequences_too, translate_loop},
      {"Scan", sequences_too, translate_scan, 9},
  };
  return table;
}

}  // namespace kvant::core::onnx
