#include "base/memory_budget.h"

#include <utility>

#include "base/error.h"

namespace kvant::core {
namespace {

thread_local const BudgetScope* innermost_scope = nullptr;

}  // namespace

BudgetScope::BudgetScope(std::shared_ptr<MemoryBudget> budget)
    : budget_(std::move(budget)), outer_(std::exchange(innermost_scope, this)) {}

BudgetScope::~BudgetScope() { innermost_scope = outer_; }

std::shared_ptr<MemoryBudget> BudgetScope::current() {
  return innermost_scope != nullptr ? innermost_scope->budget_ : nullptr;
}

std::shared_ptr<void> charge_budget(std::int64_t bytes) {
  const std::shared_ptr<MemoryBudget> budget = BudgetScope::current();
  if (!budget) return nullptr;
  std::int64_t used = budget->used;
  do {
    if (bytes > budget->limit - used) {
      fail(Fault::limit, "it needs at least ", used + bytes, " bytes of memory, and the limit is ",
           budget->limit, "; raise the memory limit, or use smaller inputs or fewer runners");
    }
  } while (!budget->used.compare_exchange_weak(used, used + bytes));
  return {budget.get(), [budget, bytes](void* /*budget*/) { budget->used -= bytes; }};
}

std::shared_ptr<const void> with_charge(std::shared_ptr<const void> owner,
                                        std::shared_ptr<void> charge) {
  if (!charge) return owner;
  return std::make_shared<std::pair<std::shared_ptr<void>, std::shared_ptr<const void>>>(
      std::move(charge), std::move(owner));
}

}  // namespace kvant::core
