#include "Applications/command/profile.h"

#include <algorithm>
#include <fstream>
#include <span>

#include "Applications/command/report.h"
#include "base/error.h"

namespace kvant::core::command {
namespace {

// Names grow to the left, so their ends say most.
std::string name_ending(const std::string& name) {
  constexpr std::size_t longest = 36;
  return name.size() <= longest ? printable(name)
                                : "..." + printable(name.substr(name.size() - longest));
}

}  // namespace

// getrusage would count the process that started this one, whose peak survives the exec.
std::int64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  std::int64_t kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kilobytes;
  }
  return kilobytes * 1024;
}

double median_of_sorted(const std::vector<double>& numbers) {
  return (numbers[(numbers.size() - 1) / 2] + numbers[numbers.size() / 2]) / 2;
}

Json bench_heading(const std::string& path, const std::string& backend) {
  const std::size_t space = backend.find(' ');
  return Json::object({{"model", path},
                       {"backend", backend.substr(0, space)},
                       {"device", backend.substr(space + 2, backend.size() - space - 3)}});
}

Profile::Profile(const kvant_profile& measured) : peak_(measured.peak) {
  for (const kvant_layer_profile* layer : std::span(measured.layers, measured.layer_count)) {
    const Row& row =
        rows_.emplace_back(Row{layer->name, layer->kernel, layer->shapes,
                               std::max(layer->seconds * 1e3, 1e-6), layer->multiply_accumulates});
    total_.milliseconds += row.milliseconds;
    total_.multiply_accumulates += row.multiply_accumulates;
  }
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
