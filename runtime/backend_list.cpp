#include "runtime/backend_list.h"

#include <algorithm>
#include <array>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/gemm/blas.h"
#include "backends/reference/reference_backend.h"
#include "graph/subgraph.h"
#include "runtime/cuda_module.h"
#include "runtime/program.h"

namespace kvant::core {
namespace {

struct BackendMaker {
  std::string_view name;
  std::unique_ptr<Backend> (*make)(const BackendOptions&);
  // For an accelerator: `auto` takes the first that suits the model, is available and is
  // not distrusted.
  bool (*suits)(const Graph&) = nullptr;
  std::string (*reason_to_distrust)(const Backend&) = nullptr;
};

// Each falls back on those after it that are not accelerators.
constexpr std::array backend_makers = {
    BackendMaker{"cuda", make_cuda_backend, gains_from_gpu, reason_to_distrust_gpu},
    BackendMaker{"cpu",
                 [](const BackendOptions& options) -> std::unique_ptr<Backend> {
                   return std::make_unique<CpuBackend>(options);
                 }},
    BackendMaker{"reference",
                 [](const BackendOptions&) -> std::unique_ptr<Backend> {
                   return std::make_unique<ReferenceBackend>();
                 }},
};

bool has_quantized_values(const Graph& graph) {
  bool found = false;
  for_each_graph(graph, [&](const Graph& one) {
    for (const Value& value : one.values)
      found = found || value.quant || (value.constant && is_8_bit(value.dtype));
  });
  return found;
}

std::vector<BackendStatus> probe_backends(const Settings& settings) {
  std::vector<BackendStatus> statuses;
  for (const BackendMaker& maker : backend_makers) {
    BackendStatus& status = statuses.emplace_back(BackendStatus{std::string(maker.name)});
    try {
      const std::unique_ptr<Backend> backend = maker.make({settings.isa, settings.threads});
      status.detail = backend->description();
      status.available = true;
      if (maker.reason_to_distrust == nullptr) continue;
      const std::string reason = maker.reason_to_distrust(*backend);
      status.detail += reason.empty() ? "; it passed a brief check against the CPU"
                                      : "; auto uses the CPU instead, since " + reason;
    } catch (const Error& error) {
      if (error.fault() != Fault::unavailable) throw;
      status.detail = error.what();
    }
  }
  return statuses;
}

// Runs a graph whose values all have their shapes, as one kernel.
Kernel host_kernel(Graph graph, const BackendOptions& options) {
  for (Node& node : graph.nodes) node.backend = {};
  const auto backends = std::make_shared<Backends>();
  backends->push_back(std::make_unique<CpuBackend>(options));
  backends->push_back(std::make_unique<ReferenceBackend>());
  // The deleter keeps the backends until the program has gone.
  const std::shared_ptr<Program> program(new Program(std::move(graph), *backends),
                                         [backends](Program* made) { delete made; });
  program->attach({});
  return {.run = [program](const Buffers& buffers) {
    const Graph& own = program->graph();
    for (std::size_t i = 0; i < own.inputs.size(); ++i)
      std::memcpy(program->data(own.inputs[i].value), buffers.input(i),
                  own[own.inputs[i].value].bytes());
    for (std::size_t node = 0; node < own.nodes.size(); ++node) program->run_node(node);
    for (std::size_t i = 0; i < own.outputs.size(); ++i)
      std::memcpy(buffers.output(i), program->data(own.outputs[i].value),
                  own[own.outputs[i].value].bytes());
  }};
}

void add_if_trusted(Backends& backends, const BackendMaker& maker, const BackendOptions& options) {
  try {
    BackendOptions own = options;
    own.fallback = [options](const Graph& graph) { return host_kernel(graph, options); };
    std::unique_ptr<Backend> backend = maker.make(own);
    if (maker.reason_to_distrust(*backend).empty()) backends.push_back(std::move(backend));
  } catch (const Error& error) {
    if (error.fault() != Fault::unavailable) throw;
  }
}

}  // namespace

Backends make_backends(const Settings& settings, const Graph& graph,
                       std::shared_ptr<WeightCache> weights) {
  const bool use_blas =
      settings.use_blas.value_or(cpu::Blas::is_faster_here()) && !has_quantized_values(graph);
  const BackendOptions options{settings.isa, settings.threads, use_blas, std::move(weights),
                               within([&] { return parse_cores(settings.cores); }, "cores")};
  const bool automatic = settings.backend.empty() || settings.backend == "auto";
  Backends backends;
  std::string names = "auto";
  for (const BackendMaker& maker : backend_makers) {
    const bool is_fallback = maker.suits == nullptr && (automatic || !backends.empty());
    if (is_fallback || maker.name == settings.backend) {
      backends.push_back(maker.make(options));
    } else if (automatic && backends.empty() && maker.suits(graph)) {
      add_if_trusted(backends, maker, options);
    }
    names += text(", ", maker.name);
  }
  require(!backends.empty(), "unknown backend ", quote(settings.backend), "; expected one of ",
          names);
  return backends;
}

std::vector<BackendStatus> list_backends(const Settings& settings) {
  std::vector<BackendStatus> statuses;
  use_settings(settings, [&](const Settings& all) { statuses = probe_backends(all); });
  return statuses;
}

Backends choose_backends(const Settings& settings, const Graph& graph,
                         std::shared_ptr<WeightCache> weights) {
  Backends backends;
  use_settings(settings, [&](const Settings& all) {
    backends = make_backends(all, graph, std::move(weights));
  });
  return backends;
}

}  // namespace kvant::core
