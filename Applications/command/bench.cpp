#include <algorithm>
#include <numeric>

#include "Applications/command/app_runner.h"
#include "Applications/command/bench_tokens.h"
#include "Applications/command/command_list.h"
#include "Applications/command/input/inputs.h"
#include "Applications/command/profile.h"
#include "Applications/command/report.h"
#include "Applications/command/stopwatch.h"

namespace kvant::core::command {
namespace {

double time_one_run(AppRunner& runner) {
  const Stopwatch watch;
  runner.run();
  return watch.milliseconds();
}

// Sorted. With `runs` at 0, it goes on for about a second.
std::vector<double> time_runs(AppRunner& runner, int runs) {
  constexpr std::size_t fewest = 5;
  constexpr std::size_t most = 100'000;
  std::vector<double> times;
  const Stopwatch total;
  const auto enough = [&] {
    if (runs > 0) return std::ssize(times) >= runs;
    return times.size() >= most || (times.size() >= fewest && total.milliseconds() > 1000);
  };
  while (!enough()) times.push_back(time_one_run(runner));
  std::sort(times.begin(), times.end());
  return times;
}

class BenchCommand final : public Command {
 public:
  Usage usage() override {
    return {"bench",
            "Time a model",
            "kvant bench model.tflite --threads 2 --runs 200",
            {model_.options(),
             {model_.entry_option()},
             {{"INPUT", &paths_, "One .npy file or picture for each input; by default, noise"},
              {"--runs", &runs_, "How many runs to time; by default, a second's worth", "N"},
              {"--prompt-tokens", &prompt_tokens_, "For a language model; by default, 128", "N"},
              {"--new-tokens", &new_tokens_, "For a language model; by default, 32", "N"},
              {"--profile", &profile_, "Also show each layer's time, kernel and rate"}},
             reader_.options(),
             settings_.options(),
             json_option(json_)}};
  }

  void run() override {
    const Stopwatch loading;
    const std::shared_ptr<kvant_model> model = load_as_app(model_);
    const bool is_language_model =
        kvant_model_metadata(model.get(), "general.architecture", nullptr) != nullptr;
    const bool names_inputs = !paths_.empty() || !model_.entry_name.empty();
    if (prompt_tokens_ > 0 || new_tokens_ > 0 || (is_language_model && !names_inputs)) {
      if (names_inputs)
        throw UsageError("--prompt-tokens and --new-tokens take no INPUT or --entry");
#ifdef KVANT_WITH_GENERATION
      return TokenBench{prompt_tokens_, new_tokens_, runs_, profile_, json_}.run(
          model.get(), model_.path, settings_.settings(), loading);
#else
      fail(Fault::unsupported, "this build has no generation; give the model's inputs");
#endif
    }
    AppRunner runner(model, model_.entry_name, settings_.settings());
    reader_.probe_with(runner.shape_probe());
    const double load_ms = loading.milliseconds() + prepare_and_feed(runner);
    const double first_ms = time_one_run(runner);
    report(runner, load_ms, first_ms, time_runs(runner, runs_));
  }

 private:
  // Returns the time that a model with dynamic inputs takes to prepare for them.
  double prepare_and_feed(AppRunner& runner) const {
    const Graph& graph = runner.interface();
    const std::vector<Tensor> inputs =
        paths_.empty() ? noise_for(graph)
                       : InputFrames(reader_.read_run(paths_, graph, 0), graph).frame(0);
    const Stopwatch preparing;
    runner.resize_for(inputs);
    const double milliseconds = preparing.milliseconds();
    runner.feed(inputs);
    return milliseconds;
  }

  void report(AppRunner& runner, double load_ms, double first_ms,
              const std::vector<double>& times) const {
    const std::size_t count = times.size();
    const double median = median_of_sorted(times);
    const double mean = std::reduce(times.begin(), times.end()) / static_cast<double>(count);
    const double p90 = times[count * 9 / 10];
    const std::string backend = runner.backend();
    const std::size_t arena = runner.profile(0)->arena_bytes;
    const std::int64_t peak_memory = peak_resident_bytes();
    std::optional<Profile> profile;
    if (profile_) profile.emplace(*runner.profile(std::min<std::size_t>(count, 501)));
    if (json_) {
      Json report = bench_heading(model_.path, backend);
      report.add_members_of(Json::object({{"runs", count},
                                          {"load_ms", load_ms},
                                          {"first_run_ms", first_ms},
                                          {"median_ms", median},
                                          {"mean_ms", mean},
                                          {"min_ms", times.front()},
                                          {"p90_ms", p90},
                                          {"max_ms", times.back()},
                                          {"arena_bytes", arena},
                                          {"peak_resident_bytes", peak_memory},
                                          {"profile", profile ? profile->json() : Json()}}));
      return print_json(report);
    }
    const auto ms = [](double time) { return with_decimals(time, 3) + " ms"; };
    say(printable(model_.path), " on ", backend);
    print_table({{"median", ms(median), text(count, " runs")},
                 {"fastest", ms(times.front())},
                 {"90% within", ms(p90)},
                 {"slowest", ms(times.back())},
                 {"load", ms(load_ms), "from opening the file to ready"},
                 {"first run", ms(first_ms)},
                 {"arena", with_prefix(static_cast<double>(arena), "B")},
                 {"peak memory", with_prefix(static_cast<double>(peak_memory), "B")}},
                "lrl");
    if (profile) profile->print();
  }

  ModelArgument model_;
  SettingsArguments settings_;
  InputReader reader_;
  std::vector<std::string> paths_;
  int runs_ = 0;
  int prompt_tokens_ = 0;
  int new_tokens_ = 0;
  bool json_ = false;
  bool profile_ = false;
};

}  // namespace

std::unique_ptr<Command> make_bench_command() { return std::make_unique<BenchCommand>(); }

}  // namespace kvant::core::command
