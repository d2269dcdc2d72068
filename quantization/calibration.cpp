#include "quantization/calibration.h"

#include "quantization/histogram.h"
#include "quantization/probe.h"

namespace kvant::core {
namespace {

void widen(std::optional<RealRange>& range, std::span<const float> values) {
  if (!range) return;
  RealRange seen = *range;
  bool is_tame = true;
  for (const float value : values) {
    seen.lowest = min(seen.lowest, value);
    seen.highest = max(seen.highest, value);
    is_tame &= magnitude(value) < largest_calibrated;
  }
  range = is_tame ? std::optional(seen) : std::nullopt;
}

class ChannelSums {
 public:
  void add(std::span<const float> values, std::size_t channels) {
    sums_.resize(channels);
    for (std::size_t start = 0; start < values.size(); start += channels) {
      for (std::size_t c = 0; c < channels; ++c) sums_[c] += values[start + c];
      ++rows_;
    }
  }
  std::vector<double> means() const {
    std::vector<double> means = sums_;
    for (double& mean : means) mean /= max(rows_, 1.0);
    return means;
  }

 private:
  std::vector<double> sums_;
  double rows_ = 0;
};

}  // namespace

Calibration calibrate(const Graph& graph, const ValueIds& ranged, const ValueIds& averaged,
                      const Samples& samples, const QuantizeOptions& options) {
  const bool needs_histograms =
      options.ranges != QuantizeOptions::Ranges::min_max && !ranged.empty();
  std::int64_t done = 0;
  const auto sweep = [&](const ValueIds& watched, const std::function<void(Probe&)>& observe) {
    Probe probe(graph, watched, options.settings);
    for_each_sample(samples, [&](const std::vector<Tensor>& inputs, bool starts_sequence) {
      if (starts_sequence) probe.reset();
      probe.run(inputs);
      observe(probe);
      ++done;
      if (options.progress) options.progress(done, samples.count * (needs_histograms ? 2 : 1));
    });
  };

  ValueRanges seen(graph.values.size());
  for (const ValueId id : ranged) seen[id] = RealRange{};
  std::vector<ChannelSums> sums(averaged.size());
  ValueIds watched = ranged;
  watched.insert(watched.end(), averaged.begin(), averaged.end());
  Calibration result{.unheld_ranges = seen};
  sweep(watched, [&](Probe& probe) {
    ValueRanges& widened = is_held_out(done, samples.count) ? seen : result.unheld_ranges;
    for (std::size_t i = 0; i < ranged.size(); ++i) {
      widen(widened[ranged[i]], probe.floats(i));
      result.shapes[ranged[i]] = probe.type(i).shape;
    }
    for (std::size_t i = ranged.size(); i < watched.size(); ++i) {
      sums[i - ranged.size()].add(probe.floats(i), probe.type(i).shape[-1]);
    }
  });
  for (const ValueId id : ranged) {
    if (!result.unheld_ranges[id]) seen[id].reset();
    if (seen[id]) seen[id]->include(*result.unheld_ranges[id]);
  }
  result.int8_ranges = result.int16_ranges = seen;
  for (std::size_t i = 0; i < averaged.size(); ++i) {
    result.channel_means[averaged[i]] = sums[i].means();
  }
  if (!needs_histograms) return result;

  const auto charge = charge_budget(std::ssize(ranged) * Histogram::bytes);
  std::vector<Histogram> histograms;
  histograms.reserve(ranged.size());
  for (const ValueId id : ranged) histograms.emplace_back(seen[id].value_or(RealRange{}));
  sweep(ranged, [&](Probe& probe) {
    for (std::size_t i = 0; i < ranged.size(); ++i) histograms[i].add(probe.floats(i));
  });
  for (std::size_t i = 0; i < ranged.size(); ++i) {
    if (!seen[ranged[i]]) continue;
    const auto range_for = [&](DType dtype) {
      return options.ranges == QuantizeOptions::Ranges::percentile
                 ? histograms[i].percentile_range(options.percentile)
                 : histograms[i].least_error_range(highest_code(dtype) - lowest_code(dtype));
    };
    result.int8_ranges[ranged[i]] = range_for(DType::int8);
    result.int16_ranges[ranged[i]] = range_for(DType::int16);
  }
  return result;
}

}  // namespace kvant::core
