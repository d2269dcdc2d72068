#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace kvant::core {

// The memory that one model and its runners may hold together.
struct MemoryBudget {
  const std::int64_t limit;
  std::atomic<std::int64_t> used{0};
};

// What a layer usually takes beside its tensors, in many small blocks that are not counted singly.
inline constexpr std::int64_t layer_bytes_while_loading = 2048;  // with its parsed form
inline constexpr std::int64_t layer_bytes_in_model = 1024;
inline constexpr std::int64_t layer_bytes_in_runner = 2560;  // a copy, and its kernel

// While it exists, `Bytes::allocate` on this thread draws on `budget`. Null means no limit.
class BudgetScope {
 public:
  explicit BudgetScope(std::shared_ptr<MemoryBudget> budget);
  ~BudgetScope();
  BudgetScope(const BudgetScope&) = delete;
  BudgetScope& operator=(const BudgetScope&) = delete;

  static std::shared_ptr<MemoryBudget> current();

 private:
  std::shared_ptr<MemoryBudget> budget_;
  const BudgetScope* outer_;
};

// Holds `bytes` of this thread's budget until the last copy goes, or fails if they are not left.
// Null if there is no budget.
std::shared_ptr<void> charge_budget(std::int64_t bytes);

// `owner`, which now also keeps `charge`.
std::shared_ptr<const void> with_charge(std::shared_ptr<const void> owner,
                                        std::shared_ptr<void> charge);

// Fails unless `bytes` are left: for memory that is held only briefly.
inline void check_budget(std::int64_t bytes) { charge_budget(bytes); }

}  // namespace kvant::core
