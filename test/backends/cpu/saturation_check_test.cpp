#include <gtest/gtest.h>

#include <algorithm>

#include "backends/cpu/gemm/saturation_plan.h"
#include "backends/cpu/instruction_sets.h"
#include "base/bytes.h"
#include "test/support/random.h"

// Each way of the saturation check by itself, also on rows for which no plan would choose it.
namespace kvant::core::testing {
namespace {

using cpu::Count;
using cpu::SaturationCheck;

struct CheckedWay {
  SaturationCheck saturation_check;
  int level;
};

// Codes times signed weights, which are [column][term].
struct SmallGemm {
  Count rows;
  Count depth;
  Count columns;
  std::int32_t centre;
  Bytes codes = Bytes::allocate(rows * depth);
  Bytes weights = Bytes::allocate(columns * depth);

  std::uint8_t& code(Count row, Count term) const {
    return codes.as<std::uint8_t>()[row * depth + term];
  }
  std::int8_t& weight(Count column, Count term) const {
    return weights.as<std::int8_t>()[column * depth + term];
  }
  // Of the codes less their centre.
  std::vector<std::int32_t> sums() const {
    std::vector<std::int32_t> all(rows * columns);
    for (Count i = 0; i < rows * columns; ++i) {
      for (Count term = 0; term < depth; ++term)
        all[i] += (code(i / columns, term) - centre) * weight(i % columns, term);
    }
    return all;
  }
};

class CheckedKernelsTest : public ::testing::Test {
 protected:
  void SetUp() override {
    const auto sets = cpu::available_instruction_sets();
    if (std::find(sets.begin(), sets.end(), "avx2") == sets.end()) GTEST_SKIP() << "no AVX2";
    kernels = cpu::micro_kernels("avx2").saturation_check;
  }

  // Its pointers last until the next call.
  cpu::CheckedRows rows_of(const SmallGemm& product) {
    const Count pitch = cpu::as_count(round_up(product.depth, cpu::checked_block));
    const Count most = 2 * product.rows * product.depth;
    energies_.assign(pitch / cpu::checked_block, {});
    kernels->weigh(product.weights.as<std::uint8_t>(), product.columns, product.depth, 0,
                   product.centre == 0, energies_.data());
    terms_.assign(2 * product.rows * pitch + read_slack, std::byte{0x55});
    outliers_.resize(most + cpu::CheckedRows::spare_outliers);
    starts_.resize(product.rows + (product.rows + 1) * cpu::CheckedRows::panel_columns);
    return {.codes = product.codes.as<std::uint8_t>(),
            .count = product.rows,
            .depth = product.depth,
            .energies = energies_.data(),
            .centre = product.centre,
            .most_outliers = 4 * most,
            .terms = terms_.data(),
            .pitch = pitch,
            .corrections = terms_.data() + product.rows * pitch,
            .outliers = outliers_.data(),
            .start_offsets = starts_.data(),
            .starts = starts_.data() + product.rows};
  }

  // Checks the sums, and returns the number of outliers.
  Count multiply(const SmallGemm& product, CheckedWay way) {
    cpu::CheckedRows rows = rows_of(product);
    rows.saturation_check = way.saturation_check;
    rows.level = way.level;
    std::vector<std::int32_t> row_terms(product.rows);
    if (way.saturation_check == SaturationCheck::pairs) {
      rows.pitch = rows.depth;
      rows.row_terms = row_terms.data();
      for (Count i = 0; i < product.rows * product.depth; ++i)
        row_terms[i / product.depth] -= 128 * (rows.codes[i] - product.centre);
    }
    rows.outlier_count = kernels->check_saturation(rows);

    // What lies past the panel must not count.
    std::vector<std::byte> panel(16 * product.depth + read_slack, std::byte{0x7f});
    std::array<std::int32_t, 16> unused_sums{};
    const std::array<std::int32_t, 16> zeros{};
    kernels->pack_panel(product.weights.as<std::uint8_t>(), product.columns, product.depth,
                        product.centre == 0 ? 0 : 0x80, 0x80, panel.data(), unused_sums.data());
    std::vector<std::int32_t> sums(product.rows * product.columns);
    kernels->multiply(
        rows, {panel.data(), product.columns, zeros.data(), {zeros.data()}, 4 * product.columns},
        reinterpret_cast<std::byte*>(sums.data()));
    EXPECT_EQ(sums, product.sums());
    return rows.outlier_count;
  }

  static SmallGemm random_gemm(Random& random, Count rows, Count depth, Count columns,
                               std::int32_t centre, int spread) {
    SmallGemm product{rows, depth, columns, centre};
    for (Count term = 0; term < depth; ++term) {
      for (Count row = 0; row < rows; ++row)
        product.code(row, term) = clamped<int>(centre + random.integer(-spread, spread), 0, 255);
      for (Count column = 0; column < columns; ++column)
        product.weight(column, term) = static_cast<std::int8_t>(random.integer(-128, 127));
    }
    return product;
  }

  static constexpr CheckedWay ways[] = {
      {SaturationCheck::pairs, 0},         {SaturationCheck::signed_runs, 2},
      {SaturationCheck::signed_runs, 3},   {SaturationCheck::unsigned_runs, 0},
      {SaturationCheck::unsigned_runs, 1}, {SaturationCheck::unsigned_runs, 2},
      {SaturationCheck::unsigned_runs, 3}};
  const cpu::CheckedKernels* kernels = nullptr;

 private:
  std::vector<cpu::WeightEnergies> energies_;
  std::vector<std::byte> terms_;
  std::vector<cpu::Outlier> outliers_;
  std::vector<std::int32_t> starts_;
};

TEST_F(CheckedKernelsTest, EachWayIsExactOnRandomShapesAndCodes) {
  for (std::uint64_t seed = 0; seed < 3500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const CheckedWay way = ways[seed % std::size(ways)];
    const auto rows = cpu::as_count(random.integer(1, 20));
    const auto depth = cpu::as_count(4 * random.integer(1, 35));
    const Count columns = random.pick({16, 16, 16, 8, 8, 1, 7, 9, 15});
    const int centre = way.saturation_check == SaturationCheck::unsigned_runs
                           ? 0
                           : random.pick({64, 100, 128, 192});
    multiply(random_gemm(random, rows, depth, columns, centre, random.pick({10, 40, 80, 255})),
             way);
  }
}

// The bound is tight where a row is a multiple of a column. The rows here grow through it.
TEST_F(CheckedKernelsTest, NoRunPassesThatOverflows) {
  for (std::uint64_t seed = 0; seed < 700 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const CheckedWay way = ways[seed % std::size(ways)];
    const bool is_unsigned = way.saturation_check == SaturationCheck::unsigned_runs;
    const SmallGemm product{256, 32, 1, is_unsigned ? 0 : 128};
    const int sign = random.pick({1, -1});
    const int least = random.pick({-128, 30, 127});
    for (Count term = 0; term < product.depth; ++term) {
      const auto size = static_cast<int>(random.integer(least, sign > 0 ? 127 : 128));
      const int weight = min(sign * size, 127);
      product.weight(0, term) = static_cast<std::int8_t>(weight);
      for (int row = 0; row < product.rows; ++row) {
        product.code(row, term) =
            clamped(product.centre + sign * weight * row / (is_unsigned ? 127 : 254), 0, 255);
      }
    }
    multiply(product, way);
  }
}

TEST_F(CheckedKernelsTest, ARunOfEqualTermsIsSplitOnlyWhenItMustBe) {
  // 16 * 16 * 124 fits 16 bits, and 16 * 17 * 124 does not.
  for (const auto& [code, is_split] : {std::pair{16, false}, std::pair{17, true}}) {
    const SmallGemm product{1, 32, 1, 0};
    std::fill_n(&product.code(0, 0), 32, code);
    std::fill_n(&product.weight(0, 0), 32, 124);
    EXPECT_EQ(multiply(product, {SaturationCheck::unsigned_runs, 3}) > 0, is_split);
  }
}

TEST_F(CheckedKernelsTest, PlansShortenRunsAsCodesGrow) {
  const auto plan = [&](std::int32_t centre, int spread) {
    Random random(1);
    const SmallGemm product = random_gemm(random, 48, 256, 16, centre, spread);
    cpu::CheckedRows rows = rows_of(product);
    const bool is_checked = cpu::plan_saturation_check(rows, *kernels, 8);
    return is_checked ? std::optional(std::pair{rows.saturation_check, rows.level}) : std::nullopt;
  };
  EXPECT_EQ(plan(0, 20), std::pair(SaturationCheck::unsigned_runs, 3));
  EXPECT_EQ(plan(0, 110), std::pair(SaturationCheck::unsigned_runs, 1));
  EXPECT_EQ(plan(128, 20), std::pair(SaturationCheck::signed_runs, 3));
  EXPECT_EQ(plan(128, 64), std::pair(SaturationCheck::pairs, 0));
  EXPECT_EQ(plan(128, 128), std::nullopt);
}

}  // namespace
}  // namespace kvant::core::testing
