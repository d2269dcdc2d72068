#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// Runs its node's body again and again.
//
//   inputs          [most rounds], [condition], carried..., captured...
//   body's inputs   round, condition, carried..., captured...
//   body's outputs  condition, carried..., stacked...
//   outputs         carried..., stacked...
//
// Carried values may change their shapes from round to round. A stacked one may not, and gains a
// first axis for the rounds. A condition that is left out is true.
struct Loop {
  static constexpr std::string_view name = "loop";
  static constexpr Role role = Role::opaque;
  static constexpr std::size_t first_carried = 2;  // among inputs

  std::int64_t carried = 0;

  void fields(Fields& fields) { fields("carried", carried); }
  static void infer(Operands& /*operands*/) {
    throw NeedsValue(nullptr, "its shapes are those of its body");
  }
  static Kernel reference(const Operands& /*operands*/) {
    fail(Fault::unsupported, "only a runner runs it");
  }
};

}  // namespace kvant::core
