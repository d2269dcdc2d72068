#pragma once

#include "backends/cpu/context.h"

namespace kvant::core::cpu {

// The two lines that give every entry of a `Lookup` from bytes to bytes, if there are such.
std::optional<PiecewiseLinear> fit_piecewise_linear(const Operands& lookup);

inline void look_up(const MicroKernels& kernels, const std::optional<PiecewiseLinear>& line,
                    const std::uint8_t* table, const std::uint8_t* input, std::uint8_t* output,
                    Count count) {
  if (line && kernels.apply_piecewise_linear != nullptr)
    return kernels.apply_piecewise_linear(*line, input, output, count);
  kernels.lookup_bytes(table, input, output, count);
}

}  // namespace kvant::core::cpu
