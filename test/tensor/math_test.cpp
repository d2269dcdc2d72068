#include <gtest/gtest.h>

#include <cfenv>
#include <cmath>

#include "base/float_mode.h"
#include "tensor/unary_function.h"
#include "test/support/random.h"

namespace kvant::core::testing {
namespace {

struct Accuracy {
  UnaryFunction ours;
  double (*exact)(double);
  float lowest;
  float highest;
  double relative;  // in units of 2^-23
  double absolute = 0;
};

double exact_softplus(double x) { return std::log1p(std::exp(x)); }

const Accuracy accuracies[] = {
    {{UnaryOp::exp}, [](double x) { return std::exp(x); }, -103, 88, 2, 0x1p-149},
    {{UnaryOp::log}, [](double x) { return std::log(x); }, 0, 3e38F, 3},
    {{UnaryOp::tanh}, [](double x) { return std::tanh(x); }, -20, 20, 4},
    {{UnaryOp::sigmoid}, [](double x) { return 1 / (1 + std::exp(-x)); }, -90, 90, 3, 2e-30},
    {{UnaryOp::erf}, [](double x) { return std::erf(x); }, -12, 12, 5},
    {{UnaryOp::softplus}, exact_softplus, -90, 90, 4, 2e-30},
    {{UnaryOp::sin}, [](double x) { return std::sin(x); }, -1e5F, 1e5F, 1, 1e-10},
    {{UnaryOp::cos}, [](double x) { return std::cos(x); }, -1e5F, 1e5F, 1, 1e-10},
    {{UnaryOp::acos}, [](double x) { return std::acos(x); }, -1, 1, 1},
    {{UnaryOp::asin}, [](double x) { return std::asin(x); }, -1, 1, 1},
    {{UnaryOp::atan}, [](double x) { return std::atan(x); }, -50, 50, 1},
    {{UnaryOp::asinh}, [](double x) { return std::asinh(x); }, -1e30F, 1e30F, 1},
    {{UnaryOp::atanh}, [](double x) { return std::atanh(x); }, -1, 1, 1},
    {{UnaryOp::cosh}, [](double x) { return std::cosh(x); }, -89, 89, 1},
    {{UnaryOp::sinh}, [](double x) { return std::sinh(x); }, -89, 89, 1},
    {{UnaryOp::rsqrt}, [](double x) { return 1 / std::sqrt(x); }, 0, 1e30F, 1},
    {{UnaryOp::gelu},
     [](double x) { return x * std::erfc(-x / std::sqrt(2)) / 2; },
     -12,
     12,
     3,
     3e-7},
    {{UnaryOp::gelu_tanh},
     [](double x) {
       return x * (1 + std::tanh(0.7978845608028654 * (x + 0.044715 * x * x * x))) / 2;
     },
     -12,
     12,
     3,
     1e-7},
    {{UnaryOp::silu}, [](double x) { return x / (1 + std::exp(-x)); }, -60, 60, 4},
    {{UnaryOp::mish}, [](double x) { return x * std::tanh(exact_softplus(x)); }, -60, 60, 6},
    {{UnaryOp::elu, 2, 3},
     [](double x) { return 3 * (x > 0 ? x : 2 * std::expm1(x)); },
     -9,
     9,
     2,
     1e-6},
    {{UnaryOp::hard_swish},
     [](double x) { return x * std::fmin(std::fmax(x + 3, 0), 6) / 6; },
     -9,
     9,
     2,
     2e-7},
    {{UnaryOp::round}, [](double x) { return std::nearbyint(x); }, -1e9F, 1e9F, 0},
    {{UnaryOp::floor}, [](double x) { return std::floor(x); }, -1e9F, 1e9F, 0},
    {{UnaryOp::ceil}, [](double x) { return std::ceil(x); }, -1e9F, 1e9F, 0},
};

TEST(Math, StaysWithinAFewLastPlacesOfFloat64) {
  Random random(1);
  for (const Accuracy& test : accuracies) {
    for (int i = 0; i < 20000; ++i) {
      // Half the points cover the range evenly, and half cover its orders of magnitude.
      const float even = random.real(test.lowest, test.highest);
      const float x =
          i % 2 == 0 ? even : std::ldexp(even, -static_cast<int>(random.integer(0, 130)));
      const double exact = test.exact(x);
      const float ours = test.ours(x);
      if (ours == exact) continue;
      ASSERT_LE(std::abs(ours - exact),
                std::abs(exact) * test.relative * 0x1p-23 + test.absolute + 0x1p-148)
          << "function " << static_cast<int>(test.ours.op) << " at " << x;
    }
  }
}

TEST(Math, KeepsTheEndsOfItsRanges) {
  EXPECT_EQ(math::exp(-infinity), 0);
  EXPECT_EQ(math::exp(0), 1);
  EXPECT_EQ(math::exp(89), infinity);
  EXPECT_EQ(math::log(0), -infinity);
  EXPECT_EQ(math::log(1), 0);
  EXPECT_EQ(math::log(infinity), infinity);
  EXPECT_NEAR(math::log(0x1p-149F), -103.27893, 1e-5);
  EXPECT_TRUE(is_nan(math::log(-1)));
  EXPECT_EQ(math::tanh(-infinity), -1);
  EXPECT_EQ(math::sigmoid(infinity), 1);
  EXPECT_EQ(math::erf(infinity), 1);
  for (const Accuracy& test : accuracies) {
    EXPECT_TRUE(is_nan(test.ours(not_a_number()))) << static_cast<int>(test.ours.op);
  }
}

TEST(Math, RaisesToPowersLikeTheCLibrary) {
  const float values[] = {-infinity, -3, -1, -0.5F, -0.0F, 0, 0.3F, 1, 2, 7, 1e20F, infinity};
  for (const float x : values) {
    for (const float y : values) {
      const auto exact =
          static_cast<float>(std::pow(static_cast<double>(x), static_cast<double>(y)));
      if (is_nan(exact)) {
        EXPECT_TRUE(is_nan(math::pow(x, y))) << x << "^" << y;
      } else {
        EXPECT_FLOAT_EQ(math::pow(x, y), exact) << x << "^" << y;
      }
    }
  }
}

TEST(Math, GivesAnglesAndHyperbolicFunctionsLikeTheCLibraryAtTheirEdges) {
  const auto agree = [](float ours, double exact) {
    const auto rounded = static_cast<float>(exact);
    return is_nan(rounded) ? is_nan(ours)
                           : bit_cast<std::uint32_t>(ours) == bit_cast<std::uint32_t>(rounded);
  };
  const std::pair<UnaryOp, double (*)(double)> functions[] = {
      {UnaryOp::acos, std::acos},   {UnaryOp::asin, std::asin},   {UnaryOp::atan, std::atan},
      {UnaryOp::acosh, std::acosh}, {UnaryOp::asinh, std::asinh}, {UnaryOp::atanh, std::atanh},
      {UnaryOp::cosh, std::cosh},   {UnaryOp::sinh, std::sinh}};
  const double values[] = {-HUGE_VAL, -3,          -1, -0.0,    0,        0.5,
                           1,         1 + 0x1p-23, 7,  0x1p127, HUGE_VAL, std::nan("")};
  for (const double x : values) {
    for (const auto& [op, exact] : functions) {
      EXPECT_TRUE(agree(UnaryFunction{op}(static_cast<float>(x)), exact(x)))
          << static_cast<int>(op) << " at " << x;
    }
    for (const double y : values)
      EXPECT_TRUE(agree(math::angle_of(y, x), std::atan2(y, x))) << y << ", " << x;
  }
}

TEST(FloatMode, IsStandardInsideAndTheHostsAgainAfter) {
  volatile float tiny = 0x1p-30F;
  volatile float inside = 0;
  ASSERT_EQ(std::fesetround(FE_UPWARD), 0);
  {
    const StandardFloatMode mode;
    inside = 1 + tiny;
  }
  const volatile float after = 1 + tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(inside, 1);
  EXPECT_GT(after, 1);
}

}  // namespace
}  // namespace kvant::core::testing
