#include "graph/lowering/lower.h"
#include "layers/nn/matmul.h"
#include "layers/nn/pooling.h"
#include "layers/nn/resize.h"
#include "layers/quant/linear_quantization.h"
#include "layers/shape/concat.h"
#include "layers/shape/gather.h"
#include "layers/shape/pad.h"
#include "layers/shape/reshape.h"
#include "layers/shape/slice.h"
#include "test/graph/lowering/lowering_fixture.h"

namespace kvant::core::testing {
namespace {

class CodePasses : public Lowering {
 protected:
  ValueId coded_weights(const Shape& shape, int axis) {
    const std::vector<float> scales =
        random.tensor(DType::float32, {shape[axis]}, 0.01F).to_floats();
    return converted(graph.add_constant(
        {random.tensor(DType::int8, shape), QuantParams::per_axis(axis, scales)}));
  }
  ValueId silu(ValueId x) { return binary(BinaryOp::multiply, x, unary({UnaryOp::sigmoid}, x)); }
  ValueId max_pooled(ValueId x) {
    return layer(Pooling{.window = {.size = {3}, .pads_before = {1}, .pads_after = {1}}}, {x});
  }
};

TEST_F(CodePasses, MakeAnIntegerConvolution) {
  const ValueId sums =
      convolved(rounded(input({1, 3, 5, 5}), bytes(0.02F)), coded_weights({4, 3, 3, 3}, 0));
  EXPECT_EQ(lowered({rounded(unary({UnaryOp::clamp, 0, 6}, sums), bytes(0.05F))}, 0.051),
            "convert* transpose* convolution* transpose* convert");
}

TEST_F(CodePasses, LeaveFloatsWhereScalesRunAlongTheSum) {
  const ValueId x = converted(input({2, 6}, bytes(0.1F)));
  EXPECT_EQ(lowered({converted(layer(MatMul{}, {x, coded_weights({6, 3}, 0)}), bytes(0.1F))}),
            "convert matmul convert*");
}

TEST_F(CodePasses, KeepWeightsAsCodesThroughAReshape) {
  const ValueId table = layer(Reshape{.dims = {6, 4}}, {coded_weights({2, 3, 4}, 1)});
  graph.add_output("y", layer(Gather{}, {table, input({2}, {DType::int32})}));
  const QuantizedTensor original = graph.constant(0);
  lower(graph);
  ASSERT_EQ(graph.nodes.size(), 1);
  const QuantizedTensor kept = graph.constant(graph.nodes[0].inputs[0]);
  EXPECT_EQ(kept.codes().dtype(), DType::int8);
  EXPECT_EQ(doubles(kept), doubles(original));
}

TEST_F(CodePasses, MovePlainIntegersUnderTheirParameters) {
  const ValueId zero = graph.add_constant(Tensor::of_ints(DType::uint8, {}, {9}));
  ValueId x =
      graph.add_layer(QuantizeLinear{}, {input({1, 4, 2}), scalar(0.1F), zero}, DType::uint8);
  x = layer(Pad{.before = {0, 0, 1}, .after = {0, 0, 0}}, {max_pooled(x)});
  EXPECT_EQ(lowered({graph.add_layer(DequantizeLinear{}, {x, scalar(0.1F), zero}, DType::float32)}),
            "convert* pooling* pad* convert");
}

TEST_F(CodePasses, LeaveScalesThatAnInputGives) {
  const ValueId codes = graph.add_layer(QuantizeLinear{}, {input({4}), input({})}, DType::int8);
  EXPECT_EQ(lowered({codes}), "quantize_linear");
}

TEST_F(CodePasses, KeepEveryRounding) {
  const ValueId x = converted(input({50}, bytes(0.1F)));
  EXPECT_EQ(lowered({converted(rounded(x, bytes(0.7F)), bytes(0.1F))}), "convert* convert*");
}

TEST_F(CodePasses, MoveOnlyCodesThatKeepTheirValues) {
  EXPECT_EQ(lowered({max_pooled(converted(input({1, 9, 2}, bytes(-0.1F))))}), "convert pooling");
  EXPECT_EQ(lowered({converted(converted(input({9}, bytes(0))), bytes(0))}), "convert convert*");
  const Pad between_codes{.before = {1}, .after = {1}, .value = 0.33F};
  EXPECT_EQ(lowered({layer(between_codes, {converted(input({9}, bytes(0.1F)))})}), "convert pad");
}

TEST_F(CodePasses, PutEachActivationOfADetectorBetweenCodes) {
  const ValueId x = silu(converted(input({1, 6, 4}, bytes(0.05F))));
  const ValueId left = layer(Slice{{0}, {2}, {2}}, {x});
  const ValueId right = rounded(layer(Slice{{2}, {4}, {2}}, {x}), bytes(0.03F, 9));
  EXPECT_EQ(lowered({converted(layer(Concat{2}, {left, right}), bytes(0.04F, 7))}),
            "slice* slice* unary* convert* unary* concat*");
}

TEST_F(CodePasses, QuantizeAboveAPyramidOfPools) {
  const ValueId x = silu(converted(input({1, 6, 4}, bytes(0.05F))));
  const ValueId once = max_pooled(x);
  const ValueId joined = layer(Concat{2}, {x, once, max_pooled(once)});
  const ValueId large = layer(Resize{.scales = {1, 2, 1}}, {joined});
  EXPECT_EQ(lowered({converted(large, bytes(0.04F, 7)), converted(x, bytes(0.02F))}),
            "unary* pooling* pooling* concat* resize* unary*");
}

TEST_F(CodePasses, UndoTheConcatenationsOfADetectorHead) {
  ValueIds levels;
  for (const std::int64_t side : {3, 2}) {
    const float scale = 0.1F * static_cast<float>(side);
    const ValueIds parts = {converted(input({1, 4, side, side}, bytes(scale))),
                            converted(input({1, 5, side, side}, bytes(scale / 2)))};
    levels.push_back(layer(Reshape{.dims = {1, 9, -1}}, {layer(Concat{1}, parts)}));
  }
  const ValueId classes = layer(Slice{{4}, {9}, {1}}, {layer(Concat{2}, levels)});
  EXPECT_EQ(lowered({unary({UnaryOp::sigmoid}, classes)}), "reshape* reshape* unary unary concat");
}

}  // namespace
}  // namespace kvant::core::testing
