#pragma once

#include "backends/cuda/kernels/launch.h"
#include "backends/cuda/kernels/threads.h"
#include "tensor/summation.h"

namespace kvant::core::cuda {

using SumTeam = Team<sum_lanes>;

// Calls `visit(i)` for this lane's share of `count` places.
template <int Lanes, class Visit>
KVANT_DEVICE void visit_share(const Team<Lanes>& team, std::uint32_t count, const Visit& visit) {
  KVANT_ROLLED
  for (std::uint32_t i = team.lane(); i < count; i += Lanes) visit(i);
}

// `ordered_sum`, with each of its lanes in a thread.
template <class Term>
KVANT_DEVICE float team_sum(const SumTeam& team, std::uint32_t count, const Term& term) {
  const auto own = blocked_sum<float>(
      [&](const auto& add) { visit_share(team, count, [&](std::uint32_t i) { add(term(i)); }); });
  float lanes[sum_lanes];
  KVANT_UNROLLED
  for (int lane = 0; lane < sum_lanes; ++lane) lanes[lane] = team.value_of(lane, own);
  return fold_lanes(lanes);
}

}  // namespace kvant::core::cuda
