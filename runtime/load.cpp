#include "runtime/load.h"

#include <algorithm>

#include "base/float_mode.h"
#include "serialization/files.h"

namespace kvant::core {
namespace {

std::shared_ptr<MemoryBudget> budget_for(const LoadOptions& options) {
  if (options.memory_limit == 0) return BudgetScope::current();
  const auto limit = std::min<std::uint64_t>(options.memory_limit, INT64_MAX);
  return std::make_shared<MemoryBudget>(static_cast<std::int64_t>(limit));
}

std::shared_ptr<const Model> load_within_budget(const Bytes& bytes, const LoadOptions& options,
                                                const std::string& origin) {
  const StandardFloatMode float_mode;
  EntryGraphs entries = within([&] { return import_model(bytes, options); },
                               origin.empty() ? "the model" : printable(origin));
  return std::make_shared<const Model>(std::move(entries), origin);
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
