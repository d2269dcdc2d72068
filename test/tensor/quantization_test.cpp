#include <cmath>

#include "base/limits.h"
#include "test/support/values.h"

namespace kvant::core::testing {
namespace {

constexpr DType all_code_types[] = {DType::int4,  DType::uint4,  DType::int8,  DType::uint8,
                                    DType::int16, DType::uint16, DType::int32, DType::int64};

TEST(Quantize, RoundsHalvesToEvenBeforeAddingTheZeroPoint) {
  const Tensor x = floats({6}, {-2.5F, -0.5F, 0.5F, 1.5F, 2.5F, 2.5001F});
  EXPECT_EQ(quantize(x, DType::int8, QuantParams::per_tensor(1, 1)).codes().to_ints(),
            (Ints{-1, 1, 1, 3, 3, 4}));
}

TEST(Quantize, SaturatesAndSendsNanToTheZeroPoint) {
  const Tensor x = floats({5}, {-infinity, -1e30F, not_a_number(), 1e30F, infinity});
  for (const DType dtype : all_code_types) {
    const std::int64_t lowest = lowest_code(dtype);
    const std::int64_t highest = highest_code(dtype);
    EXPECT_EQ(quantize(x, dtype, QuantParams::per_tensor(0.5F, 3)).codes().to_ints(),
              (Ints{lowest, lowest, 3, highest, highest}));
  }
}

TEST(Quantize, TakesZeroNegativeAndSubnormalScales) {
  const auto codes = [](float scale) {
    return quantize(floats({3}, {-1, 0, 0x1p-147F}), DType::int8, QuantParams::per_tensor(scale, 2))
        .codes()
        .to_ints();
  };
  EXPECT_EQ(codes(0), (Ints{-128, 2, 127}));
  EXPECT_EQ(codes(-0.25F), (Ints{6, 2, 2}));
  EXPECT_EQ(codes(0x1p-149F), (Ints{-128, 2, 6}));
}

TEST(Quantize, UsesTheRightParametersInEveryTypeAndScheme) {
  const Shape shape = {3, 5, 1};
  const QuantParams::Scales scales = {1, 2, 4, 0.5F, 0.25F, 8};
  const QuantParams::ZeroPoints zeros = {0, 1, 2, 3, 4, 5};
  const std::pair<QuantParams, int (*)(int)> schemes[] = {
      {QuantParams::per_tensor(1), [](int) { return 0; }},
      {QuantParams::per_axis(0, {1, 2, 4}, {0, 1, 2}), [](int i) { return i / 5; }},
      {QuantParams::per_block(1, 3, scales, zeros), [](int i) { return i / 5 * 2 + i % 5 / 3; }}};
  for (const DType dtype : all_code_types) {
    for (const auto& [params, parameter_of] : schemes) {
      Ints codes;
      std::vector<float> reals;
      for (int i = 0; i < 15; ++i) {
        codes.push_back(i * 3 % 8);
        reals.push_back(static_cast<float>(codes.back() - zeros[parameter_of(i)]) *
                        scales[parameter_of(i)]);
      }
      const QuantizedTensor tensor = quantize(floats(shape, reals), dtype, params);
      EXPECT_EQ(tensor.codes().to_ints(), codes);
      EXPECT_EQ(dequantize(tensor).to_floats(), reals);
      EXPECT_EQ(dequantize(tensor.transposed({1, 2, 0})), dequantize(tensor).transposed({1, 2, 0}));
      EXPECT_EQ(dequantize(tensor.reshaped({1, 3, 5})).to_floats(), reals);
    }
  }
}

TEST(Quantize, NarrowRoundingAgreesWithTheGeneralOne) {
  Random random(1);
  for (int round = 0; round < 20000; ++round) {
    const Rounding rounding{static_cast<std::int32_t>(random.integer(-128, 127)), -32768, 32767};
    const float steps = random.pick({random.real(-40000, 40000), not_a_number(), -infinity,
                                     static_cast<float>(random.integer(-99, 99)) / 2});
    ASSERT_EQ(NarrowRounding::of(rounding)(steps), rounding(steps)) << steps;
  }
}

TEST(QuantParams, RefuseWhatCannotBeMeant) {
  const Tensor codes(DType::uint8, {2, 3});
  const auto refuses = [&](const auto& make, std::string_view words) {
    return fails_with([&] { QuantizedTensor(codes, make()).reshaped({6}); }, words);
  };
  EXPECT_TRUE(refuses([] { return QuantParams::per_tensor(not_a_number()); }, "a scale is nan"));
  EXPECT_TRUE(refuses([] { return QuantParams::per_tensor(infinity); }, "a scale is inf"));
  EXPECT_TRUE(refuses([] { return QuantParams::per_tensor(1, -1); }, "-1 is outside uint8"));
  EXPECT_TRUE(refuses([] { return QuantParams::per_axis(1, {1, 1}); }, "needs 3 along axis 1"));
  EXPECT_TRUE(refuses([] { return QuantParams::per_axis(2, {1}); }, "has no axis 2"));
  EXPECT_TRUE(refuses([] { return QuantParams::per_block(1, 0, {1}); }, "the block size is 0"));
  EXPECT_TRUE(refuses([] { return QuantParams::per_axis(0, {1, 2}); }, "loses the quantized axis"));
}

TEST(Tensor, PacksNibblesLowFirst) {
  const Tensor tensor = Tensor::of_ints(DType::int4, {3}, {1, -2, -8});
  ASSERT_EQ(tensor.bytes().size(), 2U);
  EXPECT_EQ(tensor.data<std::uint8_t>()[0], 0xe1);
  EXPECT_EQ(tensor.data<std::uint8_t>()[1], 0x08);
}

TEST(Tensor, SharesAlignedBytesAndChecksSizes) {
  const Bytes bytes = Bytes::allocate(16);
  EXPECT_EQ(Tensor(DType::int32, {2}, bytes.slice(4, 8)).data(), bytes.data() + 4);
  EXPECT_NE(Tensor(DType::int32, {2}, bytes.slice(2, 8)).data(), bytes.data() + 2);
  EXPECT_TRUE(
      fails_with([&] { Tensor(DType::int32, {2}, bytes).count(); }, "takes 8 bytes, not 16"));
  EXPECT_TRUE(fails_with([&] { bytes.slice(8, UINT64_MAX); }, "lie outside"));
  EXPECT_TRUE(fails_with([] { Shape{0, 1 << 16, 1 << 16}.count(); }, "elements"));
  EXPECT_TRUE(fails_with([] { Shape(Ints(max_rank + 1, 1)).count(); }, "the limit is 8"));
}

TEST(Float16, RoundTripsEveryValueAndRoundsTiesToEven) {
  for (std::uint16_t half = 0; half < 0x7c00; ++half) {
    const int exponent = half >> 10;
    const double exact =
        std::ldexp((half & 1023) + (exponent > 0 ? 1024 : 0), max(exponent, 1) - 25);
    ASSERT_EQ(widen_half(half), exact);
    ASSERT_EQ(narrow_to_half(-widen_half(half)), half | 0x8000);
    const float tie = half == 0x7bff ? 65520 : (widen_half(half) + widen_half(half + 1)) / 2;
    ASSERT_EQ(narrow_to_half(tie), half + (half & 1));
    ASSERT_EQ(narrow_to_half(std::nextafter(tie, 0.0F)), half);
  }
  EXPECT_EQ(widen_half(0xfc00), -infinity);
  EXPECT_TRUE(is_nan(widen_half(narrow_to_half(not_a_number()))));
}

TEST(Names, StayPrintable) {
  EXPECT_EQ(quote("caf\xc3\xa9\n\x1b\xff"), "'caf\xc3\xa9\\x0a\\x1b\\xff'");
  EXPECT_LT(quote(std::string(10000, 'a')).size(), 130U);
}

}  // namespace
}  // namespace kvant::core::testing
