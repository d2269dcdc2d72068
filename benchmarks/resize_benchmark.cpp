// Usage: resize_benchmark MODEL
// For a text encoder, whose inputs are all int64 [1, tokens]: what a call costs if it has another
// length than the one before, over what it costs with the same length.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <kvant/kvant.hpp>

namespace {

constexpr std::int64_t shortest = 4;
constexpr std::int64_t longest = 44;
constexpr int rounds = 9;

double seconds_for(kvant::Runner& runner, std::size_t inputs, std::int64_t tokens) {
  const auto start = std::chrono::steady_clock::now();
  for (std::size_t i = 0; i < inputs; ++i) runner.resize_input(i, {1, tokens});
  for (std::size_t i = 0; i < inputs; ++i)
    std::fill_n(static_cast<std::int64_t*>(runner.input(i).data()), tokens, 1);
  runner.run();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double ratio_over_all_lengths(kvant::Runner& runner, std::size_t inputs) {
  double changed = 0;
  double repeated = 0;
  for (std::int64_t tokens = shortest; tokens <= longest; ++tokens) {
    changed += seconds_for(runner, inputs, tokens);
    repeated += seconds_for(runner, inputs, tokens);
  }
  return changed / repeated;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

}  // namespace

int main(int count, char** arguments) {
  try {
    if (count != 2) throw std::invalid_argument("usage: resize_benchmark MODEL");
    const auto model = kvant::Model::load(arguments[1]);
    std::vector<double> first;
    std::vector<double> again;
    for (int round = 0; round < rounds; ++round) {
      kvant::Runner runner(model, {"cpu", 1});
      seconds_for(runner, model.input_count(), longest + 1);  // packs the weights
      first.push_back(ratio_over_all_lengths(runner, model.input_count()));
      again.push_back(ratio_over_all_lengths(runner, model.input_count()));
    }
    std::printf("a length that the runner has had: %.2f\none that it has not: %.2f\n",
                median(again), median(first));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
