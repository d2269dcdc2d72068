#include "backends/cpu/cpu_backend.h"

#include "backends/cpu/instruction_sets.h"
#include "test/backends/backend_suite.h"

namespace kvant::core::testing {
namespace {

// With three threads, even the smallest layers are shared, and cut up as if caches were tiny.
std::vector<BackendUnderTest> every_instruction_set() {
  std::vector<BackendUnderTest> backends;
  for (const std::string& isa : cpu::available_instruction_sets()) {
    backends.push_back(
        {isa, [isa] { return std::make_unique<CpuBackend>(BackendOptions{isa, 1}); }});
    backends.push_back({isa + "_in_pieces", [isa] {
                          auto backend = std::make_unique<CpuBackend>(BackendOptions{isa, 3});
                          backend->context().least_shared_cycles = 0;
                          backend->context().caches = {1024, 4096};
                          return backend;
                        }});
  }
  return backends;
}

INSTANTIATE_TEST_SUITE_P(Cpu, BackendSuite, ::testing::ValuesIn(every_instruction_set()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace kvant::core::testing
