#include <cmath>
#include <set>

#include "test/serialization/tflite/tflite_writer.h"

namespace kvant::core::testing {
namespace {

using tflite::Builtin;

TEST(TfliteSignals, TransformBothAxesAndCastToTheRealPart) {
  TfliteWriter writer;
  const TensorSpec complex{.foreign_type = tflite::ElementType::COMPLEX64};
  const int x = writer.input({.shape = {3, 3}});
  const int spectrum =
      writer.apply(Builtin::RFFT2D, {x, writer.constant(int32_list({2, 4}))}, complex);
  const int widened = writer.apply(Builtin::CAST, {x}, complex);
  const auto outputs = tflite_runner(writer.finish({writer.apply(Builtin::CAST, {spectrum}),
                                                    writer.apply(Builtin::IMAG, {spectrum}),
                                                    writer.apply(Builtin::COMPLEX_ABS, {widened})}))
                           .run_on({floats({3, 3}, {5, 4, 2, 1, -1, 0, 9, 9, -9})});
  EXPECT_TRUE(identical(outputs[0], floats({2, 3}, {11, 4, 5, 11, 2, 1})));
  EXPECT_TRUE(identical(outputs[1], floats({2, 3}, {0, -3, 0, 0, -5, 0})));
  EXPECT_TRUE(identical(outputs[2], floats({3, 3}, {5, 4, 2, 1, 1, 0, 9, 9, 9})));
}

TEST(TfliteSignals, AddAndMultiplySpectra) {
  TfliteWriter writer;
  const TensorSpec complex{.foreign_type = tflite::ElementType::COMPLEX64};
  const int spectrum =
      writer.apply(Builtin::RFFT2D,
                   {writer.input({.shape = {1, 4}}), writer.constant(int32_list({1, 4}))}, complex);
  const int square = writer.apply(Builtin::MUL, {spectrum, spectrum}, complex);
  const int rest = writer.apply(Builtin::SUB, {square, spectrum}, complex);
  // The spectrum is 6, 2 - 3i and 0.
  const auto outputs = tflite_runner(writer.finish({writer.apply(Builtin::REAL, {rest}),
                                                    writer.apply(Builtin::IMAG, {rest})}))
                           .run_on({floats({1, 4}, {2.5F, 3, 0.5F, 0})});
  EXPECT_EQ(doubles(outputs[0]), (Doubles{30, -7, 0}));
  EXPECT_EQ(doubles(outputs[1]), (Doubles{0, -9, 0}));
}

TEST(TfliteSignals, TakeAnglesAndShiftBits) {
  TfliteWriter writer;
  const TensorSpec integers{.dtype = DType::int32, .shape = {3}};
  const TfliteWriter::Tensors point = {writer.input({.shape = {2}}),
                                       writer.constant(floats({2}, {-1, 2}))};
  const TfliteWriter::Tensors bits = {writer.input(integers),
                                      writer.constant(int32_list({1, 70, 2}))};
  const auto outputs =
      tflite_runner(writer.finish({writer.apply(Builtin::ATAN2, point),
                                   writer.apply(Builtin::RIGHT_SHIFT, bits, integers),
                                   writer.apply(Builtin::BITWISE_XOR, bits, integers)}))
          .run_on({floats({2}, {3, -1}), int32_list({-7, -7, 14})});
  EXPECT_TRUE(close_to(outputs[0], {std::atan2(3, -1), std::atan2(-1, 2)}, 2e-7));
  EXPECT_EQ(outputs[1].codes().to_ints(), (Ints{-4, -1, 3}));
  EXPECT_EQ(outputs[2].codes().to_ints(), (Ints{-8, -65, 12}));
}

TEST(TfliteRandom, DrawsAnewInEachOperatorAndRun) {
  TfliteWriter writer;
  const int sizes = writer.constant(int32_list({2, 3}));
  const int logits = writer.constant(floats({2, 2}, {0, 90, 90, 0}));
  Runner runner = tflite_runner(
      writer.finish({writer.apply(Builtin::RANDOM_UNIFORM, {sizes}),
                     writer.apply(Builtin::RANDOM_UNIFORM, {sizes}),
                     writer.apply(Builtin::RANDOM_STANDARD_NORMAL, {sizes}),
                     writer.apply(Builtin::MULTINOMIAL, {logits, writer.constant(int32s({}, {2}))},
                                  {.dtype = DType::int64})}));
  std::set<double> seen;
  for (int run = 0; run < 2; ++run) {
    const auto outputs = runner.run_on({});
    for (int i = 0; i < 3; ++i) {
      for (const double x : doubles(outputs[i])) seen.insert(x);
    }
    EXPECT_TRUE(identical(outputs[3], Tensor::of_ints(DType::int64, {2, 2}, {1, 1, 0, 0})));
  }
  EXPECT_EQ(seen.size(), 36U);
}

}  // namespace
}  // namespace kvant::core::testing
