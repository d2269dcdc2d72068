#include <numeric>

#include "backends/cpu/passes/passes.h"

namespace kvant::core::cpu {
namespace {

// Sets of values that must change together, or not at all.
class SignClasses {
 public:
  explicit SignClasses(std::size_t values) : parent_(values), pinned_(values) {
    std::iota(parent_.begin(), parent_.end(), 0);
  }

  void pin(ValueId id) { pinned_[root(id)] = true; }
  bool is_pinned(ValueId id) { return pinned_[root(id)]; }
  void join(ValueId a, ValueId b) {
    if (is_pinned(a)) pin(b);
    parent_[root(a)] = root(b);
  }

 private:
  ValueId root(ValueId id) {
    while (parent_[id] != id) id = parent_[id] = parent_[parent_[id]];
    return id;
  }

  ValueIds parent_;
  std::vector<bool> pinned_;
};

// Layers on real numbers see only a code less its zero point. Layers that copy codes need the same
// encoding on both sides, and so do the fast kernels of those that pick one code of several.
void constrain(const Graph& graph, const Node& node, SignClasses& classes) {
  const Role role = is_on_host(node) ? node.layer.role() : Role::opaque;
  const bool on_reals = role == Role::computes || role == Role::elementwise;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const ValueId input = node.inputs[i];
    if (input == no_value) continue;
    const bool copied = on_reals
                            ? node.inputs.size() == 1 && role == Role::computes &&
                                  graph[input].same_encoding(graph[node.outputs[0]])
                            : role == Role::copies_all ||
                                  (i == 0 && (role == Role::copies_first || role == Role::view));
    if (copied) classes.join(input, node.outputs[0]);
    if (!copied && !on_reals) classes.pin(input);
  }
  for (const ValueId output : node.outputs) {
    if (role == Role::opaque) classes.pin(output);
    if (!on_reals) classes.join(output, node.outputs[0]);
  }
}

}  // namespace

void unify_signs(Graph& graph, DType preferred) {
  SignClasses classes(graph.values.size());
  for (const Port& port : graph.inputs) classes.pin(port.value);
  for (const State& state : graph.states) classes.pin(state.current);
  Graph::for_each_result(graph, [&](ValueId id) { classes.pin(id); });
  for (const Node& node : graph.nodes) constrain(graph, node, classes);
  const auto count = static_cast<ValueId>(graph.values.size());
  for (ValueId id = 0; id < count; ++id) {
    const Value& value = graph[id];
    if (value.constant || value.dtype == preferred || !value.is_byte_codes() ||
        !value.has_faithful_codes())
      classes.pin(id);
  }
  for (ValueId id = 0; id < count; ++id) {
    if (classes.is_pinned(id)) continue;
    Value& value = graph[id];
    value.dtype = preferred;
    value.quant = QuantParams::per_tensor(
        value.quant.scale(), value.quant.zero_point() + (preferred == DType::uint8 ? 128 : -128));
  }
}

}  // namespace kvant::core::cpu
