#pragma once

#include "test/support/gguf_writer.h"
#include "test/support/random.h"
#include "test/support/running.h"

namespace kvant::core::testing {

std::shared_ptr<const Model> model_of(const GgufWriter& file);

// Runs a language model's `step` entry, with a cache of so many pages that starts as garbage.
class Stepper {
 public:
  Stepper(const std::shared_ptr<const Model>& model, const Settings& settings, std::int64_t pages);

  std::vector<float> feed(const Ints& tokens, std::int64_t position);
  Runner& runner() { return runner_; }

 private:
  Runner runner_;
  std::vector<Tensor> caches_;
};

// Feeds a random prompt in random parts, and compares with the reference backend on all of it.
void expect_steps_match_whole(const std::shared_ptr<const Model>& model, const Settings& settings,
                              Random& random);

}  // namespace kvant::core::testing
