#include "backends/cuda/kernels/attention.h"

#include "backends/cuda/kernels/team_sum.h"

namespace kvant::core::cuda {
namespace {

KVANT_DEVICE float* floats_at(const Addresses& addresses, int index) {
  return static_cast<float*>(addresses.at[index]);
}

KVANT_DEVICE KeySpan* spans_at(const Addresses& addresses, int index) {
  return static_cast<KeySpan*>(addresses.at[index]);
}

}  // namespace

KVANT_DEVICE void run(const FindKeySpans& kernel, const Addresses& addresses, std::uint32_t row) {
  spans_at(addresses, 3)[row] =
      kernel.spec.span(row, addresses.at[0], addresses.at[1], addresses.at[2]);
}
KVANT_KERNEL(FindKeySpans)

KVANT_DEVICE void run(const ScoreKeys& kernel, const Addresses& addresses, std::uint32_t index) {
  std::uint32_t row = index;
  const std::int64_t place = kernel.capacity.take(row);
  const KeySpan span = spans_at(addresses, 3)[row];
  if (place >= span.size()) return;
  floats_at(addresses, 4)[index] = kernel.spec.score(
      row, span.first + place, floats_at(addresses, 0), floats_at(addresses, 1), addresses.at[2]);
}
KVANT_KERNEL(ScoreKeys)

KVANT_DEVICE void run(const ShareOutScores& kernel, const Addresses& addresses) {
  const SumTeam team(kernel);
  // A team past the last row must not read what another is writing.
  const std::uint32_t length = team.stores() ? spans_at(addresses, 0)[team.task()].size() : 0;
  float* x = floats_at(addresses, 1) + std::size_t{team.task()} * kernel.capacity;
  float largest = -infinity;
  visit_share(team, length, [&](std::uint32_t i) { largest = max(largest, x[i]); });
  largest = team.fold(largest, [](float a, float b) { return max(a, b); }) + 0.0F;
  const float sum = team_sum(team, length, [&](std::uint32_t i) {
    return x[i] = math::exp_of_negative((x[i] - largest) * kernel.beta);
  });
  visit_share(team, length, [&](std::uint32_t i) { x[i] *= 1 / sum; });
}
KVANT_KERNEL(ShareOutScores)

KVANT_DEVICE void run(const SumValues& kernel, const Addresses& addresses, std::uint32_t index) {
  std::uint32_t row = index;
  const std::uint32_t column = kernel.value_width.take(row);
  floats_at(addresses, 3)[index] = kernel.spec.result(
      row, column, spans_at(addresses, 0)[row],
      floats_at(addresses, 1) + row * kernel.spec.capacity, floats_at(addresses, 2));
}
KVANT_KERNEL(SumValues)

KVANT_DEVICE void run(const TurnPairs& kernel, const Addresses& addresses, std::uint32_t index) {
  std::uint32_t row = index;
  const std::uint32_t place = kernel.length.take(row);
  const std::uint32_t angles = kernel.angles(row).first;
  floats_at(addresses, 3)[index] = kernel.spec.turned(
      floats_at(addresses, 0) + (index - place), floats_at(addresses, 1) + angles,
      floats_at(addresses, 2) + angles, static_cast<std::int32_t>(place));
}
KVANT_KERNEL(TurnPairs)

}  // namespace kvant::core::cuda
