#include "generation/sampler.h"

#include <cmath>
#include <numeric>

#include "generation/text_stream.h"
#include "test/support/running.h"

namespace kvant::core::generation {
namespace {

using testing::fails_with;

void expect_shares(SamplingOptions options, std::vector<double> odds, const Tokens& context = {}) {
  const std::vector<float> logits = {std::log(2.0F), std::log(8.0F), -INFINITY, 0, std::log(4.0F)};
  constexpr int draws = 20'000;
  Sampler sampler;
  std::vector<double> shares(logits.size());
  for (options.seed = 0; options.seed < draws; ++options.seed)
    shares[sampler.pick(options, logits, context)] += 1.0 / draws;
  const double total = std::accumulate(odds.begin(), odds.end(), 0.0);
  for (std::size_t i = 0; i < odds.size(); ++i) {
    const double share = odds[i] / total;
    EXPECT_NEAR(shares[i], share, 4 * std::sqrt(share * (1 - share) / draws) + 1e-9)
        << "token " << i;
  }
}

TEST(Sampler, DrawsWithTheOddsThatItsOptionsLeave) {
  expect_shares({}, {0, 1, 0, 0, 0});
  expect_shares({.temperature = 1}, {2, 8, 0, 1, 4});
  expect_shares({.temperature = 0.5F}, {4, 64, 0, 1, 16});
  expect_shares({.temperature = 1e-40F}, {0, 1, 0, 0, 0});
  expect_shares({.top_k = 2, .temperature = 1}, {0, 8, 0, 0, 4});
  expect_shares({.top_p = 0.81F, .temperature = 1}, {2, 8, 0, 0, 4});
  expect_shares({.top_k = 3, .top_p = 0.81F, .temperature = 1}, {0, 8, 0, 0, 4});
  expect_shares({.top_p = 1e-9F, .temperature = 9}, {0, 1, 0, 0, 0});
  expect_shares({.min_p = 0.2F, .temperature = 0.5F}, {4, 64, 0, 0, 16});
  expect_shares({.min_p = 1, .temperature = 1}, {0, 1, 0, 0, 0});
  expect_shares({.repetition_penalty = 3, .repetition_window = 2, .temperature = 1},
                {2, 2, 0, 1, 4}, {4, 1, 1});
  expect_shares({.repetition_penalty = 3}, {0, 0, 0, 0, 1}, {1});
}

TEST(Sampler, TakesTheFirstOfEqualsAndRefusesNan) {
  EXPECT_EQ(Sampler().pick({}, std::vector{-3.0F, -1.0F, -1.0F}, {}), 1);
  EXPECT_TRUE(fails_with([] { Sampler().pick({}, std::vector{1.0F, -NAN}, {}); }, "damaged"));
  EXPECT_TRUE(fails_with([] { SamplingOptions{.temperature = NAN}.check(); }, "temperature"));
  EXPECT_TRUE(fails_with([] { SamplingOptions{.top_p = 2}.check(); }, "top-p is 2"));
}

// The text after each piece, with a bar between.
std::string streamed(const std::vector<std::string>& pieces,
                     std::vector<std::string> stop_words = {}) {
  TextStream stream(std::move(stop_words));
  std::string shown;
  for (const std::string& piece : pieces) {
    const bool has_stopped = stream.add(piece);
    shown += stream.take_new_text() + "|";
    if (has_stopped) break;
  }
  stream.finish();
  return shown + stream.take_new_text();
}

TEST(TextStream, GivesWholeCharactersOnly) {
  EXPECT_EQ(streamed({"a\xf0\x9f", "\xa6", "\x99!"}), "a||🦙!|");
  EXPECT_EQ(streamed({"\xa6", "\xc3", "a\xff", "\xe6\x9d"}), "\ufffd||\ufffda\ufffd||\ufffd");
}

TEST(TextStream, HoldsBackWhatMayBeAStopWord) {
  EXPECT_EQ(streamed({"a EN", "Ding", "more"}, {"END"}), "a ||");
  EXPECT_EQ(streamed({"EEN", "EN", "x", "E"}, {"END"}), "E|EN|ENx||E");
  EXPECT_EQ(streamed({"one two three"}, {"three", "two"}), "one |");
  EXPECT_TRUE(fails_with([] { streamed({}, {""}); }, "a stop word has 0 bytes"));
}

}  // namespace
}  // namespace kvant::core::generation
