#include "backends/cpu/instruction_sets.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace kvant::core::cpu {
namespace {

// Of all architectures, so that a setting from another machine gets the right message.
constexpr std::array known_instruction_sets = {"portable", "avx2",    "avxvnni", "avx512vnni",
                                               "neon",     "dotprod", "i8mm"};

std::vector<InstructionSet> present_sets() {
  std::vector<InstructionSet> sets = {{"portable", true, &portable_kernels}};
  for (const InstructionSet& set : processor_instruction_sets()) {
    if (set.present) sets.push_back(set);
  }
  return sets;
}

// That of the last set that has one. `portable` has them all.
template <class Family>
Family best_of(const std::vector<InstructionSet>& sets, const Family* KernelSet::* family) {
  const Family* best = portable_kernels.*family;
  for (const InstructionSet& set : sets) {
    for (const KernelSet* kernels : {set.kernels, set.extension}) {
      if (kernels != nullptr && kernels->*family != nullptr) best = kernels->*family;
    }
  }
  return *best;
}

template <class Names>
std::string listed(const Names& names) {
  std::string list;
  for (const auto& name : names) list += text(list.empty() ? "" : ", ", name);
  return list;
}

}  // namespace

std::vector<std::string> available_instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet& set : present_sets()) names.emplace_back(set.name);
  return names;
}

MicroKernels micro_kernels(const std::string& isa) {
  std::vector<InstructionSet> sets = present_sets();
  while (!isa.empty() && !sets.empty() && isa != sets.back().name) sets.pop_back();
  if (!sets.empty()) {
    return {best_of(sets, &KernelSet::integer_gemm), best_of(sets, &KernelSet::matvec),
            best_of(sets, &KernelSet::depthwise),    best_of(sets, &KernelSet::float_gemm),
            best_of(sets, &KernelSet::bytes),        best_of(sets, &KernelSet::lookup),
            best_of(sets, &KernelSet::word_lookup),  best_of(sets, &KernelSet::elementwise),
            best_of(sets, &KernelSet::blocks),       best_of(sets, &KernelSet::block_pairs),
            best_of(sets, &KernelSet::half_gemm),    sets.back().name};
  }
  require(std::find(known_instruction_sets.begin(), known_instruction_sets.end(), isa) !=
              known_instruction_sets.end(),
          "unknown instruction set ", quote(isa), "; expected one of ",
          listed(known_instruction_sets));
  fail(Fault::unavailable, "this processor lacks the instruction set ", quote(isa), "; it has ",
       listed(available_instruction_sets()));
}

}  // namespace kvant::core::cpu
