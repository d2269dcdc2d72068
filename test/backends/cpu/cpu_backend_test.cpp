#include "backends/cpu/cpu_backend.h"

#include "backends/cpu/instruction_sets.h"
#include "layers/math/compare.h"
#include "layers/math/reduce.h"
#include "layers/math/unary.h"
#include "layers/nn/convolution.h"
#include "layers/nn/paged_attention.h"
#include "layers/nn/pooling.h"
#include "layers/nn/resize.h"
#include "test/backends/backend_suite.h"

namespace kvant::core::testing {
namespace {

bool may_leave(const Layer& layer, const Operands& operands) {
  const Operand& input = operands.input(0);
  const Operand& output = operands.output();
  if (layer.as<TransposedConvolution>() != nullptr) return is_4_bit(operands.input(1).dtype);
  if (const auto* convolution = layer.as<Convolution>())
    return input.shape.rank() == 5 && convolution->options.dynamic != GemmOptions::Dynamic::off;
  if (layer.as<Select>() != nullptr || layer.as<AppendPages>() != nullptr) return true;
  if (layer.as<Lookup>() != nullptr)
    return bits_of(output.dtype) == 16 || bits_of(output.dtype) == 64;
  const bool has_wide_codes = bits_of(input.dtype) == 16 || bits_of(output.dtype) == 16;
  const bool has_odd_scale = input.quant.scale() < 1e-9F || output.quant.scale() < 1e-9F;
  const bool has_odd_codes = has_wide_codes || has_odd_scale;
  if (layer.as<Resize>() != nullptr) return has_odd_codes || input.shape == output.shape;
  if (const auto* extreme = layer.as<ArgExtreme>()) return extreme->last_of_equals;
  return (layer.as<Reduce>() != nullptr || layer.as<Pooling>() != nullptr) && has_odd_scale;
}

// With three threads, even the smallest layers are shared, and cut up as if caches were tiny.
std::vector<BackendUnderTest> every_instruction_set() {
  std::vector<BackendUnderTest> backends;
  for (const std::string& isa : cpu::available_instruction_sets()) {
    backends.push_back(
        {isa, [isa] { return std::make_unique<CpuBackend>(BackendOptions{isa, 1}); }, may_leave});
    backends.push_back({isa + "_in_pieces",
                        [isa] {
                          auto backend = std::make_unique<CpuBackend>(BackendOptions{isa, 3});
                          backend->context().least_shared_cycles = 0;
                          backend->context().caches = {1024, 4096};
                          return backend;
                        },
                        may_leave});
  }
  return backends;
}

INSTANTIATE_TEST_SUITE_P(Cpu, BackendSuite, ::testing::ValuesIn(every_instruction_set()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace kvant::core::testing
