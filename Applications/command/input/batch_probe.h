#pragma once

#include "runtime/runner.h"

namespace kvant::core::command {

// Whether the model runs on inputs of these shapes. One row of a sequence may be too few for it.
bool accepts_rows(Runner& runner, const std::vector<Tensor>& inputs);

// Whether the model treats two rows of a dynamic first axis as one sequence rather than as a batch.
// Files do not say, so it runs them together and apart. If in doubt, they are a batch.
bool reads_rows_as_sequence(Runner& runner, const std::vector<Tensor>& first,
                            const std::vector<Tensor>& second, const std::vector<Tensor>& both);

}  // namespace kvant::core::command
