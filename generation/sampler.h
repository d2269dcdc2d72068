#pragma once

#include <span>

#include "generation/vocabulary.h"

namespace kvant::core::generation {

// They apply in this order, and each default does nothing.
struct SamplingOptions {
  float repetition_penalty = 1;
  std::int32_t repetition_window = 64;
  std::int32_t top_k = 0;
  float top_p = 1;
  float min_p = 0;
  float temperature = 0;  // 0: the likeliest token
  std::uint64_t seed = 0;

  void check() const;
};

// Picks a token by arithmetic that gives the same bits everywhere.
class Sampler {
 public:
  // The random number depends on the seed and on the length of `context` alone.
  Token pick(const SamplingOptions& options, std::span<const float> logits,
             std::span<const Token> context);

 private:
  void penalize(const SamplingOptions& options, std::span<const Token> context);
  void weigh(float best, float temperature);
  void choose_candidates(const SamplingOptions& options, float best);

  std::vector<float> logits_;
  std::vector<float> weights_;
  Tokens candidates_;
};

}  // namespace kvant::core::generation
