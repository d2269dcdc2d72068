#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "layers/nn/pooling.h"

namespace kvant::core {
namespace {

Clamp followed_by(const Clamp& first, const Clamp& second) {
  return {second(first.lowest), second(first.highest)};
}

template <class T>
bool narrow_own_clamp(Node& node, const Clamp& clamp) {
  const T* layer = node.layer.as<T>();
  if (layer == nullptr) return false;
  T narrowed = *layer;
  narrowed.clamp = followed_by(layer->clamp, clamp);
  node.layer = narrowed;
  return true;
}

bool narrow_clamp(Node& node, const Clamp& clamp) {
  if (const GemmOptions* options = gemm_options(node)) {
    set_gemm_options(node, {followed_by(options->clamp, clamp), options->dynamic});
    return true;
  }
  return narrow_own_clamp<Binary>(node, clamp) || narrow_own_clamp<Pooling>(node, clamp);
}

}  // namespace

bool fuse_clamps(Graph& graph) {
  if (!any_node(graph, [](const Node& node) { return is_unary(&node, UnaryOp::clamp); })) {
    return false;
  }
  const UseDef use_def(graph);
  Sweep sweep(graph);
  return sweep.run([&](Node& node) {
    while (node.outputs.size() == 1) {
      Node* reader = use_def.only_reader(node.outputs[0]);
      if (!is_unary(reader, UnaryOp::clamp)) return;
      const UnaryFunction& limits = reader->layer.as<Unary>()->function;
      const Value& between = graph[node.outputs[0]];
      // Rounding to codes first makes no difference if the clamp then keeps their encoding.
      const bool commutes =
          is_float32(graph, node.outputs[0]) ||
          (between.has_faithful_codes() && between.same_encoding(graph[reader->outputs[0]]));
      if (!commutes || !(limits.alpha <= limits.beta)) return;
      if (!narrow_clamp(node, {limits.alpha, limits.beta})) return;
      take_over(node, *reader);
      sweep.note_change();
    }
  });
}

}  // namespace kvant::core
