#include "backends/cpu/gemm/saturation_plan.h"

namespace kvant::core::cpu {
namespace {

// Costs are in vector instructions, and those of a step are for one row and one panel.
constexpr float step_in_16_bits = 4;
constexpr float widening_a_run = 2;
constexpr float storing_a_run = 1;
constexpr float correcting_a_run = 2;
constexpr float unscreened_step = 8;
// These are for a block, and serve all panels. Pairs also need each row's sum.
constexpr float screening_pairs = 16;
constexpr float screening_unsigned_runs = 14;
constexpr float screening_signed_runs = 32;
constexpr float widening_a_block = 6;

float outlier_cost(std::int64_t panels) { return 120 + 14 * static_cast<float>(panels); }

// Each panel is widened for the band, or else multiplied by both halves of its few rows.
float unscreened_step_cost(std::int64_t rows) {
  return unscreened_step + at_most(8 / static_cast<float>(rows), 2.0F);
}

}  // namespace

Count most_outliers(std::int64_t rows, std::int64_t depth, std::int64_t panels) {
  const float saved = unscreened_step_cost(rows) - step_in_16_bits;
  return static_cast<Count>(static_cast<float>(rows * depth * panels) / 4 * saved /
                            outlier_cost(panels));
}

bool plan_screening(ScreenedRows& rows, const ScreeningKernels& kernels, std::int64_t panels) {
  // A single row costs more to survey and to start than it could gain.
  if (rows.count == 1) return false;
  rows.most_outliers = most_outliers(rows.count, rows.depth, panels);
  rows.pitch = rows.depth;
  rows.screening = Screening::pairs;
  // Signed runs of four steps or fewer never repay the survey.
  if (rows.centre != 0 && rows.depth <= 16) return true;

  const Survey survey = kernels.survey(rows);
  const Count steps = rows.depth / 4;
  const Count blocks = (rows.depth + screened_block - 1) / screened_block;
  const float each_outlier =
      outlier_cost(panels) * static_cast<float>(blocks) / static_cast<float>(survey.blocks);
  const auto times = [](std::int64_t count, float cost) {
    return static_cast<float>(count) * cost;
  };
  // Of one row.
  const float unscreened_cost =
      times(steps, times(panels, unscreened_step_cost(rows.count)) + widening_a_block / 8);
  float least_cost = unscreened_cost;
  const auto consider = [&](Screening screening, int level, float for_a_panel, float once) {
    const float cost = static_cast<float>(panels) * for_a_panel + once;
    if (cost >= least_cost) return;
    least_cost = cost;
    rows.screening = screening;
    rows.level = level;
  };
  if (rows.centre != 0) {
    consider(Screening::pairs, 0, times(steps, step_in_16_bits + widening_a_run),
             times(steps, screening_pairs / 8) + times(survey.unsafe_pairs, each_outlier));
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
      consider(Screening::unsigned_runs, level, products,
               times(blocks, screening_unsigned_runs) + outliers * each_outlier);
    } else {
      consider(Screening::signed_runs, level, products + times(runs, correcting_a_run),
               times(blocks, screening_signed_runs) +
                   (outliers + static_cast<float>(survey.unsafe_pairs)) * each_outlier);
    }
  }
  if (rows.screening != Screening::pairs) rows.pitch = blocks * screened_block;
  return least_cost < unscreened_cost;
}

}  // namespace kvant::core::cpu
