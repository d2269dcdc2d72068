#include "backends/cpu/instruction_sets.h"
#include "backends/cpu/x86/kernel_sets.h"

namespace kvant::core::cpu {

// The compiler's runtime reads CPUID, and checks that the kernel saves the wide registers.
std::vector<InstructionSet> processor_instruction_sets() {
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("f16c");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("bmi2");
  return {{"avx2", avx2, &avx2_kernels},
          {"avxvnni", avx2 && __builtin_cpu_supports("avxvnni"), &avxvnni_kernels},
          {"avx512vnni", avx512, &avx512vnni_kernels,
           __builtin_cpu_supports("avx512vbmi") ? &avx512vbmi_kernels : nullptr}};
}

}  // namespace kvant::core::cpu
