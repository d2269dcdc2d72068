#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// Running totals along `axis` (or optional input 1), of reals or of plain integers.
struct CumulativeSum {
  static constexpr std::string_view name = "cumulative_sum";
  static constexpr Role role = Role::computes;
  static constexpr bool infers_partly = true;

  std::int64_t axis = 0;
  bool exclusive = false;  // each total leaves its own element out
  bool reverse = false;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  bool permute(const Ints& order);
};

}  // namespace kvant::core
