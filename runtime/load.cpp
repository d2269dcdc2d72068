#include "runtime/load.h"

#include <algorithm>

#include "base/eviction.h"
#include "base/float_mode.h"
#include "serialization/files.h"

namespace kvant::core {
namespace {

std::shared_ptr<MemoryBudget> budget_for(const LoadOptions& options) {
  if (options.memory_limit == 0) return BudgetScope::current();
  const auto limit = std::min<std::uint64_t>(options.memory_limit, INT64_MAX);
  return std::make_shared<MemoryBudget>(static_cast<std::int64_t>(limit));
}

// Sound only here, where all tensors are new and nothing is left that points into them.
void allow_eviction(const Model& model) {
  // A limit counts evicted weights too, so there it is best not to pack.
  if (model.has_dynamic_inputs() && !model.budget()) model.packed_weights()->expect_other_shapes();
  for (const Value& value : model.graph().values) {
    if (!value.constant || (value.bytes() < smallest_mapping && !is_block(value.dtype))) continue;
    if (const auto range = PageRange::of(value.constant->bytes())) {
      range->restore();  // a deferred copy, whose source then goes
      range->unpin();
    }
  }
}

std::shared_ptr<const Model> load_within_budget(Bytes bytes, const LoadOptions& options,
                                                const std::string& origin) {
  const StandardFloatMode float_mode;
  EntryGraphs entries = within([&] { return import_model(bytes, options); },
                               origin.empty() ? "the model" : printable(origin));
  bytes = {};  // from here on, only the pages of living tensors stay
  const bool first_is_refused = entries[0].refusal.has_value();
  auto model = std::make_shared<const Model>(std::move(entries), origin);
  if (!first_is_refused) allow_eviction(*model);
  return model;
}

}  // namespace

std::shared_ptr<const Model> load_model(const std::string& path, LoadOptions options) {
  const BudgetScope budget(budget_for(options));
  if (options.folder.empty()) options.folder = folder_of(path);
  return load_within_budget(read_file(path), options, path);
}

std::shared_ptr<const Model> load_model(const Bytes& bytes, const LoadOptions& options,
                                        const std::string& origin) {
  const BudgetScope budget(budget_for(options));
  return load_within_budget(bytes, options, origin);
}

std::shared_ptr<const Model> load_copied_model(const void* data, std::size_t size,
                                               const LoadOptions& options) {
  const BudgetScope budget(budget_for(options));
  return load_within_budget(within([&] { return Bytes::copy_of(data, size); }, "the model"),
                            options, {});
}

}  // namespace kvant::core
