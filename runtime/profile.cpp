#include "runtime/profile.h"

#include <algorithm>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/peak.h"

namespace kvant::core {

std::vector<LayerProfile> profile_layers(Runner& runner, std::size_t runs) {
  std::vector<std::vector<double>> seconds(runs,
                                           std::vector<double>(runner.program().step_count()));
  for (std::vector<double>& by_step : seconds) runner.run(by_step);
  std::vector<LayerProfile> layers;
  std::size_t steps = 0;
  runner.program().for_each_step([&](const Program& program, std::size_t index) {
    const std::size_t step = steps++;
    const Graph& graph = program.graph();
    const Node& node = graph.nodes[index];
    const DeferredSteps* deferred = program.deferred();
    const bool was_deferred = deferred != nullptr && deferred->last_operands(index);
    const std::string& kernel =
        was_deferred ? deferred->kernel_name(index) : program.kernel_name(index);
    if (kernel.empty()) return;
    std::vector<double> times(runs);
    std::transform(seconds.begin(), seconds.end(), times.begin(),
                   [&](const auto& by_step) { return by_step[step]; });
    std::sort(times.begin(), times.end());
    if (times.back() == 0 && &program != &runner.program()) return;  // its branch was not taken
    LayerProfile& layer = layers.emplace_back();
    layer.name = node.name.empty() ? std::string(node.layer.name()) : node.name;
    layer.kernel = kernel == "reference" ? text("reference ", node.layer.name()) : kernel;
    layer.seconds = times[runs / 2];
    if (!was_deferred && !graph.has_shapes(node)) return;
    Operands operands = was_deferred ? *deferred->last_operands(index) : graph.operands(node);
    const Layer resolved = was_deferred ? node.layer.resolve(operands) : node.layer;
    layer.shapes = text(operands.has_input(0) ? operands.input(0).shape : Shape{}, " > ",
                        operands.output().shape);
    layer.multiply_accumulates = resolved.multiply_accumulates(operands);
  });
  return layers;
}

double measure_peak(const Runner& runner) {
  const Backend& backend = *runner.backends().front();
  if (backend.name() != CpuBackend::backend_name) return 0;
  const cpu::Context& context = static_cast<const CpuBackend&>(backend).context();
  return cpu::measure_integer_peak(context.kernels) * context.pool->threads();
}

}  // namespace kvant::core
