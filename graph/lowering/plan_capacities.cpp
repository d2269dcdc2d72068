#include "graph/lowering/filled_parts.h"
#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "graph/shape_inference.h"
#include "graph/work.h"
#include "layers/control/filled.h"
#include "layers/quant/convert.h"
#include "layers/shape/gather.h"
#include "layers/shape/pad.h"
#include "layers/shape/shape_of.h"
#include "layers/shape/slice.h"

namespace kvant::core {
namespace {

// Makes an ordinary slice of each `Filled`, or only of those whose count is constant.
bool slice_to_counts(Graph& graph, bool only_constant) {
  Sweep sweep(graph);
  return sweep.run([&](Node& node) {
    const auto* filled = layer_of<Filled>(&node, 2);
    if (filled == nullptr || (only_constant && !graph[node.inputs[1]].constant)) return;
    node.layer = Slice{.starts = {0}, .axes = {filled->axis}};
    node.inputs = {node.inputs[0], no_value, node.inputs[1]};
    sweep.note_change();
  });
}

// Resolves all that follows a `Filled` at full capacity, and keeps track of what is really there.
class CapacityPlanner {
 public:
  explicit CapacityPlanner(Graph& graph) : graph_(graph), allowance_(graph) {}

  void run() {
    Sweep(graph_).run([&](Node& node) {
      if (!graph_.has_shapes(node)) within([&] { visit(node); }, node);
    });
    for (Port& port : graph_.outputs) {
      port.value = while_running(port.value);
      const FilledPart* part = parts_.find(port.value);
      if (part == nullptr) continue;
      if (part->axis != 0) {
        fail(Fault::unsupported, "the size of output ", quote(port.name), " along axis ",
             part->axis, " depends on the data; only that of its first axis may");
      }
      port.filled_rows = part->count;
    }
  }

 private:
  void visit(Node& node) {
    if (!node.guards.empty()) {
      fail(Fault::unsupported, "a size inside a branch depends on the data");
    }
    FilledUse use{.unresolved = node};
    bool is_constant = true;
    for (const ValueId id : node.inputs) {
      is_constant = is_constant && (id == no_value || graph_[id].constant);
      use.parts.push_back(parts_.find(id) ? std::optional(*parts_.find(id)) : std::nullopt);
      use.slopes.push_back(sizes_.find(id) ? std::optional(*sizes_.find(id)) : std::nullopt);
    }
    use.operands = infer_shapes(graph_, node);
    if (const auto* filled = node.layer.as<Filled>()) return start(node, *filled, use);
    if (const auto* measure = node.layer.as<ShapeOf>()) return measure_sizes(node, *measure, use);
    if (is_constant && allowance_.affords(node.layer, use.operands) && fold_sizes(node, use))
      return;

    bool is_partial = false;
    for (std::size_t i = 0; i < use.parts.size(); ++i) {
      if (use.slopes[i] && use.operands.has_input(i)) {
        node.inputs[i] = while_running(node.inputs[i]);
        use.slopes[i].reset();
      }
      is_partial = is_partial || use.parts[i] || use.slopes[i];
    }
    if (const auto part = is_partial ? follow_filled_part(graph_, node, use) : std::nullopt) {
      for (const ValueId id : node.outputs) parts_.set(id, *part);
    }
  }

  void start(Node& node, const Filled& filled, const FilledUse& use) {
    require(!use.parts[0] && !use.parts[1], "its input is only partly filled already");
    parts_.set(node.outputs[0], {static_cast<int>(filled.axis), node.inputs[1], true});
    node.layer = Convert{};
    node.inputs.pop_back();
  }

  void make_constant(Node& node, const Operands& operands) {
    const std::vector<Tensor> results = evaluate(node.layer, operands);
    for (std::size_t i = 0; i < results.size(); ++i) graph_[node.outputs[i]].constant = results[i];
    node.outputs.clear();
  }

  void measure_sizes(Node& node, const ShapeOf& measure, const FilledUse& use) {
    const std::optional<FilledPart>& part = use.parts[0];
    if (part && measure.result != ShapeOf::Result::rank && part->axis >= measure.start &&
        part->axis < measure.end) {
      const Shape& shape = use.operands.input(0).shape;
      const Operand& output = use.operands.output();
      Ints slopes(output.count(), 0);
      if (measure.result == ShapeOf::Result::sizes) {
        slopes[part->axis - measure.start] = 1;
      } else {
        slopes[0] = shape.with(part->axis, 1).count(measure.start, measure.end);
      }
      sizes_.set(node.outputs[0], {part->count, shape[part->axis],
                                   Tensor::of_ints(output.dtype, output.shape, slopes)});
    }
    make_constant(node, use.operands);
  }

  // Which inputs are summed or moved, if the node is linear in those that are sizes.
  static std::optional<std::vector<bool>> linear_inputs(const Node& node, const FilledUse& use) {
    std::vector<bool> linear(use.slopes.size(), false);
    const Layer& layer = node.layer;
    if (is_binary(&node, BinaryOp::add) || is_binary(&node, BinaryOp::subtract) ||
        layer.role() == Role::copies_all) {
      linear.flip();
    } else if (is_binary(&node, BinaryOp::multiply)) {
      linear[use.slopes[0] ? 0 : 1] = true;
    } else if ((carried_inputs(node) == 1 && layer.as<Pad>() == nullptr &&
                layer.role() != Role::computes) ||
               layer.as<Gather>() != nullptr || layer.as<Cast>() != nullptr) {
      linear[0] = true;
    }
    for (std::size_t i = 0; i < linear.size(); ++i) {
      if (use.slopes[i] && !linear[i]) return std::nullopt;
    }
    const DType dtype = use.operands.output().dtype;
    const bool stays_whole = dtype == DType::int32 || dtype == DType::int64;
    return stays_whole && !use.operands.output().quant ? std::optional(linear) : std::nullopt;
  }

  // The slopes of a linear layer's result are that layer applied to the slopes of its inputs.
  bool fold_sizes(Node& node, const FilledUse& use) {
    const auto first = std::find_if(use.slopes.begin(), use.slopes.end(),
                                    [](const auto& slopes) { return slopes.has_value(); });
    if (first != use.slopes.end()) {
      const SizeSlopes& shared = **first;
      const auto linear = linear_inputs(node, use);
      if (!linear) return false;
      Operands of_slopes = use.operands;
      for (std::size_t i = 0; i < of_slopes.inputs.size(); ++i) {
        if (!(*linear)[i]) continue;
        const auto& own = use.slopes[i];
        if (own && (own->count != shared.count || own->capacity != shared.capacity)) return false;
        Operand& operand = *of_slopes.inputs[i];
        operand.constant = own ? own->slopes : Tensor(operand.dtype, operand.shape);
      }
      const std::vector<Tensor> slopes = evaluate(node.layer, of_slopes);
      for (std::size_t i = 0; i < slopes.size(); ++i) {
        if (slopes[i] == Tensor(slopes[i].dtype(), slopes[i].shape())) continue;
        sizes_.set(node.outputs[i], {shared.count, shared.capacity, slopes[i]});
      }
    }
    make_constant(node, use.operands);
    return true;
  }

  // The value itself, or if it is a size, what computes it from the count.
  ValueId while_running(ValueId id) {
    const SizeSlopes* size = sizes_.find(id);
    if (size == nullptr) return id;
    const auto compute = [&](BinaryOp op, ValueId a, const Tensor& b) {
      return graph_.add_layer(Binary{op}, {a, graph_.add_constant(b)}, b.dtype());
    };
    const ValueId lack = compute(BinaryOp::subtract, size->count,
                                 Tensor::of_ints(DType::int64, {}, {size->capacity}));
    const ValueId result = compute(BinaryOp::add, compute(BinaryOp::multiply, lack, size->slopes),
                                   graph_.constant(id).codes());
    graph_.set_shape(result, graph_[id].shape);
    return result;
  }

  Graph& graph_;
  FoldingAllowance allowance_;
  ValueFacts<FilledPart> parts_;
  ValueFacts<SizeSlopes> sizes_;
};

}  // namespace

bool plan_capacities(Graph& graph) {
  if (!contains<Filled>(graph)) return false;
  if (slice_to_counts(graph, true)) return true;
  const auto has_shape = [&](const Port& port) { return graph[port.value].has_shape; };
  if (!std::all_of(graph.inputs.begin(), graph.inputs.end(), has_shape)) return false;
  // What can be planned at its capacity allocates nothing while running. The rest is deferred.
  Graph planned = graph;
  try {
    CapacityPlanner(planned).run();
  } catch (const Error&) {
    if (!defer_capacities(graph)) throw;
    return true;
  }
  graph = std::move(planned);
  return true;
}

bool defer_capacities(Graph& graph) { return slice_to_counts(graph, false); }

}  // namespace kvant::core
