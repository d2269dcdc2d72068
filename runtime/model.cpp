#include "runtime/model.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "base/float_mode.h"
#include "graph/lowering/lower.h"
#include "graph/subgraph.h"

namespace kvant::core {
namespace {

void declare_output_shapes(Graph& graph) {
  for (Port& port : graph.outputs) {
    if (!graph[port.value].has_shape) continue;
    port.dims = graph[port.value].shape.dims();
    if (port.dim_names.size() != port.dims.size()) port.dim_names.clear();
  }
}

struct ByContent {
  bool operator()(const Tensor* a, const Tensor* b) const {
    if (a->dtype() != b->dtype()) return a->dtype() < b->dtype();
    if (a->shape() != b->shape()) return a->shape().dims() < b->shape().dims();
    return a->data() != b->data() && std::memcmp(a->data(), b->data(), a->bytes().size()) < 0;
  }
};

}  // namespace

Model::Model(Graph graph, std::string origin)
    : Model(only_entry(std::move(graph)), std::move(origin)) {}

Model::Model(EntryGraphs entries, std::string origin)
    : entries_(std::move(entries)), progress_(entries_.size()), origin_(std::move(origin)) {
  refuse_unlike_variables();
  within(
      [&] {
        for (std::size_t i = 1; i < entries_.size(); ++i)
          progress_[i].charge =
              charge_budget(layer_count(entries_[i].graph) * layer_bytes_in_model);
        lower_default();
      },
      place());
}

// Runners keep one block of memory for each variable.
void Model::refuse_unlike_variables() {
  std::map<std::int32_t, Tensor> first_values;
  for (EntryGraph& entry : entries_) {
    for (const State& state : entry.graph.states) {
      if (state.variable < 0) continue;
      const Tensor& first = first_values.try_emplace(state.variable, state.initial).first->second;
      if (!ByContent()(&first, &state.initial) && !ByContent()(&state.initial, &first)) continue;
      entry.refusal.emplace(Fault::unsupported,
                            text("the variable ", quote(entry.graph[state.current].name),
                                 " starts as ", state.initial.dtype(), state.initial.shape(),
                                 " here, and elsewhere as another ", first.dtype(), first.shape()));
      entry.graph = {};
      break;
    }
  }
}

void Model::lower_default() {
  EntryGraph& entry = entries_[0];
  auto metadata = std::exchange(entry.graph.metadata, {});
  auto properties = std::exchange(entry.graph.properties, {});
  try {
    if (entry.refusal) throw Error(*entry.refusal);
    lower_entry(0, std::exchange(entry.graph, {}));
  } catch (const Error& error) {
    const bool has_another = std::any_of(entries_.begin() + 1, entries_.end(),
                                         [](const EntryGraph& other) { return !other.refusal; });
    if (error.fault() != Fault::unsupported || !has_another) throw;
    entry.refusal = error;
  }
  entry.graph.metadata = std::move(metadata);
  entry.graph.properties = std::move(properties);
}

void Model::lower_entry(std::size_t entry, Graph graph) const {
  const StandardFloatMode float_mode;
  const BudgetScope budget(budget_);
  require(!graph.outputs.empty() || (entries_.size() > 1 && !graph.states.empty()),
          "it has no outputs");
  lower(graph);
  declare_output_shapes(graph);
  if (entry > 0) share_constants(graph);
  progress_[entry] = {true, charge_budget(layer_count(graph) * layer_bytes_in_model)};
  entries_[entry].graph = std::move(graph);
}

// Each entry's lowering makes its own copy of a weight that it widens or rearranges. Weights are
// packed once for each address. Those that are shared already may be evicted, and are not read.
void Model::share_constants(Graph& graph) const {
  std::set<const void*> own;
  for (const Value& value : graph.values) {
    if (value.constant) own.insert(value.constant->bytes().address());
  }
  std::set<const void*> shared;
  std::set<const Tensor*, ByContent> known;
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    if (!progress_[i].is_lowered) continue;
    for (const Value& value : entries_[i].graph.values) {
      if (!value.constant) continue;
      const void* address = value.constant->bytes().address();
      if (own.contains(address)) {
        shared.insert(address);
      } else {
        known.insert(&*value.constant);
      }
    }
  }
  for (Value& value : graph.values) {
    if (!value.constant || shared.contains(value.constant->bytes().address())) continue;
    if (const auto twin = known.find(&*value.constant); twin != known.end())
      value.constant = **twin;
  }
}

// From a copy, so that it can be tried again when more memory is free.
const EntryGraph& Model::lowered(std::size_t entry) const {
  if (entry == 0 || entries_[entry].refusal) return entries_[entry];
  const std::lock_guard lock(mutex_);
  if (!progress_[entry].is_lowered) lower_entry(entry, entries_[entry].graph);
  return entries_[entry];
}

const Graph& Model::graph(std::size_t entry) const {
  try {
    const EntryGraph& found = lowered(entry);
    if (found.refusal) throw Error(*found.refusal);
    return found.graph;
  } catch (const Error& error) {
    fail(error.fault(), place(entry), ": ", error.what());
  }
}

EntryGraphs Model::lowered_entries() const {
  EntryGraphs all(entries_.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    try {
      all[i] = lowered(i);
    } catch (const Error& error) {
      all[i].name = entry_name(i);
      all[i].refusal = error;
    }
    const std::optional<Error>& refusal = all[i].refusal;
    if (refusal && refusal->fault() == Fault::limit)
      fail(Fault::limit, place(i), ": ", refusal->what());
  }
  return all;
}

std::size_t Model::find_entry(std::string_view name) const {
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    if (entry_name(i) == name) return i;
  }
  std::string names;
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    if (!entry_name(i).empty()) names += text(names.empty() ? "" : ", ", quote(entry_name(i)));
  }
  fail(Fault::invalid_argument, "the model has no entry ", quote(name), "; it has ",
       names.empty() ? "none with a name" : names);
}

std::string Model::place(std::size_t entry) const {
  const std::string file = origin_.empty() ? "the model" : printable(origin_);
  return entries_.size() > 1 ? text(file, ": entry ", quote(entry_name(entry))) : file;
}

bool Model::has_dynamic_inputs(std::size_t entry) const {
  return std::ranges::any_of(graph(entry).inputs, &Port::is_dynamic);
}

}  // namespace kvant::core
