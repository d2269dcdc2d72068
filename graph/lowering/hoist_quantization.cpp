#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "layers/quant/convert.h"
#include "layers/shape/slice.h"

namespace kvant::core {
namespace {

bool quantizes_faithfully(const Graph& graph, const Node& node) {
  return layer_of<Convert>(&node, 1) != nullptr && is_float32(graph, node.inputs[0]) &&
         graph[node.outputs[0]].has_faithful_codes();
}

// Walks up the graph, so that all of a value's readers are final when its producer is visited.
class QuantizationHoister {
 public:
  explicit QuantizationHoister(Graph& graph)
      : graph_(graph), use_def_(graph), demands_(graph.values.size()) {}

  bool run() {
    Graph::for_each_result(graph_, [&](ValueId id) { demands_[id].needs_floats = true; });
    for (std::size_t i = graph_.nodes.size(); i-- > 0;) {
      Node& node = graph_.nodes[i];
      for (const ValueId id : node.outputs) merge_equal_quantizers(demands_[id]);
      if (!visit(node)) note_reads(node);
    }
    for (const Port& port : graph_.inputs) merge_equal_quantizers(demands_[port.value]);
    replacements_.apply(graph_);
    return changed_;
  }

 private:
  struct Demand {
    std::vector<Node*> quantizers;
    std::vector<Node*> measurers;
    bool needs_floats = false;
  };

  void note_reads(Node& node) {
    for (const ValueId id : node.inputs) {
      if (id == no_value) continue;
      if (quantizes_faithfully(graph_, node)) {
        demands_[id].quantizers.push_back(&node);
      } else if (node.layer.role() == Role::measures && has_operands(node, 1)) {
        demands_[id].measurers.push_back(&node);
      } else {
        demands_[id].needs_floats = true;
      }
    }
  }

  void merge_equal_quantizers(Demand& demand) {
    if (demand.quantizers.size() < 2) return;
    std::map<std::tuple<DType, float, std::int32_t>, Node*> kept;
    std::erase_if(demand.quantizers, [&](Node* node) {
      const Value& codes = graph_[node->outputs[0]];
      const auto [entry, is_new] =
          kept.try_emplace({codes.dtype, codes.quant.scale(), codes.quant.zero_point()}, node);
      if (is_new) return false;
      replacements_.add(node->outputs[0], entry->second->outputs[0]);
      node->outputs.clear();
      changed_ = true;
      return true;
    });
  }

  // Returns whether it has noted the node's reads itself.
  bool visit(Node& node) {
    const auto is_only_quantized = [&](ValueId id) {
      const Demand& demand = demands_[id];
      return !demand.needs_floats && demand.quantizers.size() == 1 &&
             codes_of(id).same_encoding(codes_of(node.outputs[0]));
    };
    if (std::all_of(node.outputs.begin(), node.outputs.end(), is_only_quantized)) {
      if (can_carry(node)) {
        carry(node);
        return true;
      }
      if (can_write_codes(node)) {
        write_codes(node);
        return false;
      }
    }
    repeat_for_each_quantizer(node);
    return false;
  }

  const Value& codes_of(ValueId floats) const {
    return graph_[demands_[floats].quantizers[0]->outputs[0]];
  }

  bool can_carry(const Node& node) const {
    const auto count = static_cast<std::ptrdiff_t>(carried_inputs(node));
    if (count == 0 || !std::all_of(node.inputs.begin(), node.inputs.begin() + count,
                                   [&](ValueId id) { return is_float32(graph_, id); })) {
      return false;
    }
    // Above a slice there is more to quantize, which pays only if a layer there takes it over.
    if (node.layer.as<Slice>() == nullptr) return true;
    const Node* above = use_def_.producer(node.inputs[0]);
    return above != nullptr && use_def_.only_reader(node.inputs[0]) != nullptr &&
           can_write_codes(*above);
  }

  bool can_write_codes(const Node& node) const {
    if (node.outputs.size() != 1) return false;
    if (gemm_options(node) != nullptr) {
      return graph_[node.inputs[0]].quant && has_integer_right(graph_, node, node.inputs[1]);
    }
    return node.layer.role() == Role::computes || node.layer.role() == Role::elementwise;
  }

  void write_codes(Node& node) {
    for (ValueId& output : node.outputs) {
      const Demand& demand = demands_[output];
      output = demand.quantizers[0]->outputs[0];
      demand.quantizers[0]->outputs.clear();
      for (Node* measurer : demand.measurers) measurer->inputs[0] = output;
    }
    changed_ = true;
  }

  void carry(Node& node) {
    write_codes(node);
    const Value& codes = graph_[node.outputs[0]];
    for (std::size_t i = 0, carried = carried_inputs(node); i < node.inputs.size(); ++i) {
      const ValueId floats = node.inputs[i];
      if (i < carried) {
        node.inputs[i] = graph_.add_layer_near(node, Convert{}, {floats}, codes.dtype, codes.quant);
        demands_[floats].quantizers.push_back(&graph_.nodes.back());
      } else if (floats != no_value) {
        demands_[floats].needs_floats = true;
      }
    }
  }

  // A function of 8-bit codes is only a table, so each quantizer gets one of its own.
  void repeat_for_each_quantizer(const Node& node) {
    const bool is_function = layer_of<Unary>(&node, 1) != nullptr || dequantizes(graph_, node);
    if (!is_function || !graph_[node.inputs[0]].is_byte_codes()) return;
    for (Node* quantizer : demands_[node.outputs[0]].quantizers) {
      quantizer->layer = node.layer;
      quantizer->inputs = node.inputs;
      changed_ = true;
    }
  }

  Graph& graph_;
  UseDef use_def_;
  std::vector<Demand> demands_;  // by value, for those that were there at the start
  UseReplacer replacements_;
  bool changed_ = false;
};

}  // namespace

bool hoist_quantization(Graph& graph) {
  return any_node(graph, [&](const Node& node) { return quantizes_faithfully(graph, node); }) &&
         QuantizationHoister(graph).run();
}

}  // namespace kvant::core
