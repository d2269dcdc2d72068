#pragma once

#include <functional>

#include "graph/graph.h"

namespace kvant::core {

// Inputs for a model, read one sample at a time so that they need not all be in memory. They may
// be read several times over.
struct Samples {
  std::int64_t count = 0;
  // One tensor for each input of the model.
  std::function<std::vector<Tensor>(std::int64_t index)> read;
  // Such as a file's name, for messages. Optional.
  std::function<std::string(std::int64_t index)> origin;
  // Whether a sample has nothing to do with the one before, so that state starts afresh. Optional.
  std::function<bool(std::int64_t index)> starts_sequence;

  bool starts_sequence_at(std::int64_t index) const {
    return starts_sequence && starts_sequence(index);
  }
};

// With fewer samples, none is held out.
inline constexpr std::int64_t fewest_samples_to_judge = 8;
inline constexpr std::int64_t most_judged_samples = 64;

// Whether a sample is among those that judge a result, and so must not have shaped it. They are a
// quarter of all, spread evenly.
bool is_held_out(std::int64_t index, std::int64_t count);

using Progress = std::function<void(std::int64_t done, std::int64_t total)>;

// Calls `use` with each sample. Refuses NaN, infinities and an empty set; errors name the sample.
void for_each_sample(
    const Samples& samples,
    const std::function<void(const std::vector<Tensor>&, bool starts_sequence)>& use);

// How an array holds samples for an input: along its first axis, which is the input's own or one
// more. An array with one axis fewer than the input is a single sample.
struct Stacking {
  std::int64_t count = 0;
  Shape sample;

  Stacking(const Shape& array, const Port& input);
  Tensor sample_of(const Tensor& array, std::int64_t index) const;
};

// From one such array for each input of `graph`.
Samples samples_in(const std::vector<Tensor>& arrays, const Graph& graph);

}  // namespace kvant::core
