#include "test/runtime/functions/fake_quantize_suite.h"

#include <set>

#include "runtime/tensor_functions.h"
#include "test/support/random.h"
#include "test/support/running.h"

namespace kvant::core::testing {
namespace {

using functions::fake_quantize;
using functions::fake_quantize_gradients;
using Floats = std::vector<float>;

Tensor float_row(const Floats& values) { return Tensor::of_floats({std::ssize(values)}, values); }

FakeRanges random_fake_ranges(Random& random, std::int64_t channels, std::int64_t axis) {
  FakeRanges ranges{.axis = axis, .bits = random.integer(2, 16), .narrow_range = random.flip()};
  for (std::int64_t c = 0; c < channels; ++c) {
    ranges.min.push_back(random.real(-2, 0.5F));
    ranges.max.push_back(ranges.min.back() + random.real(0.01F, 3));
  }
  return ranges;
}

}  // namespace

void FakeQuantization::SetUp() {
  try {
    fake_quantize(float_row({0}), {{0}, {1}}, settings());
  } catch (const Error& error) {
    if (error.fault() != Fault::unavailable) throw;
    GTEST_SKIP() << error.what();
  }
}

TEST_P(FakeQuantization, NudgesTheRangeAndRoundsTiesUp) {
  // Steps of 0.25; the range moves from -0.1 .. 63.65 to 0 .. 63.75.
  EXPECT_EQ(fake_quantize(float_row({-0.1F, 0.1F, 0.125F, 0.375F, 63.7F, 99}), {{-0.1F}, {63.65F}},
                          settings())
                .to_floats(),
            (Floats{0, 0, 0.25F, 0.5F, 63.75F, 63.75F}));
  // A range that leaves out zero slides to it.
  EXPECT_EQ(fake_quantize(float_row({-9, -2.5F, 1}), {{-5}, {-2}, 0, 2}, settings()).to_floats(),
            (Floats{-3, -2, 0}));
}

TEST_P(FakeQuantization, KeepsZeroAndHasOneValuePerCode) {
  Random random(1);
  Floats ramp = {0};
  for (int i = -2000; i <= 2000; ++i) ramp.push_back(static_cast<float>(i) * 0.002F);
  for (int round = 0; round < 30; ++round) {
    FakeRanges ranges = random_fake_ranges(random, 1, 0);
    ranges.max[0] = ranges.min[0] + random.real(1, 3);
    const Floats y = fake_quantize(float_row(ramp), ranges, settings()).to_floats();
    EXPECT_EQ(bit_cast<std::uint32_t>(y[0]), 0U);
    if (ranges.bits > 8) continue;  // finer than the ramp
    EXPECT_EQ(std::ssize(std::set(y.begin(), y.end())),
              (1 << ranges.bits) - (ranges.narrow_range ? 1 : 0));
  }
}

TEST_P(FakeQuantization, SymmetricFormIsOddAwayFromTies) {
  Random random(2);
  for (int bits = 2; bits <= 16; ++bits) {
    const float max = random.real(0.1F, 9);
    const int steps = (1 << (bits - 1)) - 1;
    Floats x;
    for (int i = 0; i < 100; ++i) {
      const float place = static_cast<float>(random.integer(0, steps + 2)) + random.real(-.4F, .4F);
      x.insert(x.end(),
               {place * max / static_cast<float>(steps), -place * max / static_cast<float>(steps)});
    }
    const Floats y =
        fake_quantize(float_row(x), functions::symmetric_ranges({max}, bits), settings())
            .to_floats();
    for (std::size_t i = 0; i < x.size(); i += 2) {
      ASSERT_EQ(y[i + 1], -y[i]);
      ASSERT_NEAR(y[i], min(x[i], max), 0.5F * max / static_cast<float>(steps));
    }
  }
}

TEST_P(FakeQuantization, GradientsSplitAtTheNudgedRange) {
  const auto gradients =
      fake_quantize_gradients(Tensor::of_floats({4, 2}, {-0.05F, -4, 0, -3, 63.75F, 0.5F, 64, 7}),
                              Tensor::of_floats({4, 2}, {1, 2, 4, 8, 16, 32, 64, 128}),
                              {{-0.1F, -68.75F}, {63.65F, -5}}, settings());
  EXPECT_EQ(gradients.x.to_floats(), (Floats{0, 2, 4, 8, 16, 0, 0, 0}));
  EXPECT_EQ(gradients.min.to_floats(), (Floats{1, 0}));
  EXPECT_EQ(gradients.max.to_floats(), (Floats{64, 160}));
}

TEST_P(FakeQuantization, ZeroRangeGivesZerosAndPassesEveryGradient) {
  const Tensor x = float_row({-infinity, -1, 0, 3});
  const Tensor dy = float_row({1, 2, 3, 4});
  EXPECT_EQ(fake_quantize(x, {{0}, {0}}, settings()), float_row({0, 0, 0, 0}));
  const auto gradients = fake_quantize_gradients(x, dy, {{0}, {0}}, settings());
  EXPECT_EQ(gradients.x, dy);
  EXPECT_EQ(gradients.min, float_row({0}));
  EXPECT_EQ(gradients.max, float_row({0}));
}

TEST_P(FakeQuantization, ChannelsAreIndependentAlongAnyAxis) {
  Random random(3);
  const Tensor x = random.tensor(DType::float32, {3, 4, 5});
  const FakeRanges ranges = random_fake_ranges(random, 4, -2);
  const Floats together = fake_quantize(x, ranges, settings()).to_floats();
  for (std::size_t c = 0; c < 4; ++c) {
    const FakeRanges one{{ranges.min[c]}, {ranges.max[c]}, 0, ranges.bits, ranges.narrow_range};
    const Floats alone = fake_quantize(x, one, settings()).to_floats();
    for (std::size_t i = 0; i < alone.size(); ++i) {
      ASSERT_TRUE(i / 5 % 4 != c || together[i] == alone[i]) << i;
    }
  }
}

TEST_P(FakeQuantization, GivesTheReferenceBytesOnRandomShapes) {
  Random random(4);
  for (int round = 0; round < 40; ++round) {
    const Shape shape{random.integer(0, 9), random.integer(1, 40), random.integer(1, 70)};
    const std::int64_t axis = random.integer(0, 2);
    const FakeRanges ranges = random_fake_ranges(random, random.flip() ? 1 : shape[axis], axis);
    const Tensor x = random.tensor(DType::float32, shape, 3);
    const Tensor dy = random.tensor(DType::float32, shape);
    ASSERT_TRUE(
        identical(fake_quantize(x, ranges, settings()), compute(FakeQuantize{ranges}, {x})));
    const auto actual = fake_quantize_gradients(x, dy, ranges, settings());
    const auto expected = compute_all(FakeQuantizeGradients{ranges}, {x, dy}, {{}, {}, {}});
    ASSERT_TRUE(identical(actual.x, expected[0]));
    ASSERT_TRUE(identical(actual.min, expected[1]));
    ASSERT_TRUE(identical(actual.max, expected[2]));
  }
}

TEST_P(FakeQuantization, RefusesBadRanges) {
  const auto refuses = [](const FakeRanges& ranges, std::string_view words) {
    return fails_with([&] { fake_quantize(float_row({1, 2, 3}), ranges, settings()); }, words);
  };
  EXPECT_TRUE(refuses({{2}, {1}}, "min is 2 and max is 1"));
  EXPECT_TRUE(refuses({{not_a_number()}, {1}}, "finite range"));
  EXPECT_TRUE(refuses({{0}, {infinity}}, "finite range"));
  EXPECT_TRUE(refuses({{0}, {1}, 0, 1}, "expected 2 to 16"));
  EXPECT_TRUE(refuses({{0}, {1}, 0, 17}, "expected 2 to 16"));
  EXPECT_TRUE(refuses({{0, 0}, {1, 1}}, "needs 1 or 3"));
  EXPECT_TRUE(refuses({{0, 0, 0}, {1}}, "min has 3 values but max has 1"));
}

}  // namespace kvant::core::testing
