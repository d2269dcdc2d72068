#pragma once

#include "runtime/runner.h"

namespace kvant::core::testing {

// Convolutions, a sum, pooling and a matmul on [any, any, any, 8], in int8 or float32.
Graph small_network(DType dtype);
// With this many rows and columns, a runner shares the work between its threads.
inline constexpr std::int64_t shared_side = 64;

// Shares every layer between its threads, however small it is.
Runner eager_runner(const std::shared_ptr<const Model>& model, int threads,
                    const std::string& isa = {});

}  // namespace kvant::core::testing
