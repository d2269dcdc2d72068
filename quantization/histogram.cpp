#include "quantization/histogram.h"

#include <numeric>

#include "tensor/scalar.h"

namespace kvant::core {
namespace {

// By number of bins cut from one end: how many values that clips, and their squared error in bins.
struct TailCost {
  double clipped = 0;
  double error = 0;
};

template <class Iterator>
std::vector<TailCost> tail_costs(Iterator count, const Iterator& end) {
  std::vector<TailCost> costs(1);
  for (double distances = 0; count != end; ++count) {
    const TailCost before = costs.back();
    costs.push_back(
        {before.clipped + *count, before.error + 2 * distances + before.clipped + *count / 4});
    distances += before.clipped + *count / 2;
  }
  return costs;
}

}  // namespace

Histogram::Histogram(const RealRange& whole)
    : lowest_(whole.lowest), width_((whole.highest - lowest_) / bins) {}

void Histogram::add(std::span<const float> values) {
  if (width_ == 0) return;
  const double bins_per_unit = 1 / width_;
  for (const float value : values) {
    if (value == 0 || !is_finite(value)) continue;
    const double place = clamped<double>((value - lowest_) * bins_per_unit, 0, bins - 1);
    ++counts_[static_cast<std::size_t>(place)];
  }
}

RealRange Histogram::between(std::int64_t first_bin, std::int64_t end_bin) const {
  return {min(static_cast<float>(edge(first_bin)), 0.0F),
          max(static_cast<float>(edge(end_bin)), 0.0F)};
}

RealRange Histogram::percentile_range(double percent) const {
  const double spared = std::accumulate(counts_.begin(), counts_.end(), 0.0) * (1 - percent / 100);
  std::int64_t first = 0;
  std::int64_t end = bins;
  for (double cut = counts_[0]; first + 1 < end && cut <= spared;) cut += counts_[++first];
  for (double cut = counts_.back(); first + 1 < end && cut <= spared;) cut += counts_[--end - 1];
  return between(first, end);
}

RealRange Histogram::least_error_range(std::int64_t steps) const {
  const std::vector<TailCost> below = tail_costs(counts_.begin(), counts_.end());
  const std::vector<TailCost> above = tail_costs(counts_.rbegin(), counts_.rend());
  const auto error = [&](std::int64_t first, std::int64_t end) {
    const double step = static_cast<double>(end - first) / static_cast<double>(steps);
    const double inside = below[end].clipped - below[first].clipped;
    return below[first].error + above[bins - end].error + inside * step * step / 12;
  };
  // The ends hardly affect each other, so they take turns.
  std::int64_t first = 0;
  std::int64_t end = bins;
  for (int round = 0; round < 3; ++round) {
    for (std::int64_t other = 0; other < end && edge(other) <= 0; ++other) {
      if (error(other, end) < error(first, end)) first = other;
    }
    for (std::int64_t other = bins; other > first && edge(other) >= 0; --other) {
      if (error(first, other) < error(first, end)) end = other;
    }
  }
  return between(first, end);
}

}  // namespace kvant::core
