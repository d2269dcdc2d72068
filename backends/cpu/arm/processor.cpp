#include <sys/auxv.h>

#include "backends/cpu/arm/kernel_sets.h"
#include "backends/cpu/instruction_sets.h"

namespace kvant::core::cpu {

// Linux reports only what every core has, so a thread may move between big and little ones. The
// bits are spelled out because older C libraries do not name them all.
std::vector<InstructionSet> processor_instruction_sets() {
  const auto has = [](unsigned long word, int bit) { return (getauxval(word) >> bit & 1) != 0; };
#ifdef __aarch64__
  const bool dotprod = has(AT_HWCAP, 20);
  return {{"neon", has(AT_HWCAP, 1), &neon_kernels},
          {"dotprod", dotprod, &dotprod_kernels},
          {"i8mm", dotprod && has(AT_HWCAP2, 13), &i8mm_kernels}};
#else
  return {{"neon", has(AT_HWCAP, 12), &neon_kernels}};
#endif
}

}  // namespace kvant::core::cpu
