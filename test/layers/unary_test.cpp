#include "layers/math/unary.h"

#include <cmath>

#include "test/support/random.h"
#include "test/support/running.h"

namespace kvant::core::testing {
namespace {

Unary leaky_relu_layer(float alpha) { return {{UnaryOp::leaky_relu, alpha}}; }

TEST(LeakyRelu, HasItsOwnOutputParameters) {
  const QuantizedTensor x(Tensor::of_ints(DType::uint8, {4}, {255, 133, 0, 9}),
                          QuantParams::per_tensor(0.125F, 60));
  const auto y =
      compute(leaky_relu_layer(0.9F), {x}, {DType::uint8, QuantParams::per_tensor(0.6F, 17)});
  EXPECT_EQ(y.codes().to_ints(), (Ints{58, 32, 6, 7}));
}

TEST(LeakyRelu, MatchesFloat64OnEveryCode) {
  Random random(1);
  for (int round = 0; round < 200; ++round) {
    const DType from = random.pick({DType::int8, DType::uint8});
    const DType to = random.pick({DType::int8, DType::uint8, DType::int16});
    const QuantParams in = random.activation(from, random.real(0.1F, 20));
    const QuantParams out = random.activation(to, random.real(0.1F, 20));
    const float alpha = random.real(-3, 3);
    Ints codes;
    for (std::int64_t code = lowest_code(from); code <= highest_code(from); ++code)
      codes.push_back(code);
    const Ints actual =
        compute(leaky_relu_layer(alpha), {{Tensor::of_ints(from, {256}, codes), in}}, {to, out})
            .codes()
            .to_ints();
    for (std::size_t i = 0; i < codes.size(); ++i) {
      const double x = static_cast<double>(codes[i] - in.zero_point()) * in.scale();
      const double steps = (x < 0 ? x * alpha : x) / out.scale();
      const double exact = clamped(steps + out.zero_point(), static_cast<double>(lowest_code(to)),
                                   static_cast<double>(highest_code(to)));
      // Half a step for rounding to a code, and three float32 roundings before that.
      ASSERT_LE(std::abs(static_cast<double>(actual[i]) - exact), 0.5 + std::abs(steps) * 0x3p-24);
    }
  }
}

}  // namespace
}  // namespace kvant::core::testing
