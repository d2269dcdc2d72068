#include "graph/body_shapes.h"

#include <algorithm>

#include "base/limits.h"
#include "base/memory_budget.h"
#include "graph/subgraph.h"
#include "layers/control/if.h"
#include "layers/control/loop.h"
#include "layers/quant/convert.h"

namespace kvant::core {
namespace {

// Each guess at a loop's shapes prepares its body anew, and so all loops within.
constexpr int most_guesses = 3;
constexpr int deepest_guessed_nesting = 2;

// What is known of a shape. Symbols mean nothing in another graph, so it has none.
struct ShapeFacts {
  std::optional<Ints> dims;
  bool is_fixed = false;

  static ShapeFacts of(const Value& value) {
    if (!value.has_rank()) return {};
    Ints dims = value.shape.dims();
    for (std::int64_t& size : dims) size = std::max(size, unknown_size);
    return {dims, value.has_shape};
  }

  // What holds for both.
  ShapeFacts shared_with(const ShapeFacts& other) const {
    if (!dims || !other.dims || dims->size() != other.dims->size()) return {};
    ShapeFacts shared{dims, is_fixed && other.is_fixed && dims == other.dims};
    for (std::size_t axis = 0; axis < dims->size(); ++axis) {
      if ((*dims)[axis] != (*other.dims)[axis]) (*shared.dims)[axis] = unknown_size;
    }
    return shared;
  }

  void give_to(Graph& graph, ValueId id, const Inference& inference) const {
    Value& value = graph[id];
    value.has_shape = false;
    value.has_partial_shape = !is_fixed && dims && inference.is_partial;
    value.shape = value.has_partial_shape ? Shape::partial(*dims) : Shape{};
    if (is_fixed && dims) graph.set_shape(id, *dims);
  }

  bool operator==(const ShapeFacts&) const = default;
};

using FactsList = std::vector<ShapeFacts>;

ShapeFacts facts_of_output(const Graph& body, std::size_t index) {
  return ShapeFacts::of(body[body.outputs[index].value]);
}

// NOLINTBEGIN(misc-no-recursion): the readers bound the nesting.
int nesting_of(const Graph& graph) {
  int deepest = 0;
  for (const Node& node : graph.nodes) {
    for (const auto& body : node.bodies) {
      const int own = node.layer.as<Loop>() != nullptr ? 1 : 0;
      if (body) deepest = std::max(deepest, own + nesting_of(*body));
    }
  }
  return deepest;
}
// NOLINTEND(misc-no-recursion)

// Lack of memory says nothing about a body.
bool is_about_the_body(const Error& error) {
  return error.fault() != Fault::limit || !BudgetScope::current();
}

class BodyFitter {
 public:
  BodyFitter(Graph& graph, Node& node, const Inference& inference)
      : graph_(graph), node_(node), inference_(inference) {
    for (const ValueId id : node.inputs)
      inputs_.push_back(id == no_value ? ShapeFacts{Ints(), true} : ShapeFacts::of(graph[id]));
  }

  void run() {
    const auto* loop = node_.layer.as<Loop>();
    if (const Ints known = all_that_is_known(); known != node_.fitted_to) {
      loop != nullptr ? fit_loop(loop->carried) : fit_branches();
      node_.fitted_to = known;
    }
    const bool has_fixed_inputs = std::ranges::all_of(inputs_, &ShapeFacts::is_fixed);
    for (std::size_t i = 0; i < node_.outputs.size(); ++i) {
      ShapeFacts facts = loop != nullptr ? loop_output(i, loop->carried) : branch_output(i);
      facts.is_fixed = facts.is_fixed && has_fixed_inputs;
      facts.give_to(graph_, node_.outputs[i], inference_);
    }
  }

 private:
  Ints all_that_is_known() const {
    Ints known;
    for (const ShapeFacts& facts : inputs_) {
      known.push_back(facts.dims ? 2 * std::ssize(*facts.dims) + (facts.is_fixed ? 1 : 0) : -1);
      if (facts.dims) known.insert(known.end(), facts.dims->begin(), facts.dims->end());
    }
    return known;
  }

  std::shared_ptr<const Graph> prepared(const Graph& source,
                                        std::span<const ShapeFacts> inputs) const {
    const auto body = std::make_shared<Graph>(source);
    for (const Node& node : body->nodes) {
      for (const ValueId id : node.outputs) ShapeFacts{}.give_to(*body, id, inference_);
    }
    for (std::size_t i = 0; i < body->inputs.size(); ++i)
      inputs[i].give_to(*body, body->inputs[i].value, inference_);
    inference_.prepare_body(*body);
    return body;
  }

  void fit_branches() {
    // The second first, so that dropping a body's inputs moves none that are still needed.
    for (const std::size_t index : {1, 0}) {
      std::shared_ptr<const Graph>& body = node_.bodies[index];
      if (!body) continue;
      const auto first = static_cast<std::ptrdiff_t>(first_body_input(node_, index));
      try {
        body = prepared(*body, std::span(inputs_).subspan(first));
      } catch (const Error& error) {
        if (!is_about_the_body(error) || !node_.bodies[1 - index]) throw;
        const auto own = node_.inputs.begin() + first;
        node_.inputs.erase(own, own + std::ssize(body->inputs));
        node_.layer = If{std::string(error.what()).substr(0, max_name_bytes)};
        body.reset();
      }
    }
  }

  ShapeFacts branch_output(std::size_t index) const {
    const ShapeFacts first = facts_of_output(*node_.bodies[node_.bodies[0] ? 0 : 1], index);
    return first.shared_with(facts_of_output(*node_.bodies[node_.bodies[1] ? 1 : 0], index));
  }

  // Guesses that carried values keep their first shapes, and then only what a round kept of those.
  void fit_loop(std::size_t carried) {
    std::shared_ptr<const Graph>& body = node_.bodies[0];
    FactsList guess = inputs_;
    guess[0] = guess[1] = {Ints(), true};
    const std::span<ShapeFacts> of_carried = std::span(guess).subspan(Loop::first_carried, carried);
    const int guesses = nesting_of(*body) < deepest_guessed_nesting ? most_guesses : 0;
    try {
      for (int i = 0; i < guesses; ++i) {
        const std::shared_ptr<const Graph> tried = prepared(*body, guess);
        const FactsList before = guess;
        for (std::size_t k = 0; k < carried; ++k)
          of_carried[k] = of_carried[k].shared_with(facts_of_output(*tried, 1 + k));
        if (guess != before) continue;
        body = tried;
        return;
      }
    } catch (const Error& error) {
      if (!is_about_the_body(error)) throw;
    }
    // A body that does not fit the first shapes is at fault only if it runs.
    std::ranges::fill(of_carried, ShapeFacts{});
    try {
      body = prepared(*body, guess);
    } catch (const Error& error) {
      if (!is_about_the_body(error) || guesses == 0) throw;
      std::fill(guess.begin() + Loop::first_carried, guess.end(), ShapeFacts{});
      body = prepared(*body, guess);
    }
  }

  ShapeFacts loop_output(std::size_t index, std::size_t carried) const {
    const Graph& body = *node_.bodies[0];
    if (index < carried)
      return ShapeFacts::of(body[body.inputs[Loop::first_carried + index].value]);
    ShapeFacts item = facts_of_output(body, 1 + index);
    if (!item.dims || item.dims->size() == max_rank) return {};
    item.dims->insert(item.dims->begin(), unknown_size);
    return {item.dims};
  }

  Graph& graph_;
  Node& node_;
  const Inference& inference_;
  FactsList inputs_;
};

}  // namespace

void capture_constants(const Graph& graph, Node& node,
                       const std::function<ValueId(ValueId)>& codes_behind) {
  const auto* loop = node.layer.as<Loop>();
  const std::size_t parameters = loop != nullptr ? Loop::first_carried + loop->carried : 0;
  for (std::size_t index = 0; index < node.bodies.size(); ++index) {
    if (!node.bodies[index]) continue;
    const std::size_t first = first_body_input(node, index);
    std::shared_ptr<Graph> body;
    for (std::size_t i = node.bodies[index]->inputs.size(); i-- > parameters;) {
      const ValueId outer = node.inputs[first + i];
      const ValueId source = graph[outer].constant ? outer : codes_behind(outer);
      if (source == no_value) continue;
      if (!body) body = std::make_shared<Graph>(*node.bodies[index]);
      body->add_node(Convert{}, {body->add_constant(graph.constant(source), graph[source].name)},
                     {body->inputs[i].value});
      body->inputs.erase(body->inputs.begin() + static_cast<std::ptrdiff_t>(i));
      node.inputs.erase(node.inputs.begin() + static_cast<std::ptrdiff_t>(first + i));
    }
    if (!body) continue;
    node.bodies[index] = body;
    node.fitted_to.clear();
  }
}

void fit_bodies(Graph& graph, Node& node, const Inference& inference) {
  BodyFitter(graph, node, inference).run();
}

}  // namespace kvant::core
