#include "backends/cuda/module.h"

#include "backends/cuda/segment.h"
#include "backends/cuda/segment_program.h"
#include "graph/optimizing/compose_tables.h"

namespace kvant::core::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(std::shared_ptr<WeightCache> weights) : weights_(std::move(weights)) {}

  std::string_view name() const override { return backend_name; }
  std::string description() const override { return device_.description(); }

  // Whether a layer gains from the device depends on its neighbours, so `optimize` picks them.
  bool claims(const Layer& layer, const Signature& /*signature*/) const override {
    return layer.as<Segment>() != nullptr;
  }
  void optimize(Graph& graph) const override {
    compose_tables(graph, [](const Node& /*node*/) { return true; });
    form_segments(graph);
  }

  Kernel prepare(const Layer& layer, const Signature& /*signature*/) override {
    const Device::Scope scope(device_);
    const auto program =
        std::make_shared<SegmentProgram>(*layer.as<Segment>()->layers, device_, *weights_);
    return {text("graph of ", program->kernel_count()),
            [program](const Buffers& buffers) { program->run(buffers); }};
  }

  Bytes allocate(std::int64_t bytes) override {
    const Device::Scope scope(device_);
    return device_.allocate_pinned(bytes);
  }

 private:
  Device device_;
  std::shared_ptr<WeightCache> weights_;
};

std::unique_ptr<Backend> make_cuda_backend(const BackendOptions& options) {
  return std::make_unique<CudaBackend>(options.weights);
}

}  // namespace
}  // namespace kvant::core::cuda

const kvant::core::cuda::Module* kvant_cuda_module() {
  static constexpr kvant::core::cuda::Module module{KVANT_VERSION_TEXT,
                                                    kvant::core::cuda::make_cuda_backend};
  return &module;
}
