#include <cmath>

#include "test/serialization/onnx/onnx_writer.h"

// Operators that ONNX 1.12's own cases lack, or only touch.
namespace kvant::core::testing {
namespace {

class OnnxVision : public ::testing::Test {
 protected:
  using Names = OnnxWriter::Names;

  // An input whose sizes are dynamic, and whose rank only inference can tell.
  std::string given(const Tensor& x) {
    inputs.push_back(x);
    const std::string name =
        model.input(text("x", inputs.size()), x.dtype(), Ints(x.shape().rank(), -1));
    return model.node("Reshape", {name, model.node("Shape", {name})});
  }
  Tensor reals(const Shape& shape) { return random.tensor(DType::float32, shape); }

  std::vector<QuantizedTensor> results(const Names& names, int opset = 22) {
    for (const std::string& name : names) model.output(name);
    return run_graph(model.imported(opset), inputs);
  }

  Random random{4};
  OnnxWriter model;
  std::vector<Tensor> inputs;
};

TEST_F(OnnxVision, AnAffineGridTurnsAVolume) {
  const Tensor x = reals({1, 17, 2, 3, 4});
  Names names = {model.node("Transpose", {given(x)}, {{"perm", Ints{0, 1, 3, 4, 2}}})};
  const Tensor turn = floats({1, 3, 4}, {0, 1, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0});
  for (const char* mode : {"linear", "nearest", "cubic"}) {
    for (const int aligns : {0, 1}) {
      const std::string grid = model.node("AffineGrid", {given(turn), model.list({1, 17, 3, 4, 2})},
                                          {{"align_corners", aligns}});
      names.push_back(
          model.node("GridSample", {given(x), grid}, {{"mode", mode}, {"align_corners", aligns}}));
    }
  }
  const auto all = results(names);
  for (const auto& one : all) EXPECT_TRUE(close_to(one, doubles(all[0]), 1e-5));
}

TEST_F(OnnxVision, GridSampleTakesAnyPlace) {
  const std::string x = given(floats({1, 1, 3}, {1, 2, 4}));
  const std::string grid = given(floats({1, 5, 1}, {-infinity, not_a_number(), 1e30F, 1.5F, -4}));
  const auto padded = [&](const char* mode) {
    return model.node("GridSample", {x, grid}, {{"padding_mode", mode}, {"align_corners", 1}});
  };
  const auto all = results({padded("zeros"), padded("border"), padded("reflection")});
  EXPECT_EQ(doubles(all[0]), (Doubles{0, 0, 0, 2, 0}));
  EXPECT_EQ(doubles(all[1]), (Doubles{1, 1, 4, 4, 1}));
  EXPECT_EQ(doubles(all[2]), (Doubles{1, 1, 1, 3, 2}));
}

TEST_F(OnnxVision, RoiAlignTakesAnyBoxButNotAnyItem) {
  const Tensor boxes = floats(
      {4, 4}, {0, 0, 2, 2, -1e6F, -1e6F, 1e6F, 1e6F, 0, 0, infinity, 1, not_a_number(), 0, 1, 1});
  const auto all =
      results({model.node("RoiAlign", {given(floats({1, 1, 2, 2}, {1, 2, 3, 6})), given(boxes),
                                       given(int32_list({0, 0, 0, 0}))})});
  EXPECT_TRUE(close_to(all[0], {3, 0, 0, 0}, 1e-6));
  inputs[2] = int32_list({0, 0, 1, 0});
  EXPECT_TRUE(fails_with([&] { results({}); }, "box 2 is in item 1"));
}

TEST_F(OnnxVision, DeformConvMovesEachTap) {
  const std::string x = given(reals({2, 4, 5, 6}));
  const std::string weights = model.constant(reals({6, 2, 2, 3}));
  const std::string bias = model.constant(reals({6}));
  // Moving tap (i, j) by (i, 1) dilates the rows and takes away the left padding.
  std::vector<float> offsets(std::size_t{2} * 24 * 4 * 3);
  for (std::size_t i = 0; i < offsets.size(); ++i)
    offsets[i] = i / 12 % 2 == 1 || i / 24 % 6 >= 3 ? 1 : 0;
  const std::string mask = given(floats({2, 12, 4, 3}, std::vector(288, 0.5F)));
  const auto all = results(
      {model.node("DeformConv", {x, weights, given(floats({2, 24, 4, 3}, offsets)), bias, mask},
                  {{"group", 2},
                   {"offset_group", 2},
                   {"strides", Ints{1, 2}},
                   {"pads", Ints{0, 1, 0, 0}}}),
       model.node("Conv", {model.node("Mul", {x, model.scalar(0.5F)}), weights, bias},
                  {{"group", 2},
                   {"strides", Ints{1, 2}},
                   {"dilations", Ints{2, 1}},
                   {"pads", Ints{0, 0, 1, 1}}})});
  EXPECT_EQ(all[0].codes().shape(), all[1].codes().shape());
  EXPECT_TRUE(close_to(all[0], doubles(all[1]), 1e-5));
}

TEST_F(OnnxVision, Col2ImAddsBlocksThatOverlap) {
  const auto all = results({model.node(
      "Col2Im",
      {given(int32s({1, 2, 3}, {1, 2, 3, 10, 20, 30})), model.list({1, 4}), model.list({1, 2})},
      {{"dilations", Ints{1, 2}}, {"pads", Ints{0, 1, 0, 0}}})});
  EXPECT_TRUE(identical(all[0], int32s({1, 1, 1, 4}, {2, 13, 20, 30})));
}

TEST_F(OnnxVision, MaxUnpoolPutsBackWhatMaxPoolTook) {
  const OnnxWriter::Attributes window = {{"kernel_shape", Ints{2}}, {"strides", Ints{2}}};
  const Names pooled = model.node("MaxPool", {given(floats({2, 2, 2}, {1, 2, 4, 3, 5, 5, -2, -1}))},
                                  window, {"largest", "places"});
  EXPECT_EQ(doubles(results({model.node("MaxUnpool", pooled, window)})[0]),
            (Doubles{0, 2, 4, 0, 5, 0, 0, -1}));
}

TEST_F(OnnxVision, GroupNormalizationScalesGroupsOrChannels) {
  const std::string x = given(floats({1, 4, 1}, {1, 3, 20, 10}));
  const auto scaled = [&](const Tensor& gain) {
    return model.node("GroupNormalization", {x, given(gain), given(gain)}, {{"num_groups", 2}});
  };
  const auto all = results({scaled(floats({4}, {1, 2, 3, 4})), scaled(floats({2}, {1, 2}))});
  EXPECT_TRUE(close_to(all[0], {0, 4, 6, 0}, 1e-4));
  EXPECT_TRUE(close_to(all[1], {0, 2, 4, 0}, 1e-4));
}

TEST_F(OnnxVision, ResizeKeepsTheAspectRatioOrCrops) {
  const std::string x = given(floats({1, 2, 4}, {1, 2, 3, 4, 5, 6, 7, 8}));
  const auto fitted = [&](const char* policy) {
    return model.node("Resize", {x, "", "", model.list({3, 2})},
                      {{"axes", Ints{1, 2}}, {"keep_aspect_ratio_policy", policy}});
  };
  const auto all =
      results({fitted("not_larger"), fitted("not_smaller"),
               model.node("Resize", {x, given(floats({2}, {0.5F, 1.5F})), "", model.list({3})},
                          {{"axes", Ints{-1}},
                           {"mode", "linear"},
                           {"extrapolation_value", -1.0F},
                           {"coordinate_transformation_mode", "tf_crop_and_resize"}}),
               model.node("CenterCropPad", {x, model.list({1, 3, 1})})});
  EXPECT_TRUE(identical(all[0], floats({1, 1, 2}, {1, 3})));
  EXPECT_EQ(all[1].codes().shape(), (Shape{1, 3, 6}));
  EXPECT_TRUE(identical(all[2], floats({1, 2, 3}, {2.5F, 4, -1, 6.5F, 8, -1})));
  EXPECT_TRUE(identical(all[3], floats({1, 3, 1}, {2, 6, 0})));
}

TEST_F(OnnxVision, NormsTakeAnyPower) {
  const std::string x = given(floats({1, 1, 3}, {3, -4, 3}));
  const auto all = results({model.node("LpPool", {x}, {{"kernel_shape", Ints{2}}}),
                            model.node("GlobalLpPool", {x}, {{"p", 1}}),
                            model.node("LpNormalization", {x}, {{"p", 1}})});
  EXPECT_TRUE(close_to(all[0], {5, 5}, 1e-5));
  EXPECT_TRUE(close_to(all[1], {10}, 1e-5));
  EXPECT_TRUE(close_to(all[2], {0.3, -0.4, 0.3}, 1e-6));
}

TEST_F(OnnxVision, EinsumTakesEllipsesAndDiagonals) {
  const auto summed = [&](const char* equation, const Names& operands) {
    return model.node("Einsum", operands, {{"equation", equation}});
  };
  const std::string cube = given(floats({2, 2, 2}, {0, 1, 2, 3, 4, 5, 6, 7}));
  const auto all =
      results({summed("iji->ij", {cube}), summed("...ii", {cube}), summed("iii->i", {cube}),
               summed("...i,...i->...", {cube, given(floats({2, 2}, {1, 0, 0, 10}))})});
  EXPECT_TRUE(identical(all[0], floats({2, 2}, {0, 2, 5, 7})));
  EXPECT_TRUE(identical(all[1], floats({2}, {3, 11})));
  EXPECT_TRUE(identical(all[2], floats({2}, {0, 7})));
  EXPECT_TRUE(identical(all[3], floats({2, 2}, {0, 30, 4, 70})));
}

TEST_F(OnnxVision, EfficientNmsSuppressesWithinAClassUnlessToldOtherwise) {
  // As centres and sizes. The first two overlap by three fifths.
  const std::string boxes = given(floats({1, 3, 4}, {2, 2, 4, 4, 3, 2, 4, 4, 9, 9, 2, 2}));
  const std::string scores =
      given(floats({1, 3, 3}, {1, 0.875F, 0, 1, 0.75F, 0.625F, 1, 0.5F, 0.25F}));
  Names names;
  for (const int agnostic : {0, 1}) {
    const Names outputs = model.node(
        "TRT.EfficientNMS_TRT", {boxes, scores},
        {{"max_output_boxes", 3},
         {"box_coding", 1},
         {"background_class", 0},
         {"class_agnostic", agnostic}},
        {text("n", agnostic), text("b", agnostic), text("s", agnostic), text("c", agnostic)});
    names.insert(names.end(), outputs.begin(), outputs.end());
  }
  const auto all = results(names);
  EXPECT_TRUE(identical(all[0], int32s({1, 1}, {3})));
  EXPECT_EQ(doubles(all[1]), (Doubles{0, 0, 4, 4, 1, 0, 5, 4, 8, 8, 10, 10}));
  EXPECT_EQ(doubles(all[3]), (Doubles{1, 2, 1}));
  EXPECT_EQ(doubles(all[4]), (Doubles{2}));
  EXPECT_EQ(doubles(all[6]), (Doubles{0.875, 0.5, 0}));
}

TEST_F(OnnxVision, EfficientNmsDecodesEachClassAgainstAnchors) {
  const std::string codes = given(floats({1, 1, 2, 4}, {0, 0, 0, 0, 1, 0.5F, std::log(2.0F), 0}));
  const auto all = results(model.node(
      "EfficientNMS_TRT",
      {codes, given(floats({1, 1, 2}, {-1, 0})), given(floats({1, 1, 4}, {10, 20, 2, 4}))},
      {{"max_output_boxes", 1}, {"box_coding", 1}, {"score_activation", 1}}, {"n", "b", "s", "c"}));
  EXPECT_TRUE(close_to(all[1], {10, 20, 14, 24}, 1e-5));
  EXPECT_EQ(doubles(all[2]), (Doubles{0.5}));
}

}  // namespace
}  // namespace kvant::core::testing
