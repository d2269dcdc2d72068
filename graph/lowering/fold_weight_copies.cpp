#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "layers/quant/convert.h"
#include "layers/shape/reshape.h"

namespace kvant::core {
namespace {

// Also where the quantized axis is merged with others, or becomes blocks of the last one.
std::optional<QuantParams> parameters_after_reshape(const QuantParams& params, const Shape& from,
                                                    const Shape& to) {
  if (params.has_one_scale()) return params;
  if (from.count() == 0 || to.rank() == 0) return std::nullopt;
  const std::int64_t outer = from.count(0, params.axis());
  const std::int64_t inner = from.count(params.axis() + 1, from.rank());
  for (int axis = 0; axis < to.rank(); ++axis) {
    const std::int64_t new_inner = to.count(axis + 1, to.rank());
    if (to.count(0, axis) == outer && new_inner == inner) return params.reshaped(from, to);
    if (params.block_size() > 0 || outer % to.count(0, axis) != 0 || inner % new_inner != 0)
      continue;
    QuantParams::Scales scales;
    QuantParams::ZeroPoints zeros;
    for (std::int64_t i = 0; i < to[axis]; ++i) {
      const std::int64_t place = i / (inner / new_inner) % from[params.axis()];
      scales.push_back(params.scale(place));
      zeros.push_back(params.zero_point(place));
    }
    return QuantParams::per_axis(axis, std::move(scales), std::move(zeros));
  }
  if (params.block_size() > 0 || outer != 1 || to[-1] % inner != 0) return std::nullopt;
  return QuantParams::per_block(to.rank() - 1, inner, params.scales(), params.zero_points());
}

class WeightMover {
 public:
  explicit WeightMover(Graph& graph) : graph_(graph), sweep_(graph) {}

  bool run() {
    return sweep_.run([&](Node& node) {
      if (!has_operands(node, 1)) return;
      if (!dequantizes(graph_, node)) move(node);
      if (dequantizes(graph_, node) && graph_[node.inputs[0]].constant) {
        codes_behind_.set(node.outputs[0], node.inputs[0]);
      }
    });
  }

 private:
  void move(Node& node) {
    const ValueId* codes = codes_behind_.find(node.inputs[0]);
    const ValueId source = codes != nullptr ? *codes : node.inputs[0];
    if (!graph_[source].constant ||
        !graph_[node.inputs[0]].same_encoding(graph_[node.outputs[0]])) {
      return;
    }
    const ValueId moved = node.layer.as<Reshape>() != nullptr
                              ? reshaped(source, graph_[node.outputs[0]])
                              : transposed(source, transpose_order(&node));
    if (moved == no_value) return;
    if (codes == nullptr) return sweep_.replace(node, moved);
    node.layer = Convert{};
    node.inputs = {moved};
    sweep_.note_change();
  }

  ValueId reshaped(ValueId source, const Value& output) {
    if (!output.has_shape) return no_value;
    const Value& value = graph_[source];
    const auto params = parameters_after_reshape(value.quant, value.shape, output.shape);
    if (!params) return no_value;
    return graph_.add_constant({graph_.constant(source).codes().reshaped(output.shape), *params},
                               value.name);
  }

  ValueId transposed(ValueId source, const Ints* order) {
    const Value& value = graph_[source];
    if (order == nullptr || std::ssize(*order) != value.shape.rank()) return no_value;
    const Tensor codes = graph_.constant(source).codes();
    // Layers that share weights share the copy, even under parameters of their own.
    const auto [entry, is_new] = copies_.try_emplace(
        {codes.bytes().address(), value.dtype, value.shape.dims(), *order}, codes);
    if (is_new) {
      entry->second = moves_no_data(value.shape, *order)
                          ? codes.reshaped(permuted(value.shape.dims(), *order))
                          : codes.lazily_transposed(*order);
    }
    return graph_.add_constant({entry->second, value.quant.transposed(value.shape, *order)},
                               value.name);
  }

  Graph& graph_;
  Sweep sweep_;
  ValueFacts<ValueId> codes_behind_;
  std::map<std::tuple<const void*, DType, Ints, Ints>, Tensor> copies_;
};

}  // namespace

bool fold_weight_copies(Graph& graph) { return WeightMover(graph).run(); }

}  // namespace kvant::core
