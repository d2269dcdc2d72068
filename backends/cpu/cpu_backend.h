#pragma once

#include "backends/cpu/context.h"

namespace kvant::core {

// Tuned kernels for the best instruction set that the processor has and the options allow.
class CpuBackend final : public Backend {
 public:
  static constexpr std::string_view backend_name = "cpu";

  explicit CpuBackend(const BackendOptions& options);

  std::string_view name() const override { return backend_name; }
  std::string description() const override;
  void set_packing(Packing packing) override { context_.packing = packing; }
  bool claims(const Layer& layer, const Operands& operands) const override;
  void optimize(Graph& graph) const override;
  Kernel prepare(const Layer& layer, const Operands& operands) override;
  void begin_run() noexcept override;
  void end_run() noexcept override;

  cpu::Context& context() { return context_; }
  const cpu::Context& context() const { return context_; }

 private:
  CpuBackend(const BackendOptions& options, const cpu::Processors& processors);

  cpu::Context context_;
  std::vector<int> cores_;
  std::optional<cpu::Visit> visit_;
};

}  // namespace kvant::core
