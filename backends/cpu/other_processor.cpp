#include "backends/cpu/instruction_sets.h"

namespace kvant::core::cpu {

// Built for architectures that have no folder of kernels.
std::vector<InstructionSet> processor_instruction_sets() { return {}; }

}  // namespace kvant::core::cpu
