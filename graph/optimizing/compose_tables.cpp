#include "graph/optimizing/compose_tables.h"

#include <numeric>

#include "graph/use_def.h"
#include "layers/math/unary.h"
#include "layers/quant/convert.h"

namespace kvant::core {
namespace {

// A value as a function of the bytes of `root`.
struct Tabulation {
  ValueId root = no_value;
  Tensor table;
};

class TableComposer {
 public:
  explicit TableComposer(Graph& graph) : graph_(graph), every_byte_(Bytes::allocate(256)) {
    std::iota(every_byte_.as<std::uint8_t>(), every_byte_.as<std::uint8_t>() + 256, 0);
  }

  // Returns whether it rewrote the node.
  bool visit(Node& node) {
    const auto found = tabulate(node);
    if (!found) return false;
    const ValueId output = node.outputs[0];
    tables_[output] = *found;
    const DType dtype = graph_[output].dtype;
    // Computing one multiplication is faster than looking it up.
    if (node.layer.as<Convert>() != nullptr && node.inputs[0] == found->root &&
        dtype == DType::float32)
      return false;
    node.backend = {};
    if (dtype == graph_[found->root].dtype && found->table == Tensor(dtype, {256}, every_byte_)) {
      node.layer = Reinterpret{};
      node.inputs = {found->root};
    } else {
      node.layer = Lookup{};
      node.inputs = {found->root, graph_.add_constant(found->table)};
    }
    return true;
  }

 private:
  std::optional<Tabulation> table_of(ValueId id) const {
    if (const auto known = tables_.find(id); known != tables_.end()) return known->second;
    if (!is_8_bit(graph_[id].dtype) || !graph_[id].quant.has_one_scale()) return std::nullopt;
    return Tabulation{id, Tensor(graph_[id].dtype, {256}, every_byte_)};
  }

  std::optional<Tabulation> tabulate(const Node& node) const {
    if ((node.layer.role() != Role::elementwise && node.layer.as<Cast>() == nullptr) ||
        node.outputs.size() != 1)
      return std::nullopt;
    const Value& output = graph_[node.outputs[0]];
    if (!output.quant.has_one_scale() || is_4_bit(output.dtype)) return std::nullopt;
    Operands operands{.outputs = {{{output.dtype, {256}, output.quant}}}};
    ValueId root = no_value;
    for (const ValueId id : node.inputs) {
      if (id == no_value || !graph_[id].quant.has_one_scale()) return std::nullopt;
      const Value& input = graph_[id];
      if (input.constant && input.count() == 1) {
        operands.inputs.emplace_back(
            Operand{{input.dtype, {}, input.quant}, input.constant->reshaped({})});
        continue;
      }
      const auto source = input.constant ? std::nullopt : table_of(id);
      if (!source || input.shape != output.shape || (root != no_value && root != source->root))
        return std::nullopt;
      root = source->root;
      operands.inputs.emplace_back(Operand{{input.dtype, {256}, input.quant}, source->table});
    }
    if (root == no_value) return std::nullopt;
    return Tabulation{root, evaluate(node.layer, operands)[0]};
  }

  Graph& graph_;
  Bytes every_byte_;
  std::map<ValueId, Tabulation> tables_;
};

}  // namespace

void compose_tables(Graph& graph, bool (*may_rewrite)(const Node&)) {
  TableComposer composer(graph);
  bool changed = false;
  for (Node& node : graph.nodes) {
    if (may_rewrite(node) && composer.visit(node)) changed = true;
  }
  if (changed) eliminate_dead_code(graph);
}

}  // namespace kvant::core
