#pragma once

#include <span>

#include "runtime/program.h"

namespace kvant::core {

// Runs a node that has bodies. Each is a program, whose arena is the node's scratch memory.
class ControlStep {
 public:
  static std::unique_ptr<ControlStep> make(const Node& node, BackendList backends);
  virtual ~ControlStep() = default;

  // `seconds` starts with the steps of the bodies, or is empty. Leaves no results if the run is
  // cancelled.
  virtual void run(std::span<const LiveValue> inputs, std::span<double> seconds) = 0;
  // Lasts until the next step runs.
  virtual LiveValue result(std::size_t index) const = 0;

  const std::vector<std::unique_ptr<Program>>& bodies() const { return bodies_; }

 protected:
  // Of a bool or an integer.
  static std::int64_t only_element(const LiveValue& value, std::string_view what);

  std::vector<std::unique_ptr<Program>> bodies_;
};

}  // namespace kvant::core
