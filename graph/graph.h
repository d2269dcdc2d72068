#pragma once

#include <map>
#include <string>

#include "graph/stable_list.h"
#include "layers/core/layer.h"
#include "tensor/quantized_tensor.h"

namespace kvant::core {

using ValueId = std::int32_t;
using ValueIds = std::vector<ValueId>;
inline constexpr ValueId no_value = -1;
inline constexpr std::int64_t dynamic_size = -1;

// Its type and quantization are declared when it is made; its shape is found by `infer_shapes`.
struct Value : Operand {
  std::string name;
  bool has_shape = false;
  // Only while lowering: `shape` holds what is known of a shape that a resize or a run decides.
  bool has_partial_shape = false;

  bool has_rank() const { return has_shape || has_partial_shape; }
};

struct Graph;

struct Node {
  Layer layer;
  ValueIds inputs;  // `no_value` for one that is left out
  ValueIds outputs;
  std::string name;
  // Who runs it; empty until the graph is partitioned.
  std::string_view backend;
  // Of a `Loop` or an `If`. They have no state, and their inputs get their shapes from this node's.
  std::vector<std::shared_ptr<const Graph>> bodies;
  Ints fitted_to;  // what was known of those shapes when that was last done
};

// An input or output of the model.
struct Port {
  std::string name;
  ValueId value = no_value;
  // As the file declares it, with `dynamic_size` where an input decides.
  Ints dims;
  // Sizes to use for dynamic dimensions until the caller gives some; empty means ones.
  Ints usual_dims;
  std::vector<std::string> aliases;
  // By axis, as the file calls them; empty if it names none.
  std::vector<std::string> dim_names;
  // Neither of these is saved.
  std::int32_t file_index = -1;  // among a TFLite subgraph's tensors
  bool is_inner = false;         // an output only because the app asked for inner tensors

  bool is_dynamic() const;
};

// A value that is carried from one run to the next.
struct State {
  ValueId current = no_value;  // has no producer, like an input
  ValueId next = no_value;
  Tensor initial;
  // The states of a model's entries that have the same number are one. -1 if it has none.
  std::int32_t variable = -1;
};

// A pass may add values and nodes while it holds references to others.
struct Graph {
  StableList<Value> values;
  StableList<Node> nodes;  // after `eliminate_dead_code`, in an order in which they can run
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<State> states;
  std::map<std::string, std::string> metadata;
  std::map<std::string, std::string> properties;  // what else the file says of itself; not saved
  bool was_saved = false;  // then it keeps the algorithms that it has, and so its bits

  Value& operator[](ValueId id) { return values[id]; }
  const Value& operator[](ValueId id) const { return values[id]; }

  ValueId add_value(DType dtype, QuantParams quant = {}, std::string name = {});
  // A value with the encoding and name of `other`, and no shape yet.
  ValueId add_value_like(ValueId other);
  ValueId add_constant(const QuantizedTensor& tensor, std::string name = {});
  ValueId add_input(std::string name, DType dtype, Ints dims, QuantParams quant = {});
  void add_output(std::string name, ValueId value);
  // Returns the state's `current` value; the caller sets `next`, which starts as the same.
  ValueId add_state(const QuantizedTensor& initial, std::string name = {});
  Node& add_node(Layer layer, ValueIds inputs, ValueIds outputs, std::string name = {});
  // Adds a node with one new output, and returns that.
  ValueId add_layer(Layer layer, ValueIds inputs, DType dtype, QuantParams quant = {});
  // The same, under the name of `near`.
  ValueId add_layer_near(const Node& near, Layer layer, ValueIds inputs, DType dtype,
                         QuantParams quant = {});

  void set_shape(ValueId id, Shape shape);
  QuantizedTensor constant(ValueId id) const;
  // Of all its operands. Either way the node has been resolved.
  bool has_shapes(const Node& node) const;
  bool has_ranks(const Node& node) const;
  Operands operands(const Node& node) const;
  // Fails unless the state can be assigned such a value.
  void check_state(const State& state, const TensorType& next) const;

  // Calls `visit(ValueId&)` for each value that must exist after a run: outputs and next states.
  template <class Self, class Visit>
  static void for_each_result(Self& graph, const Visit& visit) {
    for (auto& port : graph.outputs) visit(port.value);
    for (auto& state : graph.states) visit(state.next);
  }
};

// "layer 'name' (kind)", for messages.
std::string to_text(const Node& node);

}  // namespace kvant::core
