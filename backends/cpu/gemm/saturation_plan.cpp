#include "backends/cpu/gemm/saturation_plan.h"

namespace kvant::core::cpu {
namespace {

// Costs are in vector instructions, and those of a step are for one row and one panel.
constexpr float step_in_16_bits = 4;
constexpr float widening_a_run = 2;
constexpr float storing_a_run = 1;
constexpr float correcting_a_run = 2;
constexpr float unchecked_step = 8;
// These are for a block, and serve all panels. Pairs also need each row's sum.
constexpr float checking_pairs = 16;
constexpr float checking_unsigned_runs = 14;
constexpr float checking_signed_runs = 32;
constexpr float widening_a_block = 6;

float outlier_cost(std::int64_t panels) { return 120 + 14 * static_cast<float>(panels); }

// Each panel is widened for the row tile, or else multiplied by both halves of its few rows.
float unchecked_step_cost(std::int64_t rows) {
  return unchecked_step + min(8 / static_cast<float>(rows), 2.0F);
}

}  // namespace

Count most_outliers(std::int64_t rows, std::int64_t depth, std::int64_t panels) {
  const float saved = unchecked_step_cost(rows) - step_in_16_bits;
  return static_cast<Count>(static_cast<float>(rows * depth * panels) / 4 * saved /
                            outlier_cost(panels));
}

bool plan_saturation_check(CheckedRows& rows, const CheckedKernels& kernels, std::int64_t panels) {
  // A single row costs more to survey and to start than it could gain.
  if (rows.count == 1) return false;
  rows.most_outliers = most_outliers(rows.count, rows.depth, panels);
  rows.pitch = rows.depth;
  rows.saturation_check = SaturationCheck::pairs;
  // Signed runs of four steps or fewer never repay the survey.
  if (rows.centre != 0 && rows.depth <= 16) return true;

  const Survey survey = kernels.survey(rows);
  const Count steps = rows.depth / 4;
  const Count blocks = (rows.depth + checked_block - 1) / checked_block;
  const float each_outlier =
      outlier_cost(panels) * static_cast<float>(blocks) / static_cast<float>(survey.blocks);
  const auto times = [](std::int64_t count, float cost) {
    return static_cast<float>(count) * cost;
  };
  // Of one row.
  const float unchecked_cost =
      times(steps, times(panels, unchecked_step_cost(rows.count)) + widening_a_block / 8);
  float least_cost = unchecked_cost;
  const auto consider = [&](SaturationCheck saturation_check, int level, float for_a_panel,
                            float once) {
    const float cost = static_cast<float>(panels) * for_a_panel + once;
    if (cost >= least_cost) return;
    least_cost = cost;
    rows.saturation_check = saturation_check;
    rows.level = level;
  };
  if (rows.centre != 0) {
    consider(SaturationCheck::pairs, 0, times(steps, step_in_16_bits + widening_a_run),
             times(steps, checking_pairs / 8) + times(survey.unsafe_pairs, each_outlier));
  }
  for (int level = rows.centre == 0 ? 0 : 2; level < run_levels; ++level) {
    const Count runs = ((steps - 1) >> level) + 1;
    // Where most sums are unsafe, each has several outliers.
    const float unsafe = static_cast<float>(survey.unsafe_sums[level]);
    const float outliers =
        unsafe + times(Count{1} << level, unsafe * unsafe) / times(survey.blocks, 2);
    const float products = times(steps, step_in_16_bits) +
                           times(runs, widening_a_run + (level > 1 ? storing_a_run : 0));
    if (rows.centre == 0) {
      consider(SaturationCheck::unsigned_runs, level, products,
               times(blocks, checking_unsigned_runs) + outliers * each_outlier);
    } else {
      consider(SaturationCheck::signed_runs, level, products + times(runs, correcting_a_run),
               times(blocks, checking_signed_runs) +
                   (outliers + static_cast<float>(survey.unsafe_pairs)) * each_outlier);
    }
  }
  if (rows.saturation_check != SaturationCheck::pairs) rows.pitch = blocks * checked_block;
  return least_cost < unchecked_cost;
}

}  // namespace kvant::core::cpu
