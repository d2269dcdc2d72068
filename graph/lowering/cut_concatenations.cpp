#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "layers/shape/concat.h"
#include "layers/shape/reshape.h"
#include "layers/shape/slice.h"

namespace kvant::core {
namespace {

struct AxisCut {
  int axis = 0;
  std::int64_t start = 0;
  std::int64_t size = 0;
};

// One for each output, if the node only cuts along one axis.
std::vector<AxisCut> cuts_made_by(const Graph& graph, const Node& node) {
  std::vector<AxisCut> cuts;
  if (node.inputs.size() != 1 || !graph.has_ranks(node)) return cuts;
  if (const auto* split = node.layer.as<Split>()) {
    if (!is_known(graph[node.inputs[0]].shape[split->axis])) return cuts;
    for (const std::int64_t size : split->sizes) {
      const std::int64_t start = cuts.empty() ? 0 : cuts.back().start + cuts.back().size;
      cuts.push_back({static_cast<int>(split->axis), start, size});
    }
    return cuts;
  }
  const auto* slice = node.layer.as<Slice>();
  if (slice == nullptr || slice->ends_are != Slice::Ends::sizes || !slice->axes.empty() ||
      !slice->dropped_axes.empty() || !slice->new_axes.empty())
    return cuts;
  const Shape& shape = graph[node.inputs[0]].shape;
  if (std::ssize(slice->steps) != shape.rank()) return cuts;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!is_known(shape[axis]) && graph[node.outputs[0]].shape[axis] != shape[axis]) return {};
    if (slice->steps[axis] != 1) return {};
    if (slice->ends[axis] == shape[axis] || !is_known(shape[axis])) continue;
    cuts.push_back({axis, slice->starts[axis], slice->ends[axis]});
  }
  return cuts.size() == 1 ? cuts : std::vector<AxisCut>();
}

// Finds a cut's elements as whole inputs of concatenations, through reshapes and through
// concatenations along other axes. With no node to build near, it only says whether they exist.
class SeamFinder {
 public:
  explicit SeamFinder(Graph& graph) : graph_(graph), use_def_(graph) {}

  // Otherwise the joined value would be needed as well, or rebuilt many times.
  bool is_only_cut(ValueId id) const {
    constexpr std::size_t most_pieces = 8;
    const auto readers = use_def_.readers(id);
    if (use_def_.is_result(id) || readers.size() > most_pieces) return false;
    return std::all_of(readers.begin(), readers.end(), [&](const Node* reader) {
      const std::vector<AxisCut> cuts = cuts_made_by(graph_, *reader);
      return !cuts.empty() && cuts.size() <= most_pieces &&
             std::all_of(cuts.begin(), cuts.end(),
                         [&](const AxisCut& cut) { return piece(id, cut, nullptr) != no_value; });
    });
  }

  ValueId piece(ValueId id, const AxisCut& cut, const Node* near, int depth = 4) const {
    const Node* maker = use_def_.producer(id);
    if (maker == nullptr || depth == 0 || !graph_.has_ranks(*maker) || graph_[id].count() == 0)
      return no_value;
    const auto* concat = maker->layer.as<Concat>();
    if (concat != nullptr && concat->axis == cut.axis) return whole_input(*maker, cut);
    const std::optional<int> axis = concat != nullptr ? cut.axis : axis_before(*maker, cut.axis);
    if (!axis) return no_value;
    ValueIds pieces;
    for (const ValueId input : maker->inputs) {
      if (use_def_.only_reader(input) == nullptr) return no_value;
      pieces.push_back(piece(input, {*axis, cut.start, cut.size}, near, depth - 1));
      if (pieces.back() == no_value) return no_value;
    }
    const Value& value = graph_[id];
    std::optional<Layer> layer = maker->layer;
    if (concat == nullptr) {
      layer = reshape_between(graph_[maker->inputs[0]].shape.with(*axis, cut.size),
                              value.shape.with(cut.axis, cut.size));
    }
    if (!layer || near == nullptr) return layer ? id : no_value;
    return graph_.add_layer_near(*near, *layer, pieces, value.dtype, value.quant);
  }

 private:
  ValueId whole_input(const Node& concat, const AxisCut& cut) const {
    std::int64_t start = 0;
    for (const ValueId id : concat.inputs) {
      const std::int64_t size = graph_[id].shape[cut.axis];
      if (!is_known(size)) break;
      if (start == cut.start && size == cut.size && size > 0) return id;
      start += size;
    }
    return no_value;
  }

  // The input axis of a reshape that becomes `axis` unchanged.
  std::optional<int> axis_before(const Node& node, int axis) const {
    if (layer_of<Reshape>(&node, 1) == nullptr) return std::nullopt;
    const Shape& from = graph_[node.inputs[0]].shape;
    const Shape& to = graph_[node.outputs[0]].shape;
    for (int found = 0; found < from.rank(); ++found) {
      if (from[found] == to[axis] && is_surely_equal(from.count(0, found), to.count(0, axis)))
        return found;
    }
    return std::nullopt;
  }

  Graph& graph_;
  UseDef use_def_;
};

}  // namespace

bool cut_concatenations(Graph& graph) {
  if (!contains<Concat>(graph) || !contains<Slice, Split>(graph)) return false;
  const SeamFinder finder(graph);
  UseReplacer replacements;
  for (std::size_t i = 0, count = graph.nodes.size(); i < count; ++i) {
    const Node& node = graph.nodes[i];
    const std::vector<AxisCut> cuts = cuts_made_by(graph, node);
    if (cuts.empty() || !finder.is_only_cut(node.inputs[0])) continue;
    for (std::size_t k = 0; k < cuts.size(); ++k) {
      replacements.add(node.outputs[k], finder.piece(node.inputs[0], cuts[k], &node));
    }
  }
  replacements.apply(graph);
  return !replacements.empty();
}

}  // namespace kvant::core
