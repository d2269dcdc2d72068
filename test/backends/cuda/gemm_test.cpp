#include <algorithm>
#include <cmath>

#include "layers/math/unary.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "test/backends/cuda/cases.h"

namespace kvant::core::testing {
namespace {

struct GemmTypes {
  DType left = DType::int8;
  DType right = DType::int8;
  DType output = DType::int8;
  bool computed_right = false;
};

GemmTypes random_byte_types(Random& random) {
  const bool computed = random.integer(0, 3) == 0;
  return {random.pick({DType::int8, DType::uint8}),
          computed ? random.pick({DType::int8, DType::uint8})
                   : random.pick({DType::int8, DType::uint8, DType::int4, DType::uint4}),
          random.pick({DType::int8, DType::uint8, DType::int16, DType::float32, DType::float16}),
          computed};
}

GemmTypes random_wide_types(Random& random) {
  return {random.pick({DType::int16, DType::uint16, DType::float32, DType::float16}),
          random.pick({DType::int8, DType::int16, DType::float32}),
          random.pick({DType::int8, DType::int16, DType::float32}), random.integer(0, 3) == 0};
}

QuantizedTensor random_weights(Random& random, const GemmTypes& types, const Shape& shape,
                               int column_axis) {
  if (types.computed_right || is_float(types.right) || random.flip())
    return random_reals(random, types.right, shape);
  QuantParams::Scales scales;
  QuantParams::ZeroPoints zero_points;
  const bool symmetric = lowest_code(types.right) < 0 && random.flip();
  for (std::int64_t column = 0; column < shape[column_axis]; ++column) {
    const QuantParams one = random.activation(types.right);
    scales.push_back(one.scale());
    zero_points.push_back(symmetric ? 0 : one.zero_point());
  }
  return {random.tensor(types.right, shape),
          QuantParams::per_axis(column_axis, scales, zero_points)};
}

// With a random bias, and an output range that most sums stay within.
DeviceCase product_case(Random& random, const Layer& layer, const GemmTypes& types,
                        const Shape& left_shape, const Shape& right_shape, int column_axis,
                        std::int64_t depth) {
  DeviceCase sample;
  const QuantizedTensor left = random_reals(random, types.left, left_shape);
  const QuantizedTensor right = random_weights(random, types, right_shape, column_axis);
  ValueIds operands = {sample.input(left),
                       types.computed_right ? sample.input(right) : sample.constant(right)};
  const Shape columns = {right_shape[column_axis]};
  if (random.flip()) {
    operands.push_back(sample.constant(random.tensor(DType::float32, columns)));
  } else if (random.flip() && left.params() && right.params()) {
    Ints codes(columns.count());
    for (std::int64_t& code : codes) code = random.integer(-5000, 5000);
    operands.push_back(
        sample.constant({Tensor::of_ints(DType::int32, columns, codes),
                         QuantParams::per_tensor(left.params().scale() * right.params().scale())}));
  }
  const float range = 8 * std::sqrt(static_cast<float>(depth)) + 2 * static_cast<float>(depth);
  return sample.output(sample.layer(layer, operands, random_encoding(random, types.output, range)));
}

GemmOptions random_gemm_options(Random& random) {
  return {random.integer(0, 3) == 0 ? Clamp{0, 60} : Clamp{}};
}

// `channels` and `columns` are those of one group.
DeviceCase window_case(Random& random, const GemmTypes& types, int rank, std::int64_t groups,
                       std::int64_t channels, std::int64_t columns) {
  Window window;
  Ints input = {random.integer(1, 2)};
  Ints weights = {groups * columns};
  for (int axis = 0; axis < rank; ++axis) {
    input.push_back(random.integer(5, rank == 3 ? 5 : 9));
    weights.push_back(random.integer(1, 3));
    window.strides.push_back(random.integer(1, 2));
    window.dilations.push_back(random.integer(1, 2));
    window.pads_before.push_back(random.integer(0, 2));
    window.pads_after.push_back(random.integer(0, 2));
  }
  input.push_back(groups * channels);
  weights.push_back(channels);
  const GemmOptions options = random_gemm_options(random);
  const Layer layer = rank < 3 && random.integer(0, 3) == 0
                          ? Layer(TransposedConvolution{window, groups, options})
                          : Layer(Convolution{window, groups, options});
  return product_case(random, layer, types, input, weights, 0, Shape(weights).count() / weights[0]);
}

DeviceCase matmul_case(Random& random, const GemmTypes& types, std::int64_t rows,
                       std::int64_t depth, std::int64_t columns, bool batched = true) {
  const MatMul layer{random.integer(0, 3) == 0, random.flip(), random_gemm_options(random)};
  Ints left = batched ? random.pick<Ints>({{}, {3}, {2, 1}}) : Ints{};
  Ints right = batched ? random.pick<Ints>({{}, {3}, {1}}) : Ints{};
  left.insert(left.end(),
              {layer.transpose_left ? depth : rows, layer.transpose_left ? rows : depth});
  right.insert(right.end(),
               {layer.transpose_right ? columns : depth, layer.transpose_right ? depth : columns});
  const int column_axis = static_cast<int>(right.size()) - (layer.transpose_right ? 2 : 1);
  return product_case(random, layer, types, left, right, column_axis, depth);
}

class CudaGemm : public CudaTest {
 protected:
  // Only the stand-in can tell.
  void expect_kernels(std::initializer_list<std::string_view> names) const {
    for (const std::string_view name : names) {
      EXPECT_TRUE(machine_ == nullptr ||
                  std::any_of(machine_->kernels.begin(), machine_->kernels.end(),
                              [&](const std::string& kernel) { return kernel.ends_with(name); }))
          << name << " never ran";
    }
  }

  static void check_byte_convolutions(int count) {
    for (int seed = 0; seed < count; ++seed) {
      Random random(seed);
      const GemmTypes types = random_byte_types(random);
      const std::int64_t channels = random.pick({1, 3, 4, 8, 12, 16, 17, 24, 32, 68});
      const std::int64_t columns = random.pick({1, 7, 8, 31, 32, 33, 64, 100, 129});
      const int rank = random.pick({1, 2, 2});
      const std::int64_t groups = columns > 40 ? 1 : random.pick({1, 1, 3});
      EXPECT_TRUE(matches_on_device(window_case(random, types, rank, groups, channels, columns)))
          << "seed " << seed;
    }
  }

  static void check_byte_matmuls(int count) {
    for (int seed = 0; seed < count; ++seed) {
      Random random(seed);
      GemmTypes types = random_byte_types(random);
      types.computed_right = is_8_bit(types.right) && random.flip();
      const std::int64_t rows = random.pick({1, 3, 8, 17, 63, 64, 65, 128, 129});
      const std::int64_t depth = random.pick({1, 7, 16, 20, 50, 64, 65, 128, 200, 324});
      const std::int64_t columns = random.pick({1, 6, 8, 32, 33, 64, 65, 127, 128, 130});
      EXPECT_TRUE(matches_on_device(
          matmul_case(random, types, rows, depth, columns, rows * columns < 4000)))
          << "seed " << seed;
    }
  }
};

TEST_F(CudaGemm, ConvolutionsOfBytes) {
  check_byte_convolutions(150);
  expect_kernels({"<64, 64, 2>", "<32, 32, 2>", "<32, 32, 1>", "DotGemm<1, 4>", "DotGemm<32, 1>"});
}

TEST_F(CudaGemm, MatmulsOfBytes) {
  check_byte_matmuls(200);
  expect_kernels({"<64, 64, 2>", "<32, 32, 2>", "<32, 32, 1>", "DotGemm<1, 4>", "DotGemm<32, 1>",
                  "PackColumns"});
}

TEST_F(CudaGemm, EnoughLargeTilesForEveryMultiprocessor) {
  Random random(1);
  const std::int64_t size = machine_ != nullptr ? 200 : 2000;
  EXPECT_TRUE(matches_on_device(
      matmul_case(random, {DType::uint8, DType::uint8}, size + 1000, 272, size + 30, false)));
  expect_kernels({"<64, 64, 2>"});
}

TEST_F(CudaGemm, WarpgroupsTakeLargeProductsOfSymmetricWeights) {
  if (machine_ != nullptr) machine_->architecture = machine_->code_architecture = 90;
  for (int seed = 0; seed < 8; ++seed) {
    Random random(seed);
    DeviceCase sample;
    const std::int64_t height = machine_ != nullptr ? 11 : 1001;
    const std::int64_t channels = random.pick({32, 44, 144});
    const ValueId x = sample.input(random_reals(random, seed % 2 == 0 ? DType::int8 : DType::uint8,
                                                {1, height, 11, channels}));
    const Shape weights = {random.pick({200, 256, 504}), 3, 3, channels};
    if (machine_ != nullptr) machine_->kernels.clear();
    EXPECT_TRUE(
        matches_on_device(sample.output(add_random_convolution(sample, random, x, weights))))
        << "seed " << seed;
    expect_kernels({"WarpgroupGemm"});
  }
}

TEST_F(CudaGemm, XavierUsesNoTensorCores) {
  if (machine_ == nullptr) GTEST_SKIP() << "it needs the stand-in";
  machine_->architecture = machine_->code_architecture = 72;
  check_byte_convolutions(25);
  check_byte_matmuls(40);
  for (const std::string& kernel : machine_->kernels)
    EXPECT_EQ(kernel.find("Tiled"), std::string::npos);
}

TEST_F(CudaGemm, DepthwiseConvolutions) {
  for (int seed = 0; seed < 60; ++seed) {
    Random random(seed);
    const GemmTypes types = random_byte_types(random);
    const std::int64_t groups = random.pick({2, 4, 7, 32});
    EXPECT_TRUE(
        matches_on_device(window_case(random, types, 2, groups, 1, random.pick({1, 1, 2, 3}))))
        << "seed " << seed;
  }
  expect_kernels({"DepthwiseGemm"});
}

TEST_F(CudaGemm, SquareDepthwiseConvolutions) {
  for (int seed = 0; seed < 40; ++seed) {
    Random random(seed);
    GemmTypes types = random_byte_types(random);
    types.computed_right = false;
    const std::int64_t size = random.pick({3, 5});
    const std::int64_t channels = random.pick({4, 12, 40});
    const auto pair = [&](int least, int most) {
      return Ints{random.integer(least, most), random.integer(least, most)};
    };
    const Window window{.strides = pair(1, 2),
                        .dilations = pair(1, 2),
                        .pads_before = pair(0, 3),
                        .pads_after = pair(0, 3)};
    EXPECT_TRUE(matches_on_device(
        product_case(random, Convolution{window, channels, random_gemm_options(random)}, types,
                     {2, 9, 11, channels}, {channels, size, size, 1}, 0, size * size)))
        << "seed " << seed;
  }
  expect_kernels({"SquareDepthwise<3>", "SquareDepthwise<5>"});
}

TEST_F(CudaGemm, WideCodesFloatsAndVolumes) {
  for (int seed = 0; seed < 80; ++seed) {
    Random random(seed);
    const int rank = random.pick({1, 2, 3});
    const GemmTypes types =
        rank == 3 && random.flip() ? random_byte_types(random) : random_wide_types(random);
    const std::int64_t size = random.integer(1, 6);
    EXPECT_TRUE(matches_on_device(window_case(random, types, rank, 1 + seed % 2, size, 7 - size)))
        << "seed " << seed;
    EXPECT_TRUE(matches_on_device(matmul_case(random, types, size, 19, 7 - size)))
        << "seed " << seed;
  }
  expect_kernels({"PlainGemm"});
}

TEST_F(CudaGemm, TheLargestSumsAreExactOnBothSidesOfThirtyTwoBits) {
  for (const std::int64_t depth : {33024, 33028}) {
    const auto filled = [&](std::int64_t code, std::int32_t zero_point) -> QuantizedTensor {
      return {Tensor::of_ints(DType::uint8, {8, depth}, Ints(8 * depth, code)),
              QuantParams::per_tensor(1, zero_point)};
    };
    EXPECT_TRUE(
        matches_on_device(MatMul{.transpose_right = true}, {filled(255, 0), filled(0, 255)}, {}))
        << depth;
  }
  expect_kernels({"<32, 32, 1>", "PlainGemm"});
}

TEST_F(CudaGemm, PlainIntegersKeepTheirSums) {
  Random random(1);
  for (const DType left : {DType::uint8, DType::int32}) {
    EXPECT_TRUE(matches_on_device(
        MatMul{}, {random.tensor(left, {9, 40}), random.tensor(DType::int8, {40, 11})},
        {DType::int32}));
  }
}

TEST_F(CudaGemm, AConstantOnTheLeftIsAWeight) {
  Random random(1);
  DeviceCase sample;
  const ValueIds operands = {sample.constant(random_reals(random, DType::int8, {20, 24})),
                             sample.input(random_reals(random, DType::uint8, {2, 24, 9}))};
  EXPECT_TRUE(matches_on_device(sample.output(sample.layer(MatMul{}, operands, {}))));
}

TEST_F(CudaGemm, ATableIsFusedUnlessAnotherLayerReadsTheCodes) {
  for (const bool codes_are_read : {false, true}) {
    Random random(1);
    DeviceCase sample;
    const ValueId x = sample.input(random_reals(random, DType::int8, {1, 5, 5, 16}));
    const ValueId y = add_random_convolution(sample, random, x, {10, 3, 3, 16});
    const ValueId table = sample.constant(random.tensor(DType::uint8, {256}));
    sample.output(sample.layer(Lookup{}, {y, table}, random_encoding(random, DType::uint8)));
    if (codes_are_read) sample.output(y);
    if (machine_ != nullptr) machine_->kernels.clear();
    EXPECT_TRUE(matches_on_device(sample));
    EXPECT_TRUE(machine_ == nullptr || machine_->kernels.size() == (codes_are_read ? 2U : 1U));
  }
}

}  // namespace
}  // namespace kvant::core::testing
