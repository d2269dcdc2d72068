#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// Runs its node's first body if input 0, one bool, is true, and else its second. The other inputs
// are those of the first body and then those of the second. The outputs are the chosen body's.
struct If {
  static constexpr std::string_view name = "if";
  static constexpr Role role = Role::opaque;

  // Why a body is missing: it cannot run, which is an error only when it is chosen.
  std::string failure;

  void fields(Fields& fields) { fields("failure", failure); }
  static void infer(Operands& /*operands*/) {
    throw NeedsValue(nullptr, "its shapes are those of its bodies");
  }
  static Kernel reference(const Operands& /*operands*/) {
    fail(Fault::unsupported, "only a runner runs it");
  }
};

}  // namespace kvant::core
