#include "layers/shape/block_shuffle.h"
#include "layers/shape/concat.h"
#include "layers/shape/pad.h"
#include "layers/shape/reshape.h"
#include "layers/shape/slice.h"
#include "layers/shape/tile.h"
#include "layers/shape/transpose.h"
#include "layers/shape/update_slice.h"
#include "test/support/values.h"

namespace kvant::core::testing {
namespace {

Tensor moved(const Layer& layer, const std::vector<QuantizedTensor>& inputs) {
  return compute(layer, inputs, encoding_of(inputs[0])).codes();
}

::testing::AssertionResult refuses(const Layer& layer, const Shape& input, std::string_view words) {
  return fails_with([&] { moved(layer, {counting(input)}); }, words);
}

Ints reshaped_dims(Reshape::Mode mode, const Ints& dims, const Shape& input) {
  return moved(Reshape{mode}, {counting(input), int32_list(dims)}).shape().dims();
}

TEST(Reshape, ReadsItsListInEachMode) {
  using Mode = Reshape::Mode;
  EXPECT_EQ(reshaped_dims(Mode::sizes, {4, -1}, {2, 3, 4}), (Ints{4, 6}));
  EXPECT_EQ(reshaped_dims(Mode::sizes, {}, {1, 1}), Ints{});
  EXPECT_EQ(reshaped_dims(Mode::sizes, {5, 0}, {0, 3}), (Ints{5, 0}));
  EXPECT_EQ(reshaped_dims(Mode::sizes_or_same, {0, -1, 2}, {2, 3, 4}), (Ints{2, 6, 2}));
  EXPECT_EQ(reshaped_dims(Mode::squeeze, {}, {1, 3, 1}), Ints{3});
  EXPECT_EQ(reshaped_dims(Mode::squeeze, {-1}, {1, 3, 1}), (Ints{1, 3}));
  EXPECT_EQ(reshaped_dims(Mode::unsqueeze, {-1, 0}, {2, 3}), (Ints{1, 2, 3, 1}));
  EXPECT_EQ(reshaped_dims(Mode::flatten, {-1}, {2, 3, 4}), (Ints{6, 4}));
  EXPECT_EQ(reshaped_dims(Mode::flatten, {3}, {2, 3, 4}), (Ints{24, 1}));
}

TEST(Reshape, RefusesWhatDoesNotFit) {
  EXPECT_TRUE(refuses(Reshape{.dims = {4, -1}}, {2, 3}, "[2, 3] cannot become [4, -1]"));
  EXPECT_TRUE(refuses(Reshape{.dims = {-1, -1}}, {2, 3}, "negative size"));
  EXPECT_TRUE(refuses(Reshape{.dims = {0, -1}}, {0, 3}, "could be any size"));
  EXPECT_TRUE(refuses(Reshape{Reshape::Mode::squeeze, {1}}, {1, 3}, "expected a size of 1"));
  EXPECT_TRUE(refuses(Reshape{Reshape::Mode::unsqueeze, {0, -3}}, {3}, "named twice"));
}

TEST(Transpose, OrdersAxesAndReversesByDefault) {
  EXPECT_EQ(moved(Transpose{}, {counting({2, 3})}), int32s({3, 2}, {0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(moved(Transpose{}, {counting({2, 1, 2}), int32_list({-1, 0, 1})}),
            int32s({2, 2, 1}, {0, 2, 1, 3}));
  EXPECT_EQ(
      moved(Transpose{}, {Tensor::of_ints(DType::int4, {3, 3}, {-8, 1, 2, 3, 4, 5, 6, 7, -1})})
          .to_ints(),
      (Ints{-8, 3, 6, 1, 4, 7, 2, 5, -1}));
  EXPECT_TRUE(refuses(Transpose{{0, 0}}, {2, 2}, "not an order"));
}

TEST(Concat, JoinsWhatSplitCuts) {
  const Tensor whole = counting({2, 5, 2});
  const auto parts = compute_all(Split{.axis = -2}, {whole, int32_list({1, -1, 0})},
                                 std::vector<Encoding>(3, {DType::int32}));
  EXPECT_EQ(parts[0].codes(), int32s({2, 1, 2}, {0, 1, 10, 11}));
  EXPECT_EQ(parts[1].codes().shape(), (Shape{2, 4, 2}));
  EXPECT_EQ(moved(Concat{1}, parts), whole);
}

TEST(Split, LeavesTheLastPartShort) {
  const std::vector<Encoding> three(3, {DType::int32});
  EXPECT_EQ(compute_all(Split{}, {counting({7})}, three)[2].codes(), int32_list({6}));
  for (const Ints& sizes :
       {Ints{3, 3, 3}, Ints{9, -2, 0}, Ints{-1, -1, 1}, Ints{INT64_MAX, 1, -1}}) {
    EXPECT_TRUE(fails_with([&] { compute_all(Split{0, sizes}, {counting({7})}, three); },
                           "cannot be split"));
  }
}

TEST(Concat, RefusesOtherShapesAndScales) {
  EXPECT_TRUE(fails_with([] { moved(Concat{0}, {counting({1, 2}), counting({1, 3})}); },
                         "cannot be joined along axis 0"));
  const Tensor codes(DType::int8, {1});
  EXPECT_TRUE(fails_with(
      [&] {
        moved(Concat{}, {{codes, QuantParams::per_tensor(1)}, {codes, QuantParams::per_tensor(2)}});
      },
      "moves data unchanged"));
}

TEST(Slice, ClampsAndStepsLikePython) {
  const auto sliced = [](std::int64_t start, std::int64_t end, std::int64_t step) {
    return moved(Slice{{start}, {end}, {}, {step}}, {counting({5})}).to_ints();
  };
  EXPECT_EQ(sliced(1, -1, 1), (Ints{1, 2, 3}));
  EXPECT_EQ(sliced(-9, INT64_MAX, 2), (Ints{0, 2, 4}));
  EXPECT_EQ(sliced(INT64_MAX, INT64_MIN, -3), (Ints{4, 1}));
  EXPECT_EQ(sliced(3, 0, INT64_MIN), Ints{3});
  EXPECT_EQ(sliced(3, 1, 1), Ints{});
  EXPECT_TRUE(refuses(Slice{{0}, {1}, {}, {0}}, {5}, "a step is 0"));
  EXPECT_TRUE(refuses(Slice{{0, 0}, {1, 1}}, {5}, "it slices 2 axes"));
}

TEST(Slice, TakesSizesAndOffsets) {
  EXPECT_EQ(moved(Slice{{1, 1}, {-1, 1}, {}, {}, Slice::Ends::sizes}, {counting({3, 2})}),
            int32s({2, 1}, {3, 5}));
  EXPECT_EQ(moved(Slice{{2}, {2}, {}, {}, Slice::Ends::offsets}, {counting({5})}),
            int32_list({2, 3}));
  EXPECT_EQ(moved(Slice{{-2}, {2}, {}, {}, Slice::Ends::offsets}, {counting({5})}),
            int32_list({3, 4}));
  EXPECT_EQ(moved(Slice{{1}, {-2}, {}, {-1}, Slice::Ends::offsets}, {counting({5})}),
            int32_list({1, 0}));
  EXPECT_TRUE(refuses(Slice{{2}, {4}, {}, {}, Slice::Ends::sizes}, {5}, "do not fit an axis of 5"));
}

TEST(Slice, FollowsTensorFlowsMasks) {
  // x[::-1, None, ..., -1]
  const Slice slice{
      .starts = {0, 0, 0, -1},
      .ends = {0, 0, 0, 0},
      .steps = {-1, 1, 1, 1},
      .masks = {.whole_start = 1, .whole_end = 1, .ellipsis = 4, .new_axis = 2, .shrink = 8}};
  EXPECT_EQ(moved(slice, {counting({2, 2, 3})}), int32s({2, 1, 2}, {8, 11, 2, 5}));
  EXPECT_TRUE(
      refuses(Slice{.starts = {5}, .ends = {6}, .masks = {.shrink = 1}}, {5}, "do not fit"));
}

// Walks in from the padding, one reflection or turn at a time.
std::int64_t padding_source(Pad::Mode mode, std::int64_t place, std::int64_t length) {
  while (place < 0 || place >= length) {
    const bool low = place < 0;
    if (mode == Pad::Mode::constant) return -1;
    if (mode == Pad::Mode::edge || length == 1) return low ? 0 : length - 1;
    if (mode == Pad::Mode::wrap) place += low ? length : -length;
    if (mode == Pad::Mode::reflect) place = low ? -place : 2 * (length - 1) - place;
    if (mode == Pad::Mode::symmetric) place = low ? -place - 1 : 2 * length - 1 - place;
  }
  return place;
}

TEST(Pad, MatchesItsDefinitionInEveryMode) {
  Random random(1);
  for (int round = 0; round < 200; ++round) {
    Pad pad{.mode = static_cast<Pad::Mode>(round % 5), .value = -7};
    Ints dims;
    for (int axis = 0; axis < 3; ++axis) {
      dims.push_back(random.integer(1, 4));
      pad.before.push_back(random.integer(dims.back() > 2 ? -1 : 0, 5));
      pad.after.push_back(random.integer(dims.back() > 1 ? -1 : 0, 5));
    }
    const Tensor padded = moved(pad, {counting(dims)});
    Ints expected;
    for (std::int64_t i = 0; i < padded.count(); ++i) {
      Ints place = place_in(padded.shape(), i);
      bool inside = true;
      for (int axis = 0; axis < 3; ++axis) {
        const std::int64_t cut = max<std::int64_t>(-pad.before[axis], 0);
        const std::int64_t length = dims[axis] - cut + min<std::int64_t>(pad.after[axis], 0);
        place[axis] = padding_source(pad.mode, place[axis] - pad.before[axis] - cut, length);
        inside = inside && place[axis] >= 0;
        place[axis] += cut;
      }
      expected.push_back(inside ? element_at(dims, place) : -7);
    }
    ASSERT_EQ(padded.to_ints(), expected) << round;
  }
}

TEST(Pad, FillsWithARealValueAndReadsBothLayouts) {
  const QuantizedTensor x(Tensor::of_ints(DType::int8, {1, 1}, {9}),
                          QuantParams::per_tensor(0.5F, -3));
  EXPECT_EQ(moved(Pad{}, {x, int32s({2, 2}, {0, 0, 1, 2})}).to_ints(), (Ints{-3, 9, -3, -3}));
  EXPECT_EQ(moved(Pad{}, {x, int32_list({0, 1}), floats({}, {2}), int32_list({-1})}).to_ints(),
            (Ints{9, 1}));
  EXPECT_EQ(moved(Pad{.before = {-3}, .after = {2}, .value = 5}, {counting({2})}), int32_list({5}));
  EXPECT_TRUE(refuses(Pad{Pad::Mode::wrap, {1 << 20}, {0}}, {2}, "repeats its input over"));
  EXPECT_TRUE(refuses(Pad{Pad::Mode::edge, {1}, {0}}, {0}, "no elements to pad with"));
}

TEST(Tile, RepeatsWholeAxesAndExpandBroadcasts) {
  EXPECT_EQ(moved(Tile{{2, 2}}, {counting({1, 2})}), int32s({2, 4}, {0, 1, 0, 1, 0, 1, 0, 1}));
  EXPECT_EQ(moved(Expand{{1, 1, 3}}, {counting({2, 1})}), int32s({1, 2, 3}, {0, 0, 0, 1, 1, 1}));
  EXPECT_TRUE(refuses(Tile{{-1}}, {2}, "-1 times"));
  EXPECT_TRUE(refuses(Expand{{3}}, {2}, "do not broadcast"));
}

TEST(BlockShuffles, PlaceElementsAndUndoEachOther) {
  const Tensor deep = counting({1, 1, 2, 8});
  const Tensor dcr = moved(DepthShuffle{true, 2, false}, {deep});
  const Tensor crd = moved(DepthShuffle{true, 2, true}, {deep});
  EXPECT_EQ(dcr, int32s({1, 2, 4, 2}, {0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15}));
  EXPECT_EQ(crd, int32s({1, 2, 4, 2}, {0, 4, 1, 5, 8, 12, 9, 13, 2, 6, 3, 7, 10, 14, 11, 15}));
  EXPECT_EQ(moved(DepthShuffle{false, 2, false}, {dcr}), deep);
  EXPECT_EQ(moved(DepthShuffle{false, 2, true}, {crd}), deep);

  const Tensor wide = counting({2, 4, 1});
  const Tensor batched = moved(BatchShuffle{false, {2}}, {wide});
  EXPECT_EQ(batched, int32s({4, 2, 1}, {0, 2, 4, 6, 1, 3, 5, 7}));
  EXPECT_EQ(moved(BatchShuffle{true, {2}}, {batched}), wide);
  EXPECT_TRUE(refuses(DepthShuffle{true, 2}, {1, 1, 1, 6}, "does not divide"));
  EXPECT_TRUE(refuses(BatchShuffle{true, {0}}, {1, 1}, "its block size is 0"));
}

TEST(UpdateSlice, MovesAPlaceThatDoesNotFit) {
  EXPECT_EQ(moved(UpdateSlice{}, {counting({2, 3}), int32s({1, 2}, {8, 9}), int32_list({-4, 7})}),
            int32s({2, 3}, {0, 8, 9, 3, 4, 5}));
}

TEST(MovingLayers, CommuteWithATransposeOncePermuted) {
  const Ints order = {2, 0, 1};
  const Tensor x = counting({2, 3, 4});
  const Tensor turned = x.transposed(order);
  for (const Layer& layer : std::vector<Layer>{Slice{{1, -1}, {3, 0}, {0, 2}, {1, -1}},
                                               Pad{Pad::Mode::edge, {1, 0, 2}, {0, 3, -1}},
                                               Tile{{1, 2, 3}}, Concat{-1}}) {
    const std::size_t copies = layer.as<Concat>() != nullptr ? 2 : 1;
    Operands operands{.outputs = {{{DType::int32}}}};
    operands.inputs.assign(copies, Operand{{DType::int32, turned.shape()}});
    const Layer resolved = layer.resolve(operands).resolve(operands);
    EXPECT_EQ(moved(*resolved.permuted(order), {copies, x}).transposed(order),
              moved(layer, {copies, turned}))
        << layer.name();
  }
}

}  // namespace
}  // namespace kvant::core::testing
