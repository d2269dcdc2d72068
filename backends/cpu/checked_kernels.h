#pragma once

#include "backends/cpu/micro_kernels.h"

// Products on an instruction that multiplies unsigned bytes by signed ones, and adds each pair of
// products in 16 bits. A step is four terms of a row, so two pairs. The saturation check takes out
// of the rows whatever could overflow, and those outliers are multiplied apart. So every sum is
// exact.
namespace kvant::core::cpu {

// How a row tile's terms, which are its codes less a centre, meet the weights.
enum class SaturationCheck : std::uint8_t {
  // Signed terms, unsigned weights. No pair of terms adds up to more than 128 in size, and each
  // step is widened to 32 bits.
  pairs,
  // The same, but a run of several steps is added up in 16 bits first. Its first pairs make one
  // sum and its second pairs another. By Cauchy-Schwarz such a sum fits if the product of the
  // terms' energy and the weights' is small enough.
  signed_runs,
  // Runs of unsigned terms and signed weights, for codes that lie near zero.
  unsigned_runs,
};

// A run of level i has 2^i steps.
inline constexpr int run_levels = 4;
// Rows are checked in blocks of this many terms, which is also the longest run.
inline constexpr Count checked_block = 32;

// For one block of terms: by level and pair, at least a quarter of the sum of the squared weights
// of the run that the pair is in, in any column.
struct WeightEnergies {
  std::uint16_t by_level[run_levels][checked_block / 2];
};

// One step's terms that the saturation check took out of a row.
struct Outlier {
  std::int32_t start_offset;  // the row's
  std::int32_t step;
  std::int32_t terms;
  std::int32_t same_row;    // -1 if the outlier before is of this row too, else 0
  std::int32_t correction;  // as for a run
};

// A row tile of dense rows. All but `codes` and `energies` is scratch memory, and spills.
struct CheckedRows {
  static constexpr int panel_columns = 16;
  static constexpr int spare_outliers = 64;

  const std::uint8_t* codes = nullptr;
  Count count = 0;
  Count depth = 0;  // a multiple of 4
  const WeightEnergies* energies = nullptr;
  SaturationCheck saturation_check = SaturationCheck::pairs;
  int level = 0;
  std::int32_t centre = 0;  // 0 for unsigned terms, else 64 to 192
  Count most_outliers = 0;

  std::byte* terms = nullptr;
  Count pitch = 0;  // of their rows: `depth` for pairs, and whole blocks for runs
  // Signed runs subtract 128 times their terms, which makes the weights signed. Laid out as
  // `terms`.
  std::byte* corrections = nullptr;
  Outlier* outliers = nullptr;  // with `spare_outliers` more than the most
  Count outlier_count = 0;
  const std::int32_t* row_terms = nullptr;  // added to each row's sums; may be null for runs
  std::int32_t* start_offsets = nullptr;    // by row, into `starts`
  std::int32_t* starts = nullptr;           // `panel_columns` for each row, and once more
};

// Such rows times a panel of weights, which is laid out [step][column][4].
struct CheckedPanel {
  const std::byte* weights = nullptr;
  Count columns = 0;
  const std::int32_t* column_sums = nullptr;  // less the zero point
  ColumnTerms terms;
  Count output_stride = 0;  // bytes
};

// One dense row that is not checked, times neighbouring panels. The high and the low halves of its
// bytes are multiplied apart, and are so small that any run of them is safe.
struct UncheckedRow {
  const std::uint8_t* codes = nullptr;
  Count depth = 0;
  bool has_signed_weights = false;
  std::int32_t weight_zero_point = 0;  // of unsigned weights
  std::byte* halves = nullptr;         // scratch memory for twice the row's whole blocks
};

// What the saturation check would find in a sample of a row tile's blocks.
struct Survey {
  Count blocks = 0;
  Count unsafe_pairs = 0;  // of signed terms
  Count unsafe_sums[run_levels] = {};
};

struct CheckedKernels {
  // As in `GemmKernels`, for unsigned bytes.
  void (*stage)(const Staging&);
  void (*row_sums)(const Rows&, std::int32_t* sums);
  // Makes rows dense. Spills.
  void (*gather)(const Rows&, std::uint8_t* output);
  // Reads `codes`, `energies` and `centre`.
  Survey (*survey)(const CheckedRows&);
  // Returns the number of outliers, or -1 if there are too many.
  Count (*check_saturation)(const CheckedRows&);
  void (*multiply)(const CheckedRows&, const CheckedPanel&, std::byte* output);
  void (*multiply_row)(const UncheckedRow&, const CheckedPanel&, std::byte* output);
  // Packs `columns` dense runs of `depth` weights, XORed with `flip`, and gives the sums of their
  // bytes XORed with `sum_flip`, as unsigned numbers. Spills the sums.
  void (*pack_panel)(const std::uint8_t* weights, Count columns, Count depth, std::uint8_t flip,
                     std::uint8_t sum_flip, std::byte* panel, std::int32_t* sums);
  // Of such weights, which `flip` makes signed. With unsigned terms the positive weights and the
  // negative ones cannot add up, and so count apart.
  void (*weigh)(const std::uint8_t* weights, Count columns, Count depth, std::uint8_t flip,
                bool for_unsigned_terms, WeightEnergies* energies);
  // Turns a panel, which `flip` makes unsigned, into one for `MicroKernels::gemm`.
  void (*widen_panel)(const std::byte* panel, int vectors, Count depth, std::uint8_t flip,
                      std::int32_t zero_point, std::byte* output);
};

}  // namespace kvant::core::cpu
