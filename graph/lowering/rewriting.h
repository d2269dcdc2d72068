#pragma once

#include <algorithm>
#include <deque>
#include <functional>

#include "graph/use_def.h"
#include "layers/math/binary.h"
#include "layers/math/unary.h"
#include "layers/nn/gemm.h"

// What the lowering passes share.
namespace kvant::core {

// One walk over the nodes in running order. Nodes that it adds are not visited.
class Sweep {
 public:
  explicit Sweep(Graph& graph) : graph_(graph) {}

  // Returns whether the graph changed.
  bool run(const std::function<void(Node&)>& visit);
  void note_change() { changed_ = true; }
  // Drops a node with one output, whose readers then read `value`.
  void replace(Node& node, ValueId value);

 private:
  Graph& graph_;
  UseReplacer replacements_;
  bool changed_ = false;
};

// Something that a pass has learnt about values, new ones included.
template <class Fact>
class ValueFacts {
 public:
  const Fact* find(ValueId id) const {
    return id >= 0 && id < std::ssize(facts_) && facts_[id] ? &*facts_[id] : nullptr;
  }
  void set(ValueId id, Fact fact) {
    if (id >= std::ssize(facts_)) facts_.resize(id + 1);
    facts_[id] = std::move(fact);
  }

 private:
  std::deque<std::optional<Fact>> facts_;
};

template <class Test>
bool any_node(const Graph& graph, const Test& test) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), test);
}
template <class... Layers>
bool contains(const Graph& graph) {
  return any_node(graph, [](const Node& node) { return (node.layer.as<Layers>() || ...); });
}

// Whether it has one output and exactly so many inputs, none left out.
bool has_operands(const Node& node, std::size_t inputs);
// Null unless `node` is such a layer with `inputs` inputs.
template <class T>
const T* layer_of(const Node* node, std::size_t inputs) {
  return node != nullptr && has_operands(*node, inputs) ? node->layer.as<T>() : nullptr;
}
// Whether it is this operation, with no clamp.
bool is_binary(const Node* node, BinaryOp op);
bool is_unary(const Node* node, UnaryOp op);
bool is_float32(const Graph& graph, ValueId id);
bool dequantizes(const Graph& graph, const Node& node);

// The real value of a constant with one element, if broadcasting it against `other` adds no axes.
std::optional<float> scalar_beside(const Graph& graph, ValueId id, ValueId other);

// Null unless it is a convolution of either kind or a matmul, with both operands.
const GemmOptions* gemm_options(const Node& node);
void set_gemm_options(Node& node, const GemmOptions& options);
// The axis of a product's right operand that its columns lie along, if that is known.
std::optional<int> column_axis(const Graph& graph, const Node& node);
// Whether a product's right operand is codes that can be summed as integers.
bool has_integer_right(const Graph& graph, const Node& node, ValueId right);

// How many leading inputs a node only picks elements from, so that it can work on faithful codes as
// well as on their reals. 0 for a node that computes.
std::size_t carried_inputs(const Node& node);
// Makes a carrying node read `codes` and write codes like them. Its old outputs are then made by
// `restore` from the new ones; returns the nodes that do so.
std::vector<Node*> carry_codes(Graph& graph, Node& node, const ValueIds& codes,
                               const Layer& restore);
// The codes behind all carried inputs, if they share one faithful encoding; otherwise none.
ValueIds common_codes(const Graph& graph, const Node& node,
                      const ValueFacts<ValueId>& codes_behind);

Node& add_node_near(Graph& graph, const Node& near, Layer layer, ValueIds inputs, ValueId output);
// A shape that is partial if that of `like` is.
void give_shape(Graph& graph, ValueId id, const Ints& dims, const Value& like);
// For weighing costs where sizes may be unknown.
std::int64_t usual_bytes(const Value& value);
// Makes `node` write what its only reader wrote, and drops the reader.
void take_over(Node& node, Node& reader);

// The order of a transpose, if it is known and valid.
const Ints* transpose_order(const Node* node);
// Whether transposing so leaves every element in its place.
bool moves_no_data(const Shape& shape, const Ints& order);

}  // namespace kvant::core
