#include "tensor/block_format.h"

#include <set>

#include "base/memory_budget.h"
#include "tensor/scalar.h"
#include "test/support/values.h"

namespace kvant::core::testing {
namespace {

TEST(BlockFormat, EachHoldsItsParametersBitForBit) {
  const std::vector<float> halves = {-0.0F, 0x1p-24F, 65504, -0.375F, 0, 0x1.ffcp-3F};
  const std::vector<float> singles = {-0.0F, 0x1p-25F, 65520, 0.1F, 0x1p-140F, 1};
  const std::vector<QuantParams::ZeroPoints> zero_points = {{-7, -7, -7, -7, -7, -7},
                                                            {0, 15, 3, 8, 8, 1},
                                                            {0, 255, 3, 8, 8, 1},
                                                            {-128, 127, 3, 8, 8, 1},
                                                            {-1, 255, 3, 8, INT32_MIN, 1}};
  std::set<const BlockFormat*> seen;
  for (const auto& scales : {halves, singles}) {
    for (const auto& zeros : zero_points) {
      const auto params = QuantParams::per_block(1, 4, scales, zeros);
      seen.insert(&params.blocks()->format());
      const QuantParams turned = params.transposed({2, 12}, {1, 0});
      for (int i = 0; i < 6; ++i) {
        EXPECT_EQ(bit_cast<std::uint32_t>(params.scale(i)), bit_cast<std::uint32_t>(scales[i]));
        EXPECT_EQ(params.zero_point(i), zeros[i]);
        EXPECT_EQ(turned.scale(i % 3 * 2 + i / 3), scales[i]);
        EXPECT_EQ(turned.zero_point(i % 3 * 2 + i / 3), zeros[i]);
      }
      EXPECT_EQ(params.scales(), scales);
      EXPECT_EQ(params.zero_points(), zeros);
      EXPECT_EQ(turned.transposed({12, 2}, {1, 0}), params);
      EXPECT_NE(turned.transposed({12, 2}, {1, 0}), QuantParams::per_block(1, 4, scales));
    }
  }
  EXPECT_EQ(seen.size(), std::size(block_formats));
}

TEST(BlockFormat, HalfPrecisionScalesTakeTwoBytesUntilTheirListIsAskedFor) {
  const auto budget = std::make_shared<MemoryBudget>(1 << 20);
  const BudgetScope scope(budget);
  const QuantizedTensor tensor(Tensor(DType::uint4, {1000, 32}),
                               QuantParams::per_block(1, 32, std::vector(1000, 0.25F), {8}));
  EXPECT_EQ(dequantize(tensor).data<float>()[31999], -2);
  EXPECT_EQ(budget->used, 16000 + 2000);
  EXPECT_EQ(tensor.params().zero_points(), QuantParams::ZeroPoints(1000, 8));
  EXPECT_EQ(budget->used, 16000 + 2000 + 8000);
}

}  // namespace
}  // namespace kvant::core::testing
