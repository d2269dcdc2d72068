#include "runtime/tensor_functions.h"

#include "tensor/real_range.h"
#include "test/runtime/functions/fake_quantize_suite.h"
#include "test/support/random.h"
#include "test/support/running.h"

namespace kvant::core::testing {

INSTANTIATE_TEST_SUITE_P(Host, FakeQuantization, ::testing::Values("reference", "auto"));

namespace {

functions::Target codes_target(DType dtype, float scale, std::int32_t zero_point) {
  return {dtype, QuantParams::per_tensor(scale, zero_point)};
}

TEST(TensorFunctions, ConvertAgreesWithTheFunctorsForEverySchemeAndType) {
  Random random(1);
  const Tensor x = random.tensor(DType::float32, {3, 5});
  for (const DType dtype : {DType::int4, DType::uint4, DType::int8, DType::uint8, DType::int16,
                            DType::uint16, DType::int32, DType::int64}) {
    for (const QuantParams& params :
         {QuantParams::per_tensor(0.01F, 3), QuantParams::per_axis(0, {0.1F, 0.2F, 1}, {0, 1, 2}),
          QuantParams::per_block(1, 3, {0.1F, 0.2F, 0.3F, 0.4F, 0.5F, 0.6F}, {5})}) {
      const QuantizedTensor codes = functions::convert(x, {dtype, params}, {});
      ASSERT_TRUE(identical(codes, quantize(x, dtype, params)));
      ASSERT_TRUE(identical(functions::convert(codes, {}, {}), dequantize(codes)));
      const auto other = codes_target(DType::uint8, 0.03F, 99);
      ASSERT_TRUE(identical(functions::convert(codes, other, {}),
                            requantize(codes, other.dtype, other.quant)));
    }
  }
}

TEST(TensorFunctions, EachTensorOfAListHasItsOwnParameters) {
  const auto results = functions::quantize_each(
      {Tensor::of_floats({3}, {0.25F, 0.75F, -99}), Tensor::of_floats({}, {5})},
      Tensor::of_floats({2}, {0.5F, 2}), Tensor::of_ints(DType::int64, {2}, {10, 100}),
      DType::uint8, {});
  ASSERT_EQ(results.size(), 2U);
  EXPECT_EQ(results[0].codes().to_ints(), (Ints{10, 12, 0}));
  EXPECT_EQ(results[1].codes().to_ints(), Ints{102});
  EXPECT_EQ(results[1].params(), QuantParams::per_tensor(2, 100));
}

TEST(TensorFunctions, LeakyReluAndMatmulTakeTheOutputsParameters) {
  const QuantizedTensor x(Tensor::of_ints(DType::uint8, {2, 2}, {255, 133, 0, 9}),
                          QuantParams::per_tensor(0.125F, 60));
  EXPECT_EQ(
      functions::leaky_relu(x, 0.9F, codes_target(DType::uint8, 0.6F, 17), {}).codes().to_ints(),
      (Ints{58, 32, 6, 7}));
  const QuantizedTensor w(Tensor::of_ints(DType::int8, {2, 2}, {1, 0, -1, 2}),
                          QuantParams::per_axis(1, {2, 0.5F}));
  EXPECT_EQ(functions::matmul(x, w, {}, {}).codes().to_floats(),
            (std::vector{30.5F, 9.125F, -2.25F, -6.375F}));
  EXPECT_EQ(functions::matmul(x, w, codes_target(DType::int8, 0.25F, 10), {}).codes().to_ints(),
            (Ints{127, 46, 1, -16}));
}

TEST(TensorFunctions, RefuseBadParameters) {
  const Tensor x = Tensor::of_floats({2}, {1, 2});
  const auto refuses = [&](float scale, std::int32_t zero_point, std::string_view words) {
    return fails_with(
        [&] { functions::convert(x, codes_target(DType::int8, scale, zero_point), {}); }, words);
  };
  EXPECT_TRUE(refuses(0, 0, "a scale is 0; expected a positive"));
  EXPECT_TRUE(refuses(-1, 0, "a scale is -1"));
  EXPECT_TRUE(refuses(infinity, 0, "finite"));
  EXPECT_TRUE(refuses(not_a_number(), 0, "finite"));
  EXPECT_TRUE(refuses(1, 128, "the zero point 128 is outside int8"));
  const Tensor zeros(DType::int32, {2});
  EXPECT_TRUE(fails_with([&] { functions::quantize_each({x}, x, zeros, DType::int8, {}); },
                         "2 scale(s) and 2 zero point(s) for 1 tensor(s)"));
  EXPECT_TRUE(fails_with([&] { functions::convert(zeros, {}, {}); }, "plain int32"));
  EXPECT_TRUE(fails_with([&] { functions::convert(x, {}, {.backend = "tpu"}); }, "'tpu'"));
}

TEST(RealRange, ParametersCoverTheRangeAndZero) {
  EXPECT_EQ(params_for_range({-1, 62.75F}, DType::uint8, false), QuantParams::per_tensor(0.25F, 4));
  EXPECT_EQ(params_for_range({5, 255}, DType::int8, false), QuantParams::per_tensor(1, -128));
  EXPECT_EQ(params_for_range({-254, 3}, DType::int8, true), QuantParams::per_tensor(2, 0));
  EXPECT_EQ(params_for_range({-1, 14}, DType::uint4, true), QuantParams::per_tensor(2, 8));
  EXPECT_EQ(params_for_range({0, 0}, DType::int16, true), QuantParams::per_tensor(1, 0));
  EXPECT_TRUE(fails_with([] { params_for_range({2, 1}, DType::int8, false); }, "min <= max"));
}

}  // namespace
}  // namespace kvant::core::testing
