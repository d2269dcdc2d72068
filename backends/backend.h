#pragma once

#include <memory>

#include "backends/device_memory.h"
#include "backends/weight_cache.h"
#include "graph/graph.h"

namespace kvant::core {

struct BackendOptions {
  std::string isa;  // the most that the CPU backend may use; empty: the best there is
  int threads = 0;  // 0: as many as the process can keep busy
  // Whether float convolutions and matmuls may go to OpenBLAS, whose bits differ between machines.
  bool use_blas = false;
  std::shared_ptr<WeightCache> weights = std::make_shared<WeightCache>();
  std::vector<int> cores;  // that the CPU backend stays on; empty: any
  // If set, what runs an accelerator's part of a graph once the accelerator is lost.
  std::function<Kernel(const Graph&)> fallback;
};

// How much memory kernels may spend on packed weights, from the most to the least.
enum class Packing : std::uint8_t {
  fastest,
  compact,  // no form that is several times the weights' size
  sparing,  // and none is kept where a kernel can pack as it runs
};

// Runs layers, with the bytes that their reference computations give. One belongs to each runner,
// and outlives the kernels that it prepares.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string_view name() const = 0;
  // What it runs on, such as "avx2, 4 threads".
  virtual std::string description() const = 0;

  // For what is optimized and prepared from now on.
  virtual void set_packing(Packing /*packing*/) {}

  virtual bool claims(const Layer& layer, const Operands& operands) const = 0;
  // Rewrites a partitioned graph without changing any result. It may use layer types of its own,
  // in nodes that it marks as its own. Nodes left with no backend are partitioned again.
  virtual void optimize(Graph& /*graph*/) const {}
  virtual Kernel prepare(const Layer& layer, const Operands& operands) = 0;

  // Null for a backend that works in the host's memory.
  virtual const DeviceMemory* device_memory() const { return nullptr; }
  // Called around each run, failed ones too.
  virtual void begin_run() noexcept {}
  virtual void end_run() noexcept {}
};

// In order of preference: a layer goes to the first that claims it.
using Backends = std::vector<std::unique_ptr<Backend>>;
using BackendList = std::span<const std::unique_ptr<Backend>>;

}  // namespace kvant::core
