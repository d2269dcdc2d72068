#pragma once

#include <gtest/gtest.h>

#include "graph/builder.h"
#include "runtime/runner.h"

namespace kvant::core::testing {

// Resolves `layer` for these inputs and runs its reference computation.
QuantizedTensor compute(const Layer& layer, const std::vector<QuantizedTensor>& inputs,
                        const Encoding& output = {});
std::vector<QuantizedTensor> compute_all(const Layer& layer,
                                         const std::vector<QuantizedTensor>& inputs,
                                         const std::vector<Encoding>& outputs);

std::vector<QuantizedTensor> run_graph(const Graph& graph, const std::vector<Tensor>& inputs,
                                       const Settings& settings = {.backend = "reference"});

// Adds an `If` whose branches are what these two add. Each returns its one result.
ValueId add_if(Graph& graph, ValueId condition, const std::function<ValueId()>& if_true,
               const std::function<ValueId()>& if_false);

// Says where two tensors first differ.
::testing::AssertionResult identical(const QuantizedTensor& actual,
                                     const QuantizedTensor& expected);

// Passes if `action` throws an `Error` whose message holds `words`.
::testing::AssertionResult fails_with(const std::function<void()>& action, std::string_view words);

}  // namespace kvant::core::testing
