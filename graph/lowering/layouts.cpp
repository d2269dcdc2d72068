#include "graph/lowering/layouts.h"

#include <array>
#include <numeric>

#include "base/limits.h"
#include "layers/shape/reshape.h"
#include "layers/shape/transpose.h"

namespace kvant::core {
namespace {

Ints with_leading_ones(const Shape& shape, std::size_t rank) {
  Ints dims = shape.dims();
  dims.insert(dims.begin(), rank - dims.size(), 1);
  return dims;
}

Ints axes_longer_than_one(const Shape& shape) {
  Ints axes = unchanged_order(shape.rank());
  std::erase_if(axes, [&](std::int64_t axis) { return shape[axis] == 1; });
  return axes;
}

// The fewest input axes that hold the same elements as some output axes.
struct AxisGroup {
  Ints inputs;
  Ints outputs;
  std::int64_t last_place = 0;  // in the source
};

std::vector<AxisGroup> group_axes(const Shape& input, const Ints& order, const Shape& output) {
  const Ints from = axes_longer_than_one(input);
  const Ints to = axes_longer_than_one(output);
  std::vector<AxisGroup> groups;
  std::int64_t taken = 1;
  std::int64_t given = 1;
  for (std::size_t i = 0, j = 0; i < from.size() || j < to.size();) {
    if (taken == given) groups.emplace_back();
    AxisGroup& group = groups.back();
    if (taken <= given) {
      group.last_place = std::max(group.last_place, order[from[i]]);
      group.inputs.push_back(from[i]);
      taken *= input[from[i++]];
    } else {
      group.outputs.push_back(to[j]);
      given *= output[to[j++]];
    }
  }
  return groups;
}

// The two shapes with a prime for each unknown size, so that products of sizes are equal only where
// they must be. One size that only one side has follows from the others.
std::optional<std::pair<Shape, Shape>> with_stand_ins(const Shape& input, const Shape& output) {
  if (input.is_known() && output.is_known()) return std::pair(input, output);
  std::array<Ints, 2> sides = {input.dims(), output.dims()};
  std::array<Ints, 2> own;  // axes with a symbol that the other side lacks
  for (const int side : {0, 1}) {
    for (const std::int64_t axis : unchanged_order(sides[side].size())) {
      const std::int64_t size = sides[side][axis];
      if (!is_known(size) && std::ranges::count(sides[1 - side], size) == 0)
        own[side].push_back(axis);
    }
  }
  const int solved = own[1].size() == 1 ? 1 : 0;
  if (own[solved].size() != 1 && !(own[0].empty() && own[1].empty())) return std::nullopt;
  if (!own[solved].empty()) sides[solved][own[solved][0]] = 1;
  std::map<std::int64_t, std::int64_t> stand_ins;
  Ints primes = {47, 43, 41, 37, 31, 29, 23, 19, 17, 13, 11, 7, 5, 3};
  for (const Ints& side : sides) {
    for (const std::int64_t size : side)
      std::erase_if(primes, [&](std::int64_t prime) { return size > 0 && size % prime == 0; });
  }
  std::array<double, 2> counts = {1, 1};
  for (const int side : {0, 1}) {
    for (std::int64_t& size : sides[side]) {
      if (!is_known(size) && !stand_ins.contains(size)) {
        if (primes.empty()) return std::nullopt;
        stand_ins[size] = primes.back();
        primes.pop_back();
      }
      if (!is_known(size)) size = stand_ins[size];
      counts[side] *= static_cast<double>(size);
    }
  }
  if (std::max(counts[0], counts[1]) > static_cast<double>(max_elements)) return std::nullopt;
  const auto whole = static_cast<std::int64_t>(counts[1 - solved]);
  const auto part = static_cast<std::int64_t>(counts[solved]);
  if (own[solved].empty() ? whole != part : part == 0 || whole % part != 0 || whole == part)
    return std::nullopt;
  if (!own[solved].empty()) sides[solved][own[solved][0]] = whole / part;
  return std::pair<Shape, Shape>(sides[0], sides[1]);
}

// An order that puts `long_axes` in the places of the long axes, and leaves the others alone.
Ints order_around_ones(const Shape& shape, const Ints& long_axes) {
  Ints order = unchanged_order(shape.rank());
  const Ints places = axes_longer_than_one(shape);
  for (std::size_t i = 0; i < places.size(); ++i) order[places[i]] = long_axes[i];
  return order;
}

}  // namespace

Ints unchanged_order(std::size_t rank) {
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Transposed Layouts::combined(ValueId id, const Ints& order) const {
  const Transposed* form = form_of(id);
  if (form == nullptr || form->order.size() != order.size()) return {id, order};
  return {form->source, permuted(form->order, order)};
}

ValueId Layouts::remember(ValueId id, const Transposed& form) {
  forms_.set(id, form);
  return made_.try_emplace({form.source, form.order}, id).first->second;
}

void Layouts::keep(ValueId id) {
  if (const Transposed* form = form_of(id)) kept_.emplace(form->source, form->order);
}

std::int64_t Layouts::cost(ValueId id, const Ints& order) const {
  const Transposed form = combined(id, order);
  const Value& source = graph_[form.source];
  if (source.constant || kept_.contains({form.source, form.order}) ||
      moves_no_data(Shape::partial(with_leading_ones(source.shape, order.size())), form.order)) {
    return 0;
  }
  return usual_bytes(source);
}

ValueId Layouts::widened(ValueId id, std::size_t rank, const Node& near) {
  const Value& value = graph_[id];
  if (!value.has_rank() || value.shape.dims().size() == rank) return id;
  const Reshape widen{Reshape::Mode::unsqueeze, unchanged_order(rank - value.shape.rank())};
  const ValueId wide = graph_.add_layer_near(near, widen, {id}, value.dtype, value.quant);
  const Ints dims = with_leading_ones(value.shape, rank);
  if (value.has_shape) graph_.nodes.back().layer = Reshape{.dims = dims};
  give_shape(graph_, wide, dims, value);
  return wide;
}

ValueId Layouts::transposed(ValueId id, const Ints& order, const Node& near) {
  const Transposed form = combined(widened(id, order.size(), near), order);
  if (form.order == unchanged_order(order.size())) return form.source;
  const auto found = made_.find({form.source, form.order});
  ValueId result = found != made_.end() ? found->second : no_value;
  if (result == no_value) {
    result = add_source(form.source, inverse_permutation(form.order));
    restore(result, form, near);
  }
  keep(result);
  return result;
}

ValueId Layouts::add_source(ValueId id, const Ints& order) {
  const ValueId source = graph_.add_value_like(id);
  if (const Value& value = graph_[id]; value.has_rank())
    give_shape(graph_, source, permuted(value.shape.dims(), inverse_permutation(order)), value);
  return source;
}

void Layouts::restore(ValueId id, const Transposed& form, const Node& near) {
  add_node_near(graph_, near, Transpose{form.order}, {form.source}, id);
  remember(id, form);
}

std::optional<ReshapeLayout> plan_reshape(const Shape& from, const Ints& order, const Shape& to) {
  const auto shapes = with_stand_ins(from, to);
  if (!shapes) return std::nullopt;
  const auto& [input, output] = *shapes;
  std::vector<AxisGroup> groups = group_axes(input, order, output);
  std::sort(groups.begin(), groups.end(),
            [](const AxisGroup& a, const AxisGroup& b) { return a.last_place < b.last_place; });
  Ints inputs;
  Ints outputs;
  for (const AxisGroup& group : groups) {
    inputs.insert(inputs.end(), group.inputs.begin(), group.inputs.end());
    outputs.insert(outputs.end(), group.outputs.begin(), group.outputs.end());
  }
  const Ints places = permuted(order, inputs);
  return ReshapeLayout{.input_order = order_around_ones(input, inputs),
                       .reads_source = std::is_sorted(places.begin(), places.end()),
                       .output_order = inverse_permutation(order_around_ones(output, outputs))};
}

}  // namespace kvant::core
