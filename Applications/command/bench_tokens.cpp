#include "Applications/command/bench_tokens.h"

#include <algorithm>

#include "Applications/command/app_generator.h"
#include "Applications/command/profile.h"
#include "Applications/command/report.h"
#include "tensor/random_bits.h"

namespace kvant::core::command {
namespace {

// Rounds begin with different tokens, so that none reuses the cache.
const kvant_generation& run_round(const AppGenerator& generator, std::int64_t vocabulary, int round,
                                  int prompt_tokens, int steps) {
  std::vector<std::int32_t> prompt(prompt_tokens);
  for (int i = 0; i < prompt_tokens; ++i)
    prompt[i] = static_cast<std::int32_t>((i == 0 ? round : random_bits(round, i)) % vocabulary);
  const kvant_generation_options options{
      .struct_size = sizeof options, .max_new_tokens = steps + 1, .ignore_end = 1};
  generator.check(
      kvant_generator_start_tokens(generator.get(), prompt.data(), prompt.size(), &options));
  return generator.finish([](std::string_view /*text*/) {});
}

}  // namespace

void TokenBench::run(const kvant_model* model, const std::string& path, const Settings& settings,
                     const Stopwatch& loading) const {
  const AppGenerator generator(model, path, settings);
  const kvant_shape logits = kvant_tensor_shape(kvant_model_output(model, 0));
  const std::int64_t vocabulary = logits.rank == 3 ? max<std::int64_t>(logits.dims[2], 1) : 1;
  const int prompt = prompt_tokens > 0 ? prompt_tokens : 128;
  const int steps = new_tokens > 0 ? new_tokens : 32;
  const int rounds = runs > 0 ? runs : 3;
  run_round(generator, vocabulary, 0, 1, 0);
  const double load_ms = loading.milliseconds();

  std::vector<double> prompt_rates;
  std::vector<double> new_rates;
  std::size_t made_count = 0;
  for (int round = 0; round <= rounds; ++round) {
    // The first only prepares the shapes.
    const kvant_generation& made =
        run_round(generator, vocabulary, round + 1, prompt, round > 0 ? steps : 1);
    if (round == 0) continue;
    prompt_rates.push_back(made.prompt_tokens_per_s);
    new_rates.push_back(made.new_tokens_per_s);
    made_count = made.new_count - 1;
  }
  std::ranges::sort(prompt_rates);
  std::ranges::sort(new_rates);
  const std::int64_t peak_memory = peak_resident_bytes();
  std::optional<Profile> of_new;
  std::optional<Profile> of_prompt;
  if (profiles) {
    of_new.emplace(*profile_of(generator.runner(), 31));
    run_round(generator, vocabulary, rounds + 2, prompt, 0);
    of_prompt.emplace(*profile_of(generator.runner(), 5));
  }

  const std::string backend = kvant_runner_backend(generator.runner());
  if (json) {
    Json report = bench_heading(path, backend);
    report.add_members_of(
        Json::object({{"runs", rounds},
                      {"prompt_tokens", prompt},
                      {"new_tokens", made_count},
                      {"load_ms", load_ms},
                      {"prompt_tokens_per_s", median_of_sorted(prompt_rates)},
                      {"new_tokens_per_s", median_of_sorted(new_rates)},
                      {"peak_resident_bytes", peak_memory},
                      {"profile", of_new ? of_new->json() : Json()},
                      {"prompt_profile", of_prompt ? of_prompt->json() : Json()}}));
    return print_json(report);
  }
  const auto rate = [](const std::vector<double>& rates) {
    return with_decimals(median_of_sorted(rates), 1) + " tokens/s";
  };
  say(printable(path), " on ", backend);
  print_table(
      {{"prompt", rate(prompt_rates), text(prompt, " tokens; the median of ", rounds, " runs")},
       {"new tokens", rate(new_rates), text(made_count, " tokens")},
       {"load", with_decimals(load_ms, 3) + " ms", "from opening the file to a first token"},
       {"peak memory", with_prefix(static_cast<double>(peak_memory), "B")}},
      "lrl");
  if (!of_new || !of_prompt) return;
  say("\nThe prompt's last part:");
  of_prompt->print();
  say("\nThe last new token:");
  of_new->print();
}

}  // namespace kvant::core::command
