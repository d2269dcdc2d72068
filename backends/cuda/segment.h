#pragma once

#include "graph/graph.h"

namespace kvant::core::cuda {

inline constexpr std::string_view backend_name = "cuda";

// Layers that run on the device together, as one CUDA graph. Its operands are the ports of
// `layers`.
struct Segment {
  static constexpr std::string_view name = "cuda_segment";
  static constexpr Role role = Role::opaque;

  std::shared_ptr<const Graph> layers;
  std::vector<int> updated_inputs;  // see `Traits`

  void fields(Fields& /*fields*/) {}
  void infer(Operands& operands) const;
  Traits traits() const { return {.updated_inputs = updated_inputs}; }
  // Only the backend that made it runs it.
  [[noreturn]] static Kernel reference(const Operands& operands);
  std::int64_t multiply_accumulates(const Operands& operands) const;
};

// Replaces the layers that are better run on the device by as few segments as the rest allow.
void form_segments(Graph& graph);

}  // namespace kvant::core::cuda
