#include "test/serialization/tflite/tflite_writer.h"

namespace kvant::core::testing {
namespace {

using namespace tflite;

// One operator on inputs. Subgraph 1 is a body, which without an operator returns its second input.
class TfliteStablehlo : public ::testing::Test {
 protected:
  auto list(const Ints& values) { return writer.builder.CreateVector(values); }

  template <class T>
  Tensor result(Builtin code, const std::vector<Tensor>& inputs, TableOffset<T> table,
                std::optional<Builtin> body = {}, const std::optional<Tensor>& constant = {}) {
    TfliteWriter::Tensors operands;
    for (const Tensor& x : inputs) operands.push_back(writer.input({x.dtype(), x.shape().dims()}));
    if (constant) operands.push_back(writer.constant(*constant));
    OperatorOptions options;
    options.more_type = MoreOptionsTraits<T>::enum_value;
    options.more_table = table.Union();
    const TensorSpec spec{inputs[0].dtype()};
    writer.end_subgraph({writer.apply(code, operands, spec, options)});
    const TfliteWriter::Tensors pair = {writer.input(spec), writer.input(spec)};
    Runner runner =
        tflite_runner(writer.finish({body ? writer.apply(*body, pair, spec) : pair[1]}));
    return runner.run_on(inputs)[0].codes();
  }

  TfliteWriter writer;
};

TEST_F(TfliteStablehlo, GatherClampsItsWindows) {
  const auto options =
      CreateWindowGatherOptions(writer.builder, list({0, 2}), list({}), list({1}), 1, list({2, 2}));
  EXPECT_TRUE(
      identical(result(Builtin::STABLEHLO_GATHER, {counting({3, 4}), int32_list({9, -1})}, options),
                int32s({2, 2, 2}, {2, 3, 0, 1, 6, 7, 4, 5})));
}

TEST_F(TfliteStablehlo, GatherRefusesAxesThatItLacks) {
  const auto options =
      CreateWindowGatherOptions(writer.builder, list({1}), list({0}), list({5}), 1, list({1, 4}));
  EXPECT_TRUE(fails_with(
      [&] { result(Builtin::STABLEHLO_GATHER, {counting({3, 4}), int32_list({0})}, options); },
      "its axes [5]"));
}

TEST_F(TfliteStablehlo, ScatterDropsWhatLiesOutside) {
  const auto options =
      CreateWindowScatterOptions(writer.builder, list({0}), list({1}), list({1}), 1, 1);
  EXPECT_TRUE(identical(result(Builtin::STABLEHLO_SCATTER,
                               {counting({2, 3}), int32s({3, 1}, {2, -1, 3}),
                                int32s({2, 3}, {10, 20, 30, 40, 50, 60})},
                               options),
                        int32s({2, 3}, {0, 1, 10, 3, 4, 40})));
}

TEST_F(TfliteStablehlo, ScatterAddsWindowsThatOverlap) {
  const auto options =
      CreateWindowScatterOptions(writer.builder, list({1}), list({}), list({0}), 1, 1);
  EXPECT_TRUE(
      identical(result(Builtin::STABLEHLO_SCATTER,
                       {counting({3}), int32_list({1, 2}), int32s({2, 2}, {10, 20, 30, 40})},
                       options, Builtin::STABLEHLO_ADD),
                int32_list({0, 11, 52})));
}

TEST_F(TfliteStablehlo, PadSpreadsAndCrops) {
  const auto options = CreateSpreadingPadOptions(writer.builder, list({-1}), list({1}), list({1}));
  EXPECT_TRUE(identical(result(Builtin::STABLEHLO_PAD, {counting({3}), int32s({}, {9})}, options),
                        int32_list({9, 1, 9, 2, 9})));
}

TEST_F(TfliteStablehlo, ReduceWindowPools) {
  const auto options = CreateReduceWindowOptions(writer.builder, list({2, 2}), list({1, 2}), {}, {},
                                                 list({0, 0, 0, 1}), 1);
  EXPECT_TRUE(
      identical(result(Builtin::STABLEHLO_REDUCE_WINDOW, {floats({2, 3}, {4, 2, 7, 3, 5, 8})},
                       options, Builtin::STABLEHLO_MINIMUM, floats({}, {6})),
                floats({1, 2}, {2, 6})));
}

TEST_F(TfliteStablehlo, ReduceWindowGivesRunningTotals) {
  const auto options =
      CreateReduceWindowOptions(writer.builder, list({4}), {}, {}, {}, list({3, 0}), 1);
  EXPECT_TRUE(identical(result(Builtin::STABLEHLO_REDUCE_WINDOW, {counting({4})}, options,
                               Builtin::STABLEHLO_ADD, int32s({}, {0})),
                        int32_list({0, 1, 3, 6})));
}

}  // namespace
}  // namespace kvant::core::testing
