#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "layers/quant/convert.h"
#include "layers/shape/concat.h"
#include "layers/shape/gather.h"
#include "layers/shape/pad.h"
#include "layers/shape/slice.h"

namespace kvant::core {
namespace {

bool pads_with_a_code(const Node& node, const TensorType& codes) {
  const auto* pad = node.layer.as<Pad>();
  if (pad == nullptr) return true;
  const bool is_known = node.inputs.size() < 3 || node.inputs[2] == no_value;
  return is_known && codes.dequantizer()(codes.quantizer()(pad->value)) == pad->value;
}

class DequantizationSinker {
 public:
  explicit DequantizationSinker(Graph& graph) : graph_(graph), sweep_(graph) {}

  bool run() {
    return sweep_.run([&](Node& node) {
      if (gemm_options(node) != nullptr) {
        feed_gemm(node);
      } else if (!carry(node)) {
        for (std::size_t i = 0; i < node.inputs.size(); ++i) feed(node, i);
      }
      if (layer_of<Convert>(&node, 1) != nullptr &&
          graph_[node.inputs[0]].same_encoding(graph_[node.outputs[0]])) {
        return sweep_.replace(node, node.inputs[0]);
      }
      learn(node);
    });
  }

 private:
  void learn(Node& node) {
    if (dequantizes(graph_, node)) {
      codes_behind_.set(node.outputs[0], node.inputs[0]);
      makers_.set(node.outputs[0], &node);
    } else if (layer_of<Unary>(&node, 1) != nullptr && graph_[node.inputs[0]].is_byte_codes() &&
               is_float32(graph_, node.outputs[0])) {
      makers_.set(node.outputs[0], &node);
    }
  }

  ValueId codes_or_itself(ValueId id) const {
    const ValueId* codes = codes_behind_.find(id);
    return codes != nullptr ? *codes : id;
  }

  void read_codes(Node& node, std::size_t index) {
    if (const ValueId* codes = codes_behind_.find(node.inputs[index])) {
      node.inputs[index] = *codes;
      sweep_.note_change();
    }
  }

  // A product that cannot be summed in integers reads floats, but its weights stay codes.
  void feed_gemm(Node& node) {
    const Value& left = graph_[codes_or_itself(node.inputs[0])];
    const bool is_static = gemm_options(node)->dynamic == GemmOptions::Dynamic::off;
    const bool is_exact = is_static && left.quant && bits_of(left.dtype) <= 16 &&
                          (left.quant.is_per_tensor() || left.constant) &&
                          has_integer_right(graph_, node, codes_or_itself(node.inputs[1]));
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == no_value) continue;
      if ((is_exact && i < 2) || graph_[codes_or_itself(node.inputs[i])].constant) {
        read_codes(node, i);
      }
    }
  }

  bool carry(Node& node) {
    if (const ValueIds codes = common_codes(graph_, node, codes_behind_);
        !codes.empty() && pads_with_a_code(node, graph_[codes[0]])) {
      return carry(node, codes, Convert{});
    }
    // A function of 8-bit codes is applied to each piece instead, next to whatever quantizes it.
    const bool cuts = node.layer.as<Slice>() != nullptr || node.layer.as<Split>() != nullptr;
    Node* const* maker = cuts && carried_inputs(node) == 1 ? makers_.find(node.inputs[0]) : nullptr;
    if (maker == nullptr || (*maker)->layer.as<Unary>() == nullptr) return false;
    return carry(node, (*maker)->inputs, (*maker)->layer);
  }

  bool carry(Node& node, const ValueIds& codes, const Layer& restore) {
    for (Node* restoring : carry_codes(graph_, node, codes, restore)) learn(*restoring);
    for (std::size_t i = codes.size(); i < node.inputs.size(); ++i) feed(node, i);
    sweep_.note_change();
    return true;
  }

  void feed(Node& node, std::size_t index) {
    const ValueId* found = codes_behind_.find(node.inputs[index]);
    if (found == nullptr) return;
    const Value& codes = graph_[*found];
    const Role role = node.layer.role();
    if (!codes.constant) {
      const bool takes_reals = role == Role::computes || role == Role::elementwise;
      if (role == Role::measures || (takes_reals && codes.has_faithful_codes())) {
        read_codes(node, index);
      }
    } else if (has_operands(node, 2) && node.layer.as<Binary>() != nullptr) {
      const Value& other = graph_[codes_or_itself(node.inputs[1 - index])];
      if (codes.has_faithful_codes() && other.has_faithful_codes()) read_codes(node, index);
    } else if (index == 0 && node.layer.traits().looks_up) {
      read_codes(node, index);
    } else if (!node.bodies.empty()) {
      return;  // it takes the codes into its bodies
    } else if (role == Role::opaque || (index > 0 && role != Role::copies_all)) {
      fold(node.inputs[index], *found);
    }
  }

  // Such an operand may be an attribute, which must be a constant by the time that it is resolved.
  void fold(ValueId floats, ValueId codes) {
    if (graph_[floats].constant) return;
    graph_[floats].constant = dequantize(graph_.constant(codes));
    graph_.set_shape(floats, graph_[codes].shape);
    (*makers_.find(floats))->outputs.clear();
    sweep_.note_change();
  }

  Graph& graph_;
  Sweep sweep_;
  ValueFacts<ValueId> codes_behind_;
  ValueFacts<Node*> makers_;  // of floats that are a function of codes
};

}  // namespace

bool sink_dequantization(Graph& graph) { return DequantizationSinker(graph).run(); }

}  // namespace kvant::core
