#include <cpuid.h>

#include "backends/cpu/instruction_sets.h"
#include "backends/cpu/x86/kernel_sets.h"

namespace kvant::core::cpu {
namespace {

struct X86Features {
  bool avx2 = false;
  bool avxvnni = false;
  bool avx512vnni = false;
  bool avx512vbmi = false;
};

struct CpuidLeaf {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;

  CpuidLeaf(unsigned leaf, unsigned subleaf) {
    __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  }
};

bool has_bits(unsigned word, unsigned bits) { return (word & bits) == bits; }

X86Features detect_features() {
  if (!has_bits(CpuidLeaf(1, 0).ecx, bit_OSXSAVE | bit_AVX | bit_FMA)) return {};
  // The kernel must also save the wide registers.
  unsigned saved_state = 0;
  asm("xgetbv" : "=a"(saved_state) : "c"(0) : "edx");
  const CpuidLeaf extended(7, 0);
  X86Features features;
  features.avx2 = has_bits(saved_state, 0x06) && has_bits(extended.ebx, bit_AVX2);
  features.avxvnni =
      features.avx2 && extended.eax >= 1 && has_bits(CpuidLeaf(7, 1).eax, bit_AVXVNNI);
  features.avx512vnni =
      features.avx2 && has_bits(saved_state, 0xe6) && has_bits(extended.ecx, bit_AVX512VNNI) &&
      has_bits(extended.ebx, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL | bit_BMI2);
  features.avx512vbmi = features.avx512vnni && has_bits(extended.ecx, bit_AVX512VBMI);
  return features;
}

// Asked once: in a virtual machine each CPUID is a trip to the hypervisor.
const X86Features& x86_features() {
  static const X86Features features = detect_features();
  return features;
}

void add_avx512_kernels(MicroKernels& kernels) {
  add_avx512vnni_kernels(kernels);
  if (x86_features().avx512vbmi) add_avx512vbmi_kernels(kernels);
}

}  // namespace

std::vector<InstructionSet> processor_instruction_sets() {
  return {{"avx2", x86_features().avx2, add_avx2_kernels},
          {"avxvnni", x86_features().avxvnni, add_avxvnni_kernels},
          {"avx512vnni", x86_features().avx512vnni, add_avx512_kernels}};
}

}  // namespace kvant::core::cpu
