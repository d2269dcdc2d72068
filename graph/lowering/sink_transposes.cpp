#include <utility>

#include "graph/lowering/layouts.h"
#include "graph/lowering/passes.h"
#include "layers/math/reduce.h"
#include "layers/nn/matmul.h"
#include "layers/nn/normalization.h"
#include "layers/nn/softmax.h"
#include "layers/quant/convert.h"
#include "layers/shape/gather.h"
#include "layers/shape/reshape.h"
#include "layers/shape/shape_of.h"
#include "layers/shape/transpose.h"

namespace kvant::core {
namespace {

// A layer that works along the last axis is not made to work across rows.
std::optional<Layer> layer_for_source(const Layer& layer, const Ints& order) {
  const std::int64_t last = std::ssize(order) - 1;
  if (const auto* softmax = layer.as<Softmax>()) {
    if (softmax->axis == last && order[last] != last) return std::nullopt;
  }
  const auto* normalization = layer.as<Normalization>();
  if (normalization == nullptr) return layer.permuted(order);
  Normalization moved = *normalization;
  moved.first_axis = order[normalization->first_axis];
  moved.last_axis = order[normalization->last_axis];
  for (std::int64_t axis = normalization->first_axis; axis < normalization->last_axis; ++axis) {
    if (order[axis + 1] != order[axis] + 1) return std::nullopt;
  }
  if (normalization->last_axis == last && moved.last_axis != last) return std::nullopt;
  return moved;
}

template <class Reduction>
std::optional<Layer> keeping_axes(const Layer& layer) {
  const auto* reduction = layer.as<Reduction>();
  if (reduction == nullptr || reduction->keep_dims) return std::nullopt;
  Reduction keeping = *reduction;
  keeping.keep_dims = true;
  return keeping;
}

class TransposeSinker {
 public:
  explicit TransposeSinker(Graph& graph)
      : graph_(graph), sweep_(graph), layouts_(graph), feeds_transpose_(graph.values.size()) {
    for (std::size_t i = graph.nodes.size(); i-- > 0;) {
      const Node& node = graph.nodes[i];
      if (node.layer.as<Transpose>() == nullptr && !feeds_transpose(node)) continue;
      for (const ValueId id : node.inputs) {
        if (id != no_value) feeds_transpose_[id] = true;
      }
    }
  }

  bool run() {
    const std::size_t node_count = graph_.nodes.size();
    const std::size_t value_count = graph_.values.size();
    if (sweep_.run([&](Node& node) { visit(node); })) return true;
    // Only offers that nobody took have been added.
    graph_.nodes.truncate(node_count);
    graph_.values.truncate(value_count);
    return false;
  }

 private:
  bool feeds_transpose(const Node& node) const {
    return std::any_of(node.outputs.begin(), node.outputs.end(), [&](ValueId id) {
      return id >= std::ssize(feeds_transpose_) || feeds_transpose_[id];
    });
  }

  bool has_single_parameters(const Node& node) const {
    const auto is_single = [&](ValueId id) {
      return id == no_value || graph_[id].quant.has_one_scale();
    };
    return std::all_of(node.inputs.begin(), node.inputs.end(), is_single) &&
           std::all_of(node.outputs.begin(), node.outputs.end(), is_single);
  }

  void visit(Node& node) {
    const auto has_form = [&](ValueId id) { return layouts_.form_of(id) != nullptr; };
    if (transpose_order(&node) != nullptr && has_single_parameters(node)) return combine(node);
    if (node.inputs.empty() || std::ranges::none_of(data_inputs(node), has_form)) return;
    if (node.layer.as<MatMul>() != nullptr && gemm_options(node) != nullptr) {
      absorb_into_matmul(node, 0);
      absorb_into_matmul(node, 1);
    } else if (has_single_parameters(node)) {
      split_off_squeeze(node);
      if (pass_measure(node) || pass_reshape(node) || pass(node)) return;
    }
    for (const ValueId id : node.inputs) layouts_.keep(id);
  }

  void combine(Node& node) {
    const Transposed form = layouts_.combined(node.inputs[0], *transpose_order(&node));
    if (!graph_[form.source].same_encoding(graph_[node.outputs[0]])) return;
    if (form.order == unchanged_order(form.order.size())) return sweep_.replace(node, form.source);
    const ValueId first = layouts_.remember(node.outputs[0], form);
    if (first != node.outputs[0]) return sweep_.replace(node, first);
    if (form.source == node.inputs[0]) return;
    node.layer = Transpose{form.order};
    node.inputs = {form.source};
    sweep_.note_change();
  }

  // Also where a transpose remains, if it can then move whole rows.
  void absorb_into_matmul(Node& node, std::size_t index) {
    const Transposed* form = layouts_.form_of(node.inputs[index]);
    MatMul matmul = *node.layer.as<MatMul>();
    if (form == nullptr || form->order.size() < 2) return;
    const std::size_t last = form->order.size() - 1;
    if (form->order[last - 1] != static_cast<std::int64_t>(last)) return;
    Ints swap = unchanged_order(last + 1);
    std::swap(swap[last - 1], swap[last]);
    if (index == 0 &&
        (form->order != swap || matmul.options.dynamic == GemmOptions::Dynamic::per_row)) {
      return;
    }
    bool& flag = index == 0 ? matmul.transpose_left : matmul.transpose_right;
    flag = !flag;
    node.inputs[index] = layouts_.transposed(node.inputs[index], swap, node);
    node.layer = matmul;
    sweep_.note_change();
  }

  bool pass_reshape(Node& node) {
    if (layer_of<Reshape>(&node, 1) == nullptr || !graph_.has_ranks(node)) return false;
    const ValueId input = node.inputs[0];
    const Shape& from = graph_[input].shape;
    const Shape& to = graph_[node.outputs[0]].shape;
    if (from.count() == 0 || to.count() == 0 || layouts_.form_of(input) == nullptr) return false;
    const Transposed form = *layouts_.form_of(input);
    const std::optional<ReshapeLayout> plan = plan_reshape(from, form.order, to);
    if (!plan) return false;
    const bool ends_here = plan->output_order == unchanged_order(plan->output_order.size());
    if (ends_here && !plan->reads_source) return false;
    const Ints read = plan->reads_source ? inverse_permutation(form.order) : plan->input_order;
    const std::optional<Reshape> reshape = reshape_between(
        Shape::partial(permuted(from.dims(), read)),
        Shape::partial(permuted(to.dims(), inverse_permutation(plan->output_order))));
    if (!reshape) return false;
    node.inputs[0] = plan->reads_source ? form.source : layouts_.transposed(input, read, node);
    if (!ends_here) write_sources(node, plan->output_order);
    node.layer = *reshape;
    sweep_.note_change();
    return true;
  }

  // The sizes of a transposed value are its source's, in another order.
  bool pass_measure(Node& node) {
    const auto* measure = layer_of<ShapeOf>(&node, 1);
    if (measure == nullptr || measure->result != ShapeOf::Result::sizes || !graph_.has_ranks(node))
      return false;
    const Transposed& form = *layouts_.form_of(node.inputs[0]);
    const Ints axes(form.order.begin() + measure->start, form.order.begin() + measure->end);
    node.inputs = {
        graph_.add_layer_near(node, ShapeOf{}, {form.source}, graph_[node.outputs[0]].dtype),
        graph_.add_constant(Tensor::of_ints(DType::int64, {std::ssize(axes)}, axes))};
    node.layer = Gather{};
    sweep_.note_change();
    return true;
  }

  bool pass(Node& node) {
    const std::optional<Ints> order = best_order(node);
    if (!order) return false;
    if (node.layer.traits().is_pointwise && has_operands(node, 1) && graph_[node.inputs[0]].quant &&
        is_float(graph_[node.outputs[0]].dtype)) {
      offer_source(node, *order);
      return true;
    }
    std::optional<Layer> layer = node.layer;
    if (!node.layer.traits().is_pointwise) {
      if (!graph_.has_ranks(node)) return false;
      layer = layer_for_source(node.layer, *order);
    }
    if (!layer || (grows(node) && !feeds_transpose(node))) return false;
    const Ints back = inverse_permutation(*order);
    for (ValueId& id : std::span(node.inputs).first(data_inputs(node).size())) {
      if (!is_scalar(id, order->size())) id = layouts_.transposed(id, back, node);
    }
    node.layer = *layer;
    write_sources(node, *order);
    sweep_.note_change();
    return true;
  }

  static std::span<const ValueId> data_inputs(const Node& node) {
    return std::span(node.inputs)
        .first(node.layer.traits().has_attribute_inputs ? 1 : node.inputs.size());
  }

  // Codes are cheaper to transpose than floats, so the node stays, beside a twin for later layers.
  void offer_source(const Node& node, const Ints& order) {
    const ValueId twin = layouts_.add_source(node.outputs[0], order);
    add_node_near(graph_, node, node.layer, {layouts_.form_of(node.inputs[0])->source}, twin);
    layouts_.remember(node.outputs[0], {twin, order});
    offered_for_.set(node.outputs[0], node.inputs[0]);
  }

  // A reduction that keeps its axes can be passed, and then so can the reshape that drops them.
  void split_off_squeeze(Node& node) {
    std::optional<Layer> keeping = keeping_axes<Reduce>(node.layer);
    if (!keeping) keeping = keeping_axes<ArgExtreme>(node.layer);
    if (!keeping || !graph_.has_ranks(node)) return;
    const auto* reduce = node.layer.as<Reduce>();
    const Ints axes = reduce != nullptr ? reduce->axes : Ints{node.layer.as<ArgExtreme>()->axis};
    if (axes.empty()) return;
    const Value& output = graph_[node.outputs[0]];
    node.inputs = {graph_.add_layer_near(node, *keeping, node.inputs, output.dtype, output.quant)};
    node.layer = output.has_shape ? Reshape{.dims = output.shape.dims()}
                                  : Reshape{Reshape::Mode::squeeze, axes};
    Node& reduction = graph_.nodes.back();
    give_shape(graph_, node.inputs[0], unsqueezed(output.shape, axes).dims(), output);
    pass(reduction);
    sweep_.note_change();
  }

  void write_sources(Node& node, const Ints& order) {
    for (ValueId& id : node.outputs) {
      const ValueId source = layouts_.add_source(id, order);
      layouts_.restore(std::exchange(id, source), {source, order}, node);
    }
  }

  // Whether a transpose of the node's output would move more than those of its inputs do.
  bool grows(const Node& node) const {
    std::int64_t moved = 0;
    for (const ValueId id : node.inputs) {
      if (layouts_.form_of(id) == nullptr) continue;
      const ValueId* codes = offered_for_.find(id);
      moved += usual_bytes(graph_[codes != nullptr ? *codes : id]);
    }
    return graph_.has_ranks(node) && usual_bytes(graph_[node.outputs[0]]) > moved;
  }

  // Whether the operand can stay as it is, since it looks the same in every order of so many axes.
  bool is_scalar(ValueId id, std::size_t rank) const {
    if (id == no_value) return true;
    const Value& value = graph_[id];
    return value.has_rank() && value.count() == 1 && value.shape.dims().size() <= rank &&
           layouts_.form_of(id) == nullptr;
  }

  // The order of some input's form, if working on that source moves fewer bytes than not.
  std::optional<Ints> best_order(const Node& node) const {
    std::set<Ints> orders;
    std::size_t rank = 0;
    bool all_have_forms = true;
    for (const ValueId id : data_inputs(node)) {
      if (id == no_value) continue;
      const Transposed* form = layouts_.form_of(id);
      const Value& value = graph_[id];
      if (form != nullptr) orders.insert(form->order);
      rank = std::max(rank, form != nullptr ? form->order.size() : value.shape.dims().size());
      const bool is_free = value.constant || (value.has_rank() && value.count() == 1);
      all_have_forms = all_have_forms && (form != nullptr || is_free);
    }
    if (all_have_forms && orders.size() == 1 && orders.begin()->size() == rank) {
      return *orders.begin();
    }
    if (!graph_.has_ranks(node)) return std::nullopt;
    std::optional<Ints> best;
    std::int64_t least = cost(node, unchanged_order(rank));
    constexpr int most_tried = 8;
    int tried = 0;
    for (const Ints& order : orders) {
      if (order.size() != rank || ++tried > most_tried) continue;
      if (const std::int64_t bytes = cost(node, inverse_permutation(order)); bytes < least) {
        best = order;
        least = bytes;
      }
    }
    return best;
  }

  std::int64_t cost(const Node& node, const Ints& order) const {
    std::int64_t bytes = 0;
    for (const ValueId id : data_inputs(node))
      bytes += id == no_value ? 0 : layouts_.cost(id, order);
    return bytes;
  }

  Graph& graph_;
  Sweep sweep_;
  Layouts layouts_;
  ValueFacts<ValueId> offered_for_;    // the codes that are transposed in place of these floats
  std::vector<bool> feeds_transpose_;  // by value: whether one lies anywhere below it
};

}  // namespace

bool sink_transposes(Graph& graph) {
  return contains<Transpose>(graph) && TransposeSinker(graph).run();
}

}  // namespace kvant::core
