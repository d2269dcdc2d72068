#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "layers/nn/rotary_embedding.h"
#include "layers/shape/concat.h"
#include "layers/shape/slice.h"

namespace kvant::core {
namespace {

// The pattern: x * cosines + concat(-second half of x, first half of x) * sines.
class RotaryMatcher {
 public:
  explicit RotaryMatcher(Graph& graph) : graph_(graph), use_def_(graph) {}

  bool recognize(Node& node) const {
    if (!is_binary(&node, BinaryOp::add) || !is_on_floats(node)) return false;
    // Either term may come first, and either factor of each.
    for (int order = 0; order < 8; ++order) {
      const Node* straight = float_maker(node.inputs[order & 1]);
      const Node* crossed = float_maker(node.inputs[1 - (order & 1)]);
      if (!is_binary(straight, BinaryOp::multiply) || !is_binary(crossed, BinaryOp::multiply))
        return false;
      const ValueId x = straight->inputs[order >> 1 & 1];
      const ValueId cosines = straight->inputs[1 - (order >> 1 & 1)];
      const ValueId sines = crossed->inputs[1 - (order >> 2)];
      const Shape& shape = graph_[x].shape;
      const Shape& table = graph_[cosines].shape;
      if (!fits(shape, graph_[node.outputs[0]].shape) || !fits(table, graph_[sines].shape) ||
          table.rank() == 0 || !is_known(table[-1]) || table[-1] != shape[-1] ||
          shape.count() == 0 || !swaps_halves(crossed->inputs[order >> 2], x)) {
        continue;
      }
      node.layer = RotaryEmbedding{.has_angle_per_element = true};
      node.inputs = {x, cosines, sines};
      return true;
    }
    return false;
  }

 private:
  // Unknown sizes are taken to agree. The layer fails for a table that is longer than its input.
  static bool fits(const Shape& a, const Shape& b) {
    return std::ranges::equal(a.dims(), b.dims(), [](std::int64_t x, std::int64_t y) {
      return x == y || (!is_known(x) && !is_known(y));
    });
  }

  bool is_on_floats(const Node& node) const {
    const auto is_floats = [&](ValueId id) { return id != no_value && is_float32(graph_, id); };
    return graph_.has_ranks(node) && std::ranges::all_of(node.inputs, is_floats) &&
           std::ranges::all_of(node.outputs, is_floats);
  }

  const Node* float_maker(ValueId id) const {
    const Node* maker = use_def_.producer(id);
    return maker != nullptr && is_on_floats(*maker) ? maker : nullptr;
  }

  // Whether `id` is the first or the second half of `x`, along its last axis.
  bool is_half(ValueId id, ValueId x, int which) const {
    const Node* cut = float_maker(id);
    const Shape& whole = graph_[x].shape;
    const std::int64_t half = whole[-1] / 2;
    if (cut == nullptr || cut->inputs != ValueIds{x} || whole[-1] % 2 != 0 ||
        graph_[id].shape != whole.with(whole.rank() - 1, half)) {
      return false;
    }
    if (cut->layer.as<Split>() != nullptr)
      return cut->outputs.size() == 2 && cut->outputs[which] == id;
    const auto* slice = cut->layer.as<Slice>();
    return slice != nullptr && slice->ends_are == Slice::Ends::sizes && slice->axes.empty() &&
           slice->dropped_axes.empty() && slice->new_axes.empty() &&
           std::ranges::count(slice->steps, 1) == whole.rank() &&
           slice->starts.back() == which * half;
  }

  bool swaps_halves(ValueId id, ValueId x) const {
    const Node* join = float_maker(id);
    if (layer_of<Concat>(join, 2) == nullptr || graph_[id].shape != graph_[x].shape) return false;
    const Node* negation = float_maker(join->inputs[0]);
    return is_unary(negation, UnaryOp::negate) && is_half(negation->inputs[0], x, 1) &&
           is_half(join->inputs[1], x, 0);
  }

  Graph& graph_;
  UseDef use_def_;
};

}  // namespace

bool recognize_rotary_embedding(Graph& graph) {
  if (!any_node(graph, [](const Node& node) { return is_unary(&node, UnaryOp::negate); }))
    return false;
  const RotaryMatcher matcher(graph);
  Sweep sweep(graph);
  return sweep.run([&](Node& node) {
    if (matcher.recognize(node)) sweep.note_change();
  });
}

}  // namespace kvant::core
