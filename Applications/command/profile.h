#pragma once

#include <kvant/kvant.h>

#include "serialization/json.h"

namespace kvant::core::command {

std::int64_t peak_resident_bytes();
double median_of_sorted(const std::vector<double>& numbers);
// `backend` is "name (device)".
Json bench_heading(const std::string& path, const std::string& backend);

// Where a run's time goes, layer by layer.
class Profile {
 public:
  explicit Profile(const kvant_profile& measured);

  void print() const;
  Json json() const;

 private:
  struct Row {
    std::string name;
    std::string kernel;
    std::string shapes;
    double milliseconds = 0;  // the median
    std::int64_t multiply_accumulates = 0;

    double rate() const { return static_cast<double>(multiply_accumulates) / milliseconds * 1e3; }
  };

  std::vector<std::string> cells(const Row& row) const;

  std::vector<Row> rows_;
  Row total_{"total"};
  double peak_ = 0;  // of all threads
};

}  // namespace kvant::core::command
