#include "layers/math/compare.h"
#include "layers/math/reduce.h"
#include "layers/nn/matmul.h"
#include "layers/nn/pooling.h"
#include "layers/nn/resize.h"
#include "layers/nn/softmax.h"
#include "layers/shape/concat.h"
#include "layers/shape/pad.h"
#include "layers/shape/reshape.h"
#include "layers/shape/transpose.h"
#include "test/graph/lowering/lowering_fixture.h"

namespace kvant::core::testing {
namespace {

class FloatPasses : public Lowering {
 protected:
  ValueId add(ValueId a, ValueId b) { return binary(BinaryOp::add, a, b); }
  ValueId times(ValueId a, ValueId b) { return binary(BinaryOp::multiply, a, b); }
  ValueId over(ValueId a, ValueId b) { return binary(BinaryOp::divide, a, b); }
  ValueId relu(ValueId x) { return unary({UnaryOp::clamp, 0, infinity}, x); }
  ValueId mean(ValueId x, std::int64_t axis) {
    return layer(Reduce{Reduce::Kind::mean, {axis}}, {x});
  }
  ValueId features() { return convolved(input({1, 3, 4, 5}), weights({6, 3, 1, 1})); }

  ValueId gelu(ValueId x, float root) {
    return times(times(x, add(unary({UnaryOp::erf}, over(x, scalar(root))), scalar(1))),
                 scalar(0.5F));
  }
  ValueId normalized(ValueId d, std::int64_t axis) {
    const ValueId variance = mean(binary(BinaryOp::power, d, scalar(2)), axis);
    return over(d, unary({UnaryOp::sqrt}, add(variance, scalar(1e-3F))));
  }
};

TEST_F(FloatPasses, RecognizeActivations) {
  const ValueId x = input({40});
  const ValueId cubic = add(x, times(scalar(0.044715F), binary(BinaryOp::power, x, scalar(3))));
  const ValueId curve = unary({UnaryOp::tanh}, times(scalar(0.7978846F), cubic));
  EXPECT_EQ(lowered({gelu(x, 1.4142135F), times(times(scalar(0.5F), x), add(scalar(1), curve)),
                     times(unary({UnaryOp::sigmoid}, x), x),
                     over(times(x, unary({UnaryOp::clamp, 0, 6}, add(x, scalar(3)))), scalar(6)),
                     times(x, unary({UnaryOp::hard_sigmoid, 1.0F / 6, 0.5F}, x)),
                     times(x, unary({UnaryOp::tanh}, unary({UnaryOp::softplus}, x)))},
                    1e-5),
            "unary unary unary unary unary unary");
}

TEST_F(FloatPasses, LeaveWhatOnlyResemblesAnActivation) {
  EXPECT_EQ(lowered({gelu(input({9}), 1.41F)}), "binary unary binary binary binary");
  const ValueId x = input({9});
  EXPECT_EQ(lowered({times(x, unary({UnaryOp::hard_sigmoid, 0.2F, 0.5F}, x)),
                     times(input({9}), unary({UnaryOp::sigmoid}, x))}),
            "unary binary unary binary");
}

TEST_F(FloatPasses, SimplifyOnlyZeroInPlaceOfASoftmaxsNan) {
  const ValueId scores = add(input({2, 8}), graph.add_constant(floats({2, 1}, {0, -infinity})));
  const auto guarded = [&](const Softmax& softmax, float otherwise) {
    const ValueId x = layer(softmax, {scores});
    const ValueId is_nan = graph.add_layer(Compare{Compare::Op::not_equal}, {x, x}, DType::boolean);
    return graph.add_layer(Select{}, {is_nan, scalar(otherwise), x}, DType::float32);
  };
  EXPECT_EQ(lowered({guarded({}, 0), guarded({}, 1), guarded({.logarithmic = true}, 0)}),
            "binary softmax unary softmax compare select softmax compare select");
}

TEST_F(FloatPasses, FoldOnlyPositiveFactorsIntoASoftmax) {
  const auto softmax = [&](ValueId x) { return layer(Softmax{}, {x}); };
  EXPECT_EQ(
      lowered({softmax(over(input({3, 8}), scalar(5.6F))), softmax(times(scalar(3), input({8})))},
              1e-6),
      "softmax softmax");
  EXPECT_EQ(lowered({softmax(times(input({8}), scalar(-2))), softmax(over(scalar(2), input({8})))}),
            "binary softmax binary softmax");
}

TEST_F(FloatPasses, RecognizeNormalization) {
  const ValueId x = input({3, 8});
  const ValueId standard = normalized(binary(BinaryOp::subtract, x, mean(x, -1)), -1);
  EXPECT_EQ(lowered({add(times(standard, weights({8})), weights({8})), normalized(x, 0)}, 1e-5),
            "normalization normalization");
  const ValueId y = input({4, 4});
  EXPECT_EQ(lowered({normalized(binary(BinaryOp::subtract, y, mean(y, 0)), 1)}, 1e-5),
            "reduce binary normalization");
}

TEST_F(FloatPasses, FoldBatchNormalizationPaddingAndRelu) {
  const ValueId padded = layer(Pad{.before = {0, 0, 1, 0}, .after = {0, 0, 2, 1}}, {features()});
  const ValueId sums = convolved(padded, weights({2, 6, 3, 3}));
  EXPECT_EQ(lowered({relu(add(times(sums, weights({2, 1, 1})), weights({2, 1, 1})))}, 1e-4),
            "transpose convolution convolution transpose");
}

TEST_F(FloatPasses, FoldIntoWeightsBeforeShapesAreKnown) {
  const ValueId x = graph.add_input("x", DType::float32, {dynamic_size, 3, dynamic_size, 5});
  const ValueId sums = convolved(x, weights({2, 3, 3, 3}));
  graph.add_output("y", relu(add(times(sums, weights({2, 1, 1})), weights({2, 1, 1}))));
  const Model model(graph);
  ASSERT_EQ(model.graph().nodes.size(), 3);
  EXPECT_EQ(model.graph().nodes[1].layer.as<Convolution>()->options.clamp.lowest, 0);
}

TEST_F(FloatPasses, PassReductionsThatDropAxes) {
  EXPECT_EQ(lowered({layer(Reduce{Reduce::Kind::max, {2, 3}, false}, {features()})}),
            "transpose convolution reduce reshape");
  const ValueId single = convolved(input({1, 3, 1, 1}), weights({1, 3, 1, 1}));
  EXPECT_EQ(lowered({unary({UnaryOp::tanh}, single)}), "reshape convolution unary");
}

TEST_F(FloatPasses, FoldOnlyWhatKeepsTheMeaning) {
  const auto product = [&] { return layer(MatMul{}, {input({3, 4}), weights({4, 3})}); };
  EXPECT_EQ(lowered({add(product(), weights({3, 1}))}), "matmul binary");
  EXPECT_EQ(lowered({add(relu(product()), weights({3}))}), "matmul binary");
  EXPECT_EQ(lowered({binary(BinaryOp::subtract, weights({3}), product())}), "matmul binary");
  const ValueId shared = product();
  EXPECT_EQ(lowered({relu(shared), shared}), "matmul unary");
  const ValueId padded = layer(Pad{.before = {0, 1, 0}, .after = {0, 1, 0}}, {input({1, 5, 9})});
  EXPECT_EQ(lowered({layer(Pooling{.window = {.size = {2}}}, {padded})}), "pad pooling");
}

TEST_F(FloatPasses, StayChannelsLastBetweenConvolutions) {
  const ValueId x = features();
  const ValueId gate = unary({UnaryOp::sigmoid}, mean(mean(x, 2), 3));
  const ValueId joined = layer(Concat{1}, {times(x, gate), layer(Softmax{1}, {x})});
  const ValueId y =
      convolved(layer(Resize{.scales = {1, 1, 2, 2}}, {joined}), weights({2, 12, 1, 1}));
  const ValueId tokens = layer(Transpose{{0, 2, 1}}, {layer(Reshape{.dims = {1, 2, -1}}, {y})});
  EXPECT_EQ(
      lowered({tokens}),
      "transpose convolution reduce reduce unary binary softmax concat resize convolution reshape");
}

TEST_F(FloatPasses, ShuffleChannelsWithOneTranspose) {
  const ValueId groups = layer(Reshape{.dims = {1, 2, 3, 4, 5}}, {features()});
  const ValueId mixed =
      layer(Reshape{.dims = {1, 6, 4, 5}}, {layer(Transpose{{0, 2, 1, 3, 4}}, {groups})});
  EXPECT_EQ(lowered({convolved(mixed, weights({1, 6, 1, 1}))}),
            "transpose convolution reshape transpose reshape convolution reshape");
}

TEST_F(FloatPasses, TransposeBeforeAnOutputGrows) {
  EXPECT_EQ(lowered({layer(Resize{.scales = {1, 1, 4, 4}}, {features()})}),
            "transpose convolution transpose resize");
}

TEST_F(FloatPasses, LetAMatMulTranspose) {
  const Transpose swap{{0, 2, 1}};
  EXPECT_EQ(lowered({layer(MatMul{},
                           {layer(swap, {input({2, 4, 3})}), layer(swap, {input({2, 5, 4})})})}),
            "matmul");
}

TEST_F(Lowering, MovesWhatOneBranchNeedsIntoIt) {
  const ValueId x = input({3});
  const ValueId shared = unary({UnaryOp::abs}, x);
  const ValueId own = unary({UnaryOp::sigmoid}, unary({UnaryOp::tanh}, shared));
  const ValueId y = add_if(
      graph, input({}, {DType::boolean}), [&] { return binary(BinaryOp::add, own, x); },
      [&] { return unary({UnaryOp::negate}, shared); });
  EXPECT_EQ(lowered({y}), "unary if");
}

}  // namespace
}  // namespace kvant::core::testing
