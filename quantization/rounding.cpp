#include "quantization/rounding.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "backends/cpu/threading/thread_pool.h"
#include "tensor/math.h"
#include "tensor/shape.h"

namespace kvant::core {
namespace {

// Rows are rounded side by side, which makes each loop one over vectors.
constexpr int tile_rows = 32;
using Lanes = std::array<float, tile_rows>;

// Of the mean variance. It keeps the feedback from trusting what few samples show.
constexpr float damping = 0.02F;

float as_half(float x) { return widen_half(narrow_to_half(x)); }

class TileRounder {
 public:
  TileRounder(std::int64_t depth, const Grid& grid, const Feedback& feedback)
      : depth_(depth),
        grid_(grid),
        feedback_(feedback),
        reach_(static_cast<float>(1 << (grid.bits - 1))),
        reals_(depth),
        errors_(depth),
        scales_(divide_up(depth, std::int64_t{grid.group})) {}

  void round(const float* reals, std::int64_t first, int count, RoundedRows& result) {
    const std::int64_t groups = std::ssize(scales_);
    for (int row = 0; row < tile_rows; ++row) {
      for (std::int64_t term = 0; term < depth_; ++term)
        reals_[term][row] = row < count ? reals[(first + row) * depth_ + term] : 0;
    }
    for (std::int64_t group = 0; group < groups; ++group) search_scale(group);
    for (int row = 0; row < count; ++row) {
      for (std::int64_t group = 0; grid_.groups_sharing > 1 && group < groups;
           group += grid_.groups_sharing) {
        result.shared_scales[((first + row) * groups + group) / grid_.groups_sharing] =
            share_scale(group, row);
      }
      for (std::int64_t group = 0; group < groups; ++group)
        result.scales[(first + row) * groups + group] = scales_[group][row];
    }
    for (std::int64_t step = 0; step < depth_; ++step) {
      const std::int64_t term = feedback_.order.empty() ? step : feedback_.order[step];
      const Lanes wanted = with_feedback(reals_[term], step);
      const Lanes& scale = scales_[term / grid_.group];
      for (int row = 0; row < count; ++row) {
        const float code = scale[row] != 0 ? nearest_code(wanted[row] / scale[row]) : 0;
        result.codes[(first + row) * depth_ + term] = static_cast<std::int8_t>(code);
        errors_[step][row] = reals_[term][row] - code * scale[row];
      }
    }
  }

 private:
  float nearest_code(float steps) const { return round_small(clamped(steps, -reach_, reach_ - 1)); }

  Lanes with_feedback(Lanes sums, std::int64_t step) const {
    if (feedback_.shares.empty()) return sums;
    const float* shares = &feedback_.shares[step * depth_];
    for (std::int64_t earlier = 0; earlier < step; ++earlier) {
#pragma GCC unroll 32
      for (int row = 0; row < tile_rows; ++row)
        sums[row] += shares[earlier] * errors_[earlier][row];
    }
    return sums;
  }

  float stored(float scale) const {
    if (grid_.groups_sharing > 1) return scale;
    if (grid_.has_signed_scales) return as_half(scale);
    // Halves take less room, where they are precise.
    return scale >= 0x1p-20F && scale < 65504 ? as_half(scale) : max(scale, 0x1p-126F);
  }

  void search_scale(std::int64_t group) {
    const std::int64_t begin = group * grid_.group;
    const std::int64_t end = min(begin + grid_.group, depth_);
    Lanes peaks{};
    for (std::int64_t term = begin; term < end; ++term) {
      for (int row = 0; row < tile_rows; ++row) {
        const float real = reals_[term][row];
        peaks[row] = magnitude(real) > magnitude(peaks[row]) ? real : peaks[row];
      }
    }
    Lanes least{};
    least.fill(infinity);
    // Each candidate puts the peak so many steps from zero.
    for (int candidate = 0; candidate <= (grid_.bits < 8 ? 14 : 0); ++candidate) {
      const float steps = reach_ - 1 + static_cast<float>(candidate) * 0.2F;
      Lanes scale{};
      Lanes inverse{};
      Lanes error{};
      for (int row = 0; row < tile_rows; ++row) {
        scale[row] =
            stored((grid_.has_signed_scales ? -peaks[row] : magnitude(peaks[row])) / steps);
        inverse[row] = magnitude(scale[row]) >= 0x1p-126F ? 1 / scale[row] : 0;
      }
      for (std::int64_t term = begin; term < end; ++term) {
        const float weight = feedback_.importance.empty() ? 1 : feedback_.importance[term];
        for (int row = 0; row < tile_rows; ++row) {
          const float real = reals_[term][row];
          const float miss = real - nearest_code(real * inverse[row]) * scale[row];
          error[row] += weight * miss * miss;
        }
      }
      for (int row = 0; row < tile_rows; ++row) {
        if (candidate > 0 && !(error[row] < least[row])) continue;
        least[row] = error[row];
        scales_[group][row] = scale[row];
      }
    }
  }

  float share_scale(std::int64_t first, int row) {
    float peak = 0;
    for (int i = 0; i < grid_.groups_sharing; ++i)
      peak = max(peak, magnitude(scales_[first + i][row]));
    const float shared = as_half(max(peak / 127, 0x1p-24F));
    for (int i = 0; i < grid_.groups_sharing; ++i) {
      float& scale = scales_[first + i][row];
      scale = shared * round_small(clamped(scale / shared, -127.0F, 127.0F));
    }
    return shared;
  }

  std::int64_t depth_;
  Grid grid_;
  const Feedback& feedback_;
  float reach_;
  std::vector<Lanes> reals_;   // by term
  std::vector<Lanes> errors_;  // by step
  std::vector<Lanes> scales_;  // by group
};

// Factors a symmetric matrix as U D U', with ones on U's diagonal, and leaves U' below the
// diagonal. Returns false if it is not positive definite.
bool factor(std::vector<float>& matrix, std::int64_t size) {
  std::vector<float> pivots(size);
  // A panel of rows stays in the cache while the later rows pass by.
  for (std::int64_t end = size; end > 0; end -= tile_rows) {
    const std::int64_t begin = max<std::int64_t>(end - tile_rows, 0);
    for (std::int64_t later = size - 1; later >= begin; --later) {
      float* __restrict source = &matrix[later * size];
      if (later < end) {
        pivots[later] = source[later];
        if (!(pivots[later] > 0 && is_finite(pivots[later]))) return false;
        for (std::int64_t i = 0; i < later; ++i) source[i] /= pivots[later];
      }
      for (std::int64_t row = begin; row < min(end, later); ++row) {
        float* __restrict target = &matrix[row * size];
        const float weight = source[row] * pivots[later];
        for (std::int64_t i = 0; i <= row; ++i) target[i] -= weight * source[i];
      }
    }
  }
  return true;
}

}  // namespace

Feedback::Feedback(const std::vector<float>& covariance, std::int64_t depth) {
  double total = 0;
  for (std::int64_t term = 0; term < depth; ++term) total += covariance[term * (depth + 1)];
  const auto mean = static_cast<float>(total / static_cast<double>(depth));
  if (!(mean > 0 && is_finite(mean))) return;
  for (std::int64_t term = 0; term < depth; ++term)
    importance.push_back(covariance[term * (depth + 1)] / mean + damping);
  order.resize(depth);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](std::int32_t term) { return std::pair(-importance[term], term); });
  shares.resize(depth * depth);
  for (std::int64_t row = 0; row < depth; ++row) {
    for (std::int64_t i = 0; i < row; ++i)
      shares[row * depth + i] = covariance[order[row] * depth + order[i]] / mean;
    shares[row * (depth + 1)] = importance[order[row]];
  }
  if (!factor(shares, depth)) shares.clear();
}

RoundedRows round_rows(const float* reals, std::int64_t rows, std::int64_t depth, const Grid& grid,
                       const Feedback& feedback) {
  const std::int64_t groups = rows * divide_up(depth, std::int64_t{grid.group});
  RoundedRows result{std::vector<std::int8_t>(rows * depth), std::vector<float>(groups),
                     std::vector<float>(groups / grid.groups_sharing)};
  cpu::ThreadPool pool(feedback.threads, {}, cpu::ThreadPool::Count::up_to);
  std::vector<TileRounder> rounders(pool.threads(), {depth, grid, feedback});
  if (rows > tile_rows) pool.start();
  pool.run(divide_up(rows, std::int64_t{tile_rows}), [&](std::int64_t tile, int thread) {
    const std::int64_t first = tile * tile_rows;
    rounders[thread].round(reals, first,
                           static_cast<int>(min<std::int64_t>(rows - first, tile_rows)), result);
  });
  return result;
}

}  // namespace kvant::core
