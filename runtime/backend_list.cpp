#include "runtime/backend_list.h"

#include <algorithm>
#include <array>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/gemm/blas.h"
#include "backends/reference/reference_backend.h"
#include "graph/subgraph.h"
#include "runtime/cuda_module.h"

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

void add_if_trusted(Backends& backends, const BackendMaker& maker, const BackendOptions& options) {
  try {
    std::unique_ptr<Backend> backend = maker.make(options);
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
