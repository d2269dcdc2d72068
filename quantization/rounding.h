#pragma once

#include <cstdint>
#include <vector>

// Rounds weights to a few bits. The arithmetic has one order, so the codes are the same everywhere.
namespace kvant::core {

// How the rounding error of each term is made up for by the terms that are rounded after it, so
// that the products change least for the inputs at hand (Frantar et al., 2022; Chee et al., 2023).
// Without inputs, each weight goes to its nearest code.
struct Feedback {
  Feedback() = default;
  // From the sums of the inputs' products, [depth, depth].
  Feedback(const std::vector<float>& covariance, std::int64_t depth);

  std::vector<float> importance;    // by term
  std::vector<std::int32_t> order;  // of rounding: the most important first
  std::vector<float> shares;        // in that order: row j has what each earlier error adds to j
  int threads = 1;
};

struct Grid {
  int group = 32;  // terms with one scale
  int bits = 4;
  // A scale is then a half of either sign, which gives the lowest code to the largest weight.
  bool has_signed_scales = false;
  // If above 1, the scales of so many groups are int8 multiples of one half.
  int groups_sharing = 1;
};

struct RoundedRows {
  std::vector<std::int8_t> codes;
  std::vector<float> scales;  // by row and group
  std::vector<float> shared_scales;
};

// Each group gets the scale with the least squared error, weighed by importance.
RoundedRows round_rows(const float* reals, std::int64_t rows, std::int64_t depth, const Grid& grid,
                       const Feedback& feedback);

}  // namespace kvant::core
