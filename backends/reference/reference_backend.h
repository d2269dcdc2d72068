#pragma once

#include "backends/backend.h"

namespace kvant::core {

// Runs every layer through its own plain computation, and so defines the bytes.
class ReferenceBackend final : public Backend {
 public:
  std::string_view name() const override { return "reference"; }
  std::string description() const override { return "plain C++, 1 thread"; }
  bool claims(const Layer& /*layer*/, const Operands& /*operands*/) const override { return true; }
  Kernel prepare(const Layer& layer, const Operands& operands) override {
    Kernel kernel = layer.reference(operands);
    kernel.name = "reference";
    return kernel;
  }
};

}  // namespace kvant::core
