#pragma once

#include <string>
#include <vector>

#include "backends/cpu/micro_kernels.h"

namespace kvant::core::cpu {

struct InstructionSet {
  const char* name;
  bool present;  // on this processor
  const KernelSet* kernels;
  const KernelSet* extension = nullptr;  // that this processor has too
};

// Those beyond `portable`, the best last. Each architecture's folder defines it.
std::vector<InstructionSet> processor_instruction_sets();
extern const KernelSet portable_kernels;

// The names that `micro_kernels` accepts on this processor, the best last.
std::vector<std::string> available_instruction_sets();
// The kernels of the named set; with no name, of the best one.
MicroKernels micro_kernels(const std::string& isa);

}  // namespace kvant::core::cpu
