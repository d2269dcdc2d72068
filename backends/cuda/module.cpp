#include "backends/cuda/module.h"

#include <climits>

#include "backends/cuda/segment.h"
#include "backends/cuda/segment_program.h"
#include "graph/optimizing/compose_tables.h"

namespace kvant::core::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  CudaBackend(std::shared_ptr<WeightCache> weights, int most_multiprocessors)
      : device_(most_multiprocessors), weights_(std::move(weights)) {}

  std::string_view name() const override { return backend_name; }
  std::string description() const override { return device_.description(); }

  // Whether a layer gains from the device depends on its neighbours, so `optimize` picks them.
  bool claims(const Layer& layer, const Operands& /*operands*/) const override {
    return layer.as<Segment>() != nullptr;
  }
  void optimize(Graph& graph) const override {
    compose_tables(graph, [](const Node& /*node*/) { return true; });
    form_segments(graph);
  }

  Kernel prepare(const Layer& layer, const Operands& /*operands*/) override {
    const Device::Scope scope(device_);
    const auto program =
        std::make_shared<SegmentProgram>(*layer.as<Segment>()->layers, device_, *weights_);
    return {text("graph of ", program->kernel_count()),
            [program](const Buffers& buffers) { program->run(buffers); }};
  }

  Bytes allocate(std::int64_t bytes, bool /*is_sparse*/) override {
    const Device::Scope scope(device_);
    return device_.allocate_pinned(bytes);
  }
  bool kernels_hold_memory() const override { return true; }

 private:
  Device device_;
  std::shared_ptr<WeightCache> weights_;
};

std::unique_ptr<Backend> make_cuda_backend(const BackendOptions& options) {
  return std::make_unique<CudaBackend>(options.weights, INT_MAX);
}

std::unique_ptr<Backend> make_backend_to_check() {
  return std::make_unique<CudaBackend>(std::make_shared<WeightCache>(), 1);
}

}  // namespace
}  // namespace kvant::core::cuda

const kvant::core::cuda::Module* kvant_cuda_module() {
  static constexpr kvant::core::cuda::Module module{KVANT_VERSION_TEXT,
                                                    kvant::core::cuda::make_cuda_backend,
                                                    kvant::core::cuda::make_backend_to_check};
  return &module;
}

// The linker sends all of the module's exit handlers and static destructors here, to be dropped.
// Those of the CUDA runtime free its state, and a call from a later handler of the host would
// crash. The module is never unloaded, and the system frees everything.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int __wrap___cxa_atexit(void (* /*handler*/)(void*), void* /*object*/, void* /*file*/) {
  return 0;
}
