#include "Applications/command/profile.h"

#include <algorithm>

#include "Applications/command/report.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/peak.h"

namespace kvant::core::command {
namespace {

constexpr std::size_t most_profiled_runs = 501;

double cpu_peak(const Backends& backends) {
  if (backends.front()->name() != CpuBackend::backend_name) return 0;
  const cpu::Context& context = static_cast<const CpuBackend&>(*backends.front()).context();
  return cpu::measure_integer_peak(context.kernels) * context.pool.threads();
}

// Names grow to the left, so their ends say most.
std::string name_ending(const std::string& name) {
  constexpr std::size_t longest = 36;
  return name.size() <= longest ? printable(name)
                                : "..." + printable(name.substr(name.size() - longest));
}

}  // namespace

Profile::Profile(Runner& runner, std::size_t runs) : peak_(cpu_peak(runner.backends())) {
  std::vector<std::vector<double>> seconds(std::min(runs, most_profiled_runs),
                                           std::vector<double>(runner.program().step_count()));
  for (std::vector<double>& by_step : seconds) runner.run(by_step);
  std::size_t steps = 0;
  runner.program().for_each_step([&](const Program& program, std::size_t index) {
    const std::size_t step = steps++;
    const Graph& graph = program.graph();
    const Node& node = graph.nodes[index];
    const std::string& kernel = program.kernel_name(index);
    if (kernel.empty()) return;
    std::vector<double> times(seconds.size());
    std::transform(seconds.begin(), seconds.end(), times.begin(),
                   [&](const auto& by_step) { return by_step[step]; });
    std::sort(times.begin(), times.end());
    if (times.back() == 0 && &program != &runner.program()) return;  // its branch was not taken
    const Operands operands = graph.operands(node);
    const bool is_deferred = !graph.has_shapes(node);
    const Row& row = rows_.emplace_back(
        Row{node.name.empty() ? std::string(node.layer.name()) : node.name,
            kernel == "reference" ? text("reference ", node.layer.name()) : kernel,
            is_deferred ? ""
                        : text(operands.has_input(0) ? operands.input(0).shape : Shape{}, " > ",
                               operands.output().shape),
            std::max(times[times.size() / 2] * 1e3, 1e-6),
            is_deferred ? 0 : node.layer.multiply_accumulates(operands)});
    total_.milliseconds += row.milliseconds;
    total_.multiply_accumulates += row.multiply_accumulates;
  });
}

std::vector<std::string> Profile::cells(const Row& row) const {
  const bool multiplies = row.multiply_accumulates > 0;
  return {name_ending(row.name),
          row.kernel,
          row.shapes,
          with_decimals(row.milliseconds * 1e3, 1),
          with_decimals(100 * row.milliseconds / total_.milliseconds, 1) + "%",
          multiplies ? with_decimals(row.rate() / 1e9, 1) : "",
          multiplies && peak_ > 0 ? with_decimals(100 * row.rate() / peak_, 0) + "%" : ""};
}

void Profile::print() const {
  if (rows_.empty()) return;
  Table table = {{"layer", "kernel", "shapes", "microseconds", "share", "GMAC/s", "of peak"}};
  for (const Row& row : rows_) table.push_back(cells(row));
  table.push_back(cells(total_));
  say("");
  print_table(table, "lllrrrr");
  if (peak_ > 0)
    say("\nThe peak is ", with_decimals(peak_ / 1e9, 0),
        " G integer multiply-accumulates a second: one core's, measured now, times the threads.");
}

Json Profile::json() const {
  std::vector<Json> layers;
  layers.reserve(rows_.size());
  for (const Row& row : rows_) {
    layers.push_back(Json::object({{"name", printable(row.name)},
                                   {"kernel", row.kernel},
                                   {"shapes", row.shapes},
                                   {"median_ms", row.milliseconds},
                                   {"multiply_accumulates", row.multiply_accumulates},
                                   {"multiply_accumulates_per_second", row.rate()}}));
  }
  return Json::object(
      {{"peak_multiply_accumulates_per_second", peak_}, {"layers", Json::list(layers)}});
}

}  // namespace kvant::core::command
