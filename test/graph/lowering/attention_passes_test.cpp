#include "layers/math/compare.h"
#include "layers/nn/matmul.h"
#include "layers/nn/softmax.h"
#include "layers/shape/concat.h"
#include "layers/shape/reshape.h"
#include "layers/shape/slice.h"
#include "layers/shape/tile.h"
#include "layers/shape/transpose.h"
#include "test/graph/lowering/lowering_fixture.h"

namespace kvant::core::testing {
namespace {

// Four heads of width 6, with three queries and five keys.
class AttentionPasses : public Lowering {
 protected:
  using Visible = std::function<bool(std::int64_t query, std::int64_t key)>;

  static bool is_causal(std::int64_t query, std::int64_t key) { return key <= query + 2; }

  ValueId mask(const Visible& sees, float hidden = -infinity) {
    std::vector<float> addends(15);
    for (int i = 0; i < 15; ++i) addends[i] = sees(i / 5, i % 5) ? 0 : hidden;
    return graph.add_constant(floats({1, 1, 3, 5}, addends));
  }
  ValueId flags(bool shown) {
    Ints list(15);
    for (int i = 0; i < 15; ++i) list[i] = is_causal(i / 5, i % 5) == shown ? 1 : 0;
    return graph.add_constant(bools({3, 5}, list));
  }
  ValueId heads() { return input({2, 4, 5, 6}); }
  ValueId repeated_heads(const Ints& few = {2, 2, 1, 5, 6}) {
    const ValueId many = layer(Expand{{2, 2, 2, 5, 6}}, {input(few)});
    return layer(Reshape{.dims = {2, 4, 5, 6}}, {many});
  }
  ValueId scores(ValueId keys) {
    const ValueIds pair = {input({2, 4, 3, 6}), layer(Transpose{{0, 1, 3, 2}}, {keys})};
    return binary(BinaryOp::divide, layer(MatMul{}, pair), scalar(3));
  }
  ValueId attended(ValueId x, ValueId values) {
    return layer(MatMul{}, {layer(Softmax{}, {x}), values});
  }
  std::string lowered_under(const Visible& sees, float hidden = -infinity) {
    const ValueId masked = binary(BinaryOp::add, mask(sees, hidden), scores(heads()));
    return lowered({attended(masked, heads())}, 1e-5);
  }

  ValueId half(ValueId x, std::int64_t start) {
    return layer(Slice{{start}, {start + 3}, {-1}}, {x});
  }
  ValueId turned(ValueId x, ValueId first, ValueId second) {
    const ValueId swapped = layer(Concat{-1}, {unary({UnaryOp::negate}, second), first});
    return binary(BinaryOp::add, binary(BinaryOp::multiply, swapped, input({5, 6})),
                  binary(BinaryOp::multiply, input({5, 6}), x));
  }
};

TEST_F(AttentionPasses, RecognizeCausalMasks) {
  EXPECT_EQ(lowered_under(is_causal), "attention");
  EXPECT_EQ(lowered_under([](auto query, auto key) { return is_causal(query, key) && key > query; },
                          -3e38F),
            "attention");
  for (const bool shown : {true, false}) {
    ValueIds choice = {flags(shown), scores(heads()), scalar(-1e9F)};
    if (!shown) std::swap(choice[1], choice[2]);
    const ValueId causal = graph.add_layer(Select{}, choice, DType::float32);
    const ValueId padded = binary(BinaryOp::add, causal, input({2, 1, 1, 5}));
    EXPECT_EQ(lowered({attended(padded, heads())}, 1e-5), "attention");
  }
}

TEST_F(AttentionPasses, LeaveOtherMasks) {
  const std::string spelled_out = "matmul binary binary softmax matmul";
  EXPECT_EQ(lowered_under(is_causal, -2), spelled_out);
  EXPECT_EQ(lowered_under([](auto query, auto key) { return key <= query; }), spelled_out);
  EXPECT_EQ(lowered_under([](auto query, auto key) {
              return is_causal(query, key) && (query != 1 || key != 1);
            }),
            spelled_out);
}

TEST_F(AttentionPasses, RecognizeRepeatedHeads) {
  const ValueId masked = binary(BinaryOp::add, scores(repeated_heads()), input({3, 5}));
  EXPECT_EQ(lowered({attended(masked, repeated_heads())}, 1e-5), "reshape reshape attention");
  // These repeat all heads in turn, not each by itself.
  const ValueId tiled = scores(repeated_heads({2, 1, 2, 5, 6}));
  EXPECT_EQ(lowered({attended(tiled, repeated_heads({2, 1, 2, 5, 6}))}, 1e-5).find("attention"),
            std::string::npos);
}

TEST_F(AttentionPasses, LeaveScoresThatOthersRead) {
  const ValueId masked = binary(BinaryOp::add, scores(heads()), mask(is_causal, -1e9F));
  EXPECT_EQ(lowered({attended(masked, heads()), masked}), "matmul binary binary softmax matmul");
}

TEST_F(AttentionPasses, RecognizeRotaryEmbedding) {
  ValueId x = layer(Transpose{{0, 2, 1, 3}}, {input({2, 5, 4, 6})});
  EXPECT_EQ(lowered({turned(x, half(x, 0), half(x, 3))}), "transpose rotary_embedding");
  x = heads();
  const ValueIds halves = {graph.add_value(DType::float32), graph.add_value(DType::float32)};
  graph.add_node(Split{-1}, {x}, halves);
  EXPECT_EQ(lowered({turned(x, halves[0], halves[1])}), "rotary_embedding");
  x = heads();
  EXPECT_EQ(lowered({turned(x, half(x, 3), half(x, 0))}).find("rotary"), std::string::npos);
}

}  // namespace
}  // namespace kvant::core::testing
