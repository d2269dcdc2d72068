#include "backends/cpu/cpu_backend.h"

#include "backends/cpu/gemm/weighted_gemm.h"
#include "backends/cpu/instruction_sets.h"
#include "backends/cpu/ops/operators.h"
#include "backends/cpu/passes/passes.h"
#include "graph/optimizing/compose_tables.h"

namespace kvant::core {

CpuBackend::CpuBackend(const BackendOptions& options)
    : CpuBackend(options, cpu::usable_processors(options.threads, options.cores)) {}

CpuBackend::CpuBackend(const BackendOptions& options, const cpu::Processors& processors)
    : context_{cpu::micro_kernels(options.isa),
               cpu::core_caches(),
               options.threads > 0 || processors.count == 1
                   ? std::make_shared<cpu::ThreadPool>(processors.count, processors.preferred)
                   : cpu::ThreadPool::shared(processors.count, processors.preferred),
               options.weights,
               options.use_blas,
               processors.uneven},
      cores_(options.cores) {}

void CpuBackend::begin_run() noexcept {
  context_.cancelled = &CancelScope::current();
  context_.pool->begin_run();
  if (!cores_.empty()) visit_.emplace(cores_);
}

void CpuBackend::end_run() noexcept {
  visit_.reset();
  context_.pool->end_run();
}

std::string CpuBackend::description() const {
  const int threads = context_.pool->usable_threads();
  return text(context_.kernels.isa, ", ", threads, threads == 1 ? " thread" : " threads");
}

bool CpuBackend::claims(const Layer& layer, const Operands& operands) const {
  return static_cast<bool>(cpu::find_factory(layer, operands, context_.packing));
}

void CpuBackend::optimize(Graph& graph) const {
  cpu::arrange_axes(graph);
  cpu::unify_signs(graph,
                   context_.kernels.gemm.format.signed_activations ? DType::int8 : DType::uint8);
  compose_tables(graph, [](const Node& node) { return cpu::is_on_host(node); });
  cpu::fuse_attention(graph, context_.caches);
  // Only kernels that keep packed weights take an epilogue.
  if (context_.packing != Packing::sparing) {
    cpu::fuse_epilogues(graph);
    cpu::share_dynamic_codes(graph);
  }
  if (context_.packing == Packing::fastest && context_.weights->size() == 0)
    context_.weights->expect(cpu::packed_weight_bytes(graph, context_.kernels));
  cpu::chain_row_tiles(graph, context_.caches, !context_.use_blas);
}

Kernel CpuBackend::prepare(const Layer& layer, const Operands& operands) {
  const cpu::KernelFactory factory = cpu::find_factory(layer, operands, context_.packing);
  if (!factory) fail(Fault::unsupported, "the cpu backend does not run it");
  context_.thread_memory.begin_kernel();
  Kernel kernel = factory(context_);
  context_.thread_memory.end_kernel(context_.pool->threads());
  kernel.name = text(kernel.name, " ", context_.kernels.isa);
  return kernel;
}

}  // namespace kvant::core
