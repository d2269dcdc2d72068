#pragma once

#include <set>

#include "graph/lowering/rewriting.h"

namespace kvant::core {

// A value that is `source.transposed(order)`.
struct Transposed {
  ValueId source = no_value;
  Ints order;
};

Ints unchanged_order(std::size_t rank);

// Which values are transposes of which, and the transposes that a sweep has made or met.
class Layouts {
 public:
  explicit Layouts(Graph& graph) : graph_(graph) {}

  const Transposed* form_of(ValueId id) const { return forms_.find(id); }
  // `id.transposed(order)`, as one transpose of a value that is none itself.
  Transposed combined(ValueId id, const Ints& order) const;
  // Notes that `id` has this form. Returns the first such value.
  ValueId remember(ValueId id, const Transposed& form);
  // Notes that a layer reads `id` as it is, so that its transpose must run.
  void keep(ValueId id);
  // The bytes that must be moved, beyond those that are anyway, to have `id.transposed(order)`.
  std::int64_t cost(ValueId id, const Ints& order) const;

  // `id.transposed(order)`, with leading axes of size 1 added first where `id` has too few.
  ValueId transposed(ValueId id, const Ints& order, const Node& near);
  // A new value that gives `id` when it is transposed by `order`.
  ValueId add_source(ValueId id, const Ints& order);
  // Adds the node that makes `id` from such a source.
  void restore(ValueId id, const Transposed& form, const Node& near);

 private:
  ValueId widened(ValueId id, std::size_t rank, const Node& near);

  Graph& graph_;
  ValueFacts<Transposed> forms_;
  std::map<std::pair<ValueId, Ints>, ValueId> made_;
  std::set<std::pair<ValueId, Ints>> kept_;
};

// How a reshape of a transposed value can read that value's source instead.
struct ReshapeLayout {
  // How to transpose the reshape's input first; it is no real move if `reads_source`.
  Ints input_order;
  bool reads_source = false;
  // The reshape's output is the new result transposed so.
  Ints output_order;
};

// `order` is that of the input's form. The shapes are the reshape's own, and not empty. Nothing if
// unknown sizes hide which axes belong together.
std::optional<ReshapeLayout> plan_reshape(const Shape& from, const Ints& order, const Shape& to);

}  // namespace kvant::core
