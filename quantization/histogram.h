#pragma once

#include <span>

#include "tensor/real_range.h"

namespace kvant::core {

// How a tensor's values spread over a known range. Zeros are left out: codes hold them exactly.
class Histogram {
 public:
  static constexpr std::int64_t bins = 4096;
  static constexpr std::int64_t bytes = bins * sizeof(double);

  // `whole` includes zero and every value to come.
  explicit Histogram(const RealRange& whole);

  void add(std::span<const float> values);

  // Leaves `100 - percent` of the values out at each end.
  RealRange percentile_range(double percent) const;
  // The range whose clipping, and rounding to so many steps, give the least squared error.
  RealRange least_error_range(std::int64_t steps) const;

 private:
  double edge(std::int64_t bin) const { return lowest_ + width_ * static_cast<double>(bin); }
  RealRange between(std::int64_t first_bin, std::int64_t end_bin) const;

  double lowest_;
  double width_;
  std::vector<double> counts_ = std::vector<double>(bins);
};

}  // namespace kvant::core
