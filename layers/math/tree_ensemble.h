#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// Decision trees, which vote on each row of features.
//
// Inputs: float32 or float64 features [rows, features]; int32 nodes [count, 4], each a `Node`; the
// nodes' values [count], of the features' type; the int32 root of each tree [trees].
// The output is [rows, targets], of the features' type. Votes are joined in float64, tree by tree,
// and a target that gets none is 0.
struct TreeEnsemble {
  static constexpr std::string_view name = "tree_ensemble";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;
  enum class Aggregate : std::uint8_t { sum, min, max };

  // A branch compares a feature with its value. A vote gives its value to a target, and goes on at
  // `if_true`. A walk only ever moves to a later node, or to `end`; the run fails otherwise.
  struct Node {
    // A branch's `test` is a sum of the outcomes for which it holds.
    static constexpr std::int32_t less = 1;
    static constexpr std::int32_t equal = 2;
    static constexpr std::int32_t greater = 4;
    static constexpr std::int32_t unordered = 8;
    static constexpr std::int32_t vote = 16;
    static constexpr std::int32_t end = -1;

    std::int32_t column = 0;  // the feature or target
    std::int32_t test = vote;
    std::int32_t if_true = end;
    std::int32_t if_false = end;
  };

  std::int64_t targets = 1;
  Aggregate aggregate = Aggregate::sum;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  std::int64_t steps(const Operands& operands) const;
};

}  // namespace kvant::core
