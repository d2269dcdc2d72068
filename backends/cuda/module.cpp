#include "backends/cuda/module.h"

#include <climits>

#include "backends/cuda/segment.h"
#include "backends/cuda/segment_program.h"
#include "graph/optimizing/compose_tables.h"

namespace kvant::core::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  CudaBackend(BackendOptions options, int most_multiprocessors)
      : device_(most_multiprocessors), options_(std::move(options)) {}

  std::string_view name() const override { return backend_name; }
  std::string description() const override { return device_.description(); }

  // Whether a layer gains from the device depends on its neighbours, so `optimize` picks them.
  bool claims(const Layer& layer, const Operands& /*operands*/) const override {
    return layer.as<Segment>() != nullptr;
  }
  void optimize(Graph& graph) const override {
    if (has_fallen_back()) return;
    compose_tables(graph, [](const Node& /*node*/) { return true; });
    form_segments(graph);
  }

  Kernel prepare(const Layer& layer, const Operands& /*operands*/) override {
    const Context::Scope scope(device_.context());
    const std::shared_ptr<const Graph> layers = layer.as<Segment>()->layers;
    const auto program = std::make_shared<SegmentProgram>(*layers, device_, *options_.weights);
    return {text("graph of ", program->kernel_count()),
            [this, layers, program, on_host = std::make_shared<Kernel>()](const Buffers& buffers) {
              if (!has_fallen_back()) return program->run(buffers);
              if (!on_host->run) *on_host = options_.fallback(*layers);
              on_host->run(buffers);
            }};
  }

  const DeviceMemory* device_memory() const override { return &device_; }

 private:
  bool has_fallen_back() const { return options_.fallback && device_.context().is_lost(); }

  Device device_;
  BackendOptions options_;
};

std::unique_ptr<Backend> make_cuda_backend(const BackendOptions& options) {
  return std::make_unique<CudaBackend>(options, INT_MAX);
}

std::unique_ptr<Backend> make_backend_to_check() {
  return std::make_unique<CudaBackend>(BackendOptions{}, 1);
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
