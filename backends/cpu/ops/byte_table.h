#pragma once

#include "backends/cpu/context.h"

namespace kvant::core::cpu {

// The two lines that give every entry of a `Lookup` from bytes to bytes, if there are such.
std::optional<BentLine> fit_bent_line(const Signature& lookup);

inline void look_up(const MicroKernels& kernels, const std::optional<BentLine>& line,
                    const std::uint8_t* table, const std::uint8_t* input, std::uint8_t* output,
                    Count count) {
  if (line && kernels.follow_bent_line != nullptr)
    return kernels.follow_bent_line(*line, input, output, count);
  kernels.lookup_bytes(table, input, output, count);
}

}  // namespace kvant::core::cpu
