#include "generation/sampler.h"

#include <numeric>

#include "tensor/math.h"
#include "tensor/random_bits.h"

namespace kvant::core::generation {
namespace {

// NaN if any is. It compares integers in the floats' order, since that vectorizes.
float largest_logit(std::span<const float> logits) {
  const auto ordered = [](std::int32_t bits) { return bits ^ (bits >> 31 & INT32_MAX); };
  std::int32_t largest = INT32_MIN;
  for (const float logit : logits)
    largest = max(largest, is_nan(logit) ? INT32_MAX : ordered(bit_cast<std::int32_t>(logit)));
  return bit_cast<float>(ordered(largest));
}

}  // namespace

void SamplingOptions::check() const {
  require(temperature >= 0 && temperature < infinity, "the temperature is ", temperature,
          "; expected 0 or more");
  require(top_k >= 0, "top-k is ", top_k, "; expected 0 or more");
  require(top_p > 0 && top_p <= 1, "top-p is ", top_p, "; expected more than 0, and at most 1");
  require(min_p >= 0 && min_p <= 1, "min-p is ", min_p, "; expected 0 to 1");
  require(repetition_penalty > 0 && repetition_penalty < infinity, "the repetition penalty is ",
          repetition_penalty, "; expected a positive number");
  require(repetition_window >= 0, "the repetition window is ", repetition_window,
          "; expected 0 or more");
}

void Sampler::penalize(const SamplingOptions& options, std::span<const Token> context) {
  const auto recent =
      context.last(min<std::int64_t>(std::ssize(context), options.repetition_window));
  candidates_.assign(recent.begin(), recent.end());
  std::ranges::sort(candidates_);
  candidates_.erase(std::unique(candidates_.begin(), candidates_.end()), candidates_.end());
  for (const Token token : candidates_) {
    float& logit = logits_[token];
    logit = logit > 0 ? logit / options.repetition_penalty : logit * options.repetition_penalty;
  }
}

// The candidates' odds, beside 1 for the best.
void Sampler::weigh(float best, float temperature) {
  weights_.resize(candidates_.size());
  for (std::size_t i = 0; i < weights_.size(); ++i) weights_[i] = logits_[candidates_[i]];
  for (float& weight : weights_) weight = math::exp((weight - best) / temperature);
}

// Leaves them in an order that depends only on the logits.
void Sampler::choose_candidates(const SamplingOptions& options, float best) {
  const auto is_likelier = [&](Token a, Token b) {
    return logits_[a] != logits_[b] ? logits_[a] > logits_[b] : a < b;
  };
  const auto drop_below = [&](float odds) {
    const float lowest = best + min(math::log(odds), 0.0F);
    std::erase_if(candidates_, [&](Token token) { return logits_[token] < lowest; });
  };
  candidates_.resize(logits_.size());
  std::iota(candidates_.begin(), candidates_.end(), 0);
  if (options.top_k > 0 && options.top_k < std::ssize(candidates_)) {
    std::partial_sort(candidates_.begin(), candidates_.begin() + options.top_k, candidates_.end(),
                      is_likelier);
    candidates_.resize(options.top_k);
  }
  if (options.top_p < 1) {
    weigh(best, 1);
    const double wanted = options.top_p * std::accumulate(weights_.begin(), weights_.end(), 0.0);
    // All of these together are too few to matter, so they need no sorting.
    drop_below((1 - options.top_p) / static_cast<float>(candidates_.size()));
    std::ranges::sort(candidates_, is_likelier);
    weigh(best, 1);
    std::size_t kept = 0;
    for (double sum = 0; kept < weights_.size() && sum < wanted; ++kept) sum += weights_[kept];
    candidates_.resize(kept);
  }
  if (options.min_p > 0) drop_below(options.min_p);
}

Token Sampler::pick(const SamplingOptions& options, std::span<const float> logits,
                    std::span<const Token> context) {
  if (options.repetition_penalty != 1 || options.temperature > 0) {
    logits_.assign(logits.begin(), logits.end());
    logits = logits_;
  }
  if (options.repetition_penalty != 1) penalize(options, context);
  const float best = largest_logit(logits);
  if (!(best > -infinity && best < infinity))
    fail(Fault::bad_file, "its best logit is ", best, ", so its weights are damaged");
  if (options.temperature == 0)
    return static_cast<Token>(std::ranges::find(logits, best) - logits.begin());

  choose_candidates(options, best);
  weigh(best, options.temperature);
  const double share =
      static_cast<double>(random_bits(options.seed, context.size()) >> 11) * 0x1p-53;
  const double mark = share * std::accumulate(weights_.begin(), weights_.end(), 0.0);
  std::size_t index = 0;
  for (double sum = weights_[0]; sum <= mark && index + 1 < weights_.size();)
    sum += weights_[++index];
  return candidates_[index];
}

}  // namespace kvant::core::generation
