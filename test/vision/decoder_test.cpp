#include "vision/decoder.h"

#include "test/support/running.h"
#include "test/support/scratch_folder.h"
#include "test/support/seeds.h"

namespace kvant::core::testing {
namespace {

using vision::Head;

// A model of 64 by 32 pixels, which has 42 cells, on a frame of twice that size.
struct Decoding {
  std::vector<Tensor> outputs;
  std::map<std::string, std::string> metadata;
  vision::DecoderOptions options;

  explicit Decoding(const std::vector<Shape>& shapes) {
    for (const Shape& shape : shapes) outputs.emplace_back(DType::float32, shape);
  }
  void set(std::size_t output, std::int64_t first, std::int64_t step,
           const std::vector<float>& values) {
    for (std::int64_t i = 0; i < std::ssize(values); ++i)
      outputs[output].data<float>()[first + i * step] = values[i];
  }
  vision::Decoder decoder() const {
    vision::PictureModel model{{}, 64, 32, true, &metadata};
    for (const Tensor& output : outputs) model.outputs.push_back(output.shape());
    return {model, options};
  }
  std::string found() const {
    std::vector<TensorType> types;
    std::vector<vision::Output> views;
    types.reserve(outputs.size());
    views.reserve(outputs.size());
    for (const Tensor& output : outputs)
      views.push_back(
          {&types.emplace_back(TensorType{output.dtype(), output.shape()}), output.data()});
    vision::Decoder made = decoder();
    std::string all;
    for (const vision::Finding& one : made.decode(views, {2, 2}, {0, 0, 128, 64})) {
      all += text(made.label(one.class_index), " ", round_small(one.score * 100), ": ",
                  round_small(one.left), " ", round_small(one.top), " ", round_small(one.right),
                  " ", round_small(one.bottom), "; ");
    }
    return all;
  }
};

TEST(Decoder, IsChosenFromTheShapes) {
  const std::pair<std::vector<Shape>, Head> cases[] = {
      {{{1, 10}}, Head::classes},
      {{{1, 1, 1, 10}}, Head::classes},
      {{{1, 84, 42}}, Head::yolov8},
      {{{1, 42, 84}}, Head::yolov8},
      {{{1, 84, 43}}, Head::yolov8},
      {{{1, 84, 170}}, Head::yolov8},
      {{{1, 126, 85}}, Head::yolov5},
      {{{1, 300, 6}}, Head::yolo_end_to_end},
      {{{1, 32, 64, 21}}, Head::raw},
      {{{1, 50, 384}}, Head::raw},
      {{{1, 1}}, Head::raw},
      {{{1, 2034, 91}, {1, 2034, 4}}, Head::raw},
      {{{1, 9}, {1, 9, 4}, {1}, {1, 9}}, Head::ssd}};
  for (const auto& [shapes, head] : cases)
    EXPECT_EQ(Decoding(shapes).decoder().head(), head) << to_text(shapes[0]);
  Decoding unsure({{1, 42, 6}});
  EXPECT_TRUE(fails_with([&] { unsure.decoder(); }, "name one of yolov8 and yolo_end_to_end"));
  unsure.metadata["end2end"] = "True";
  EXPECT_EQ(unsure.decoder().head(), Head::yolo_end_to_end);
  unsure.options.head = "ssd";
  EXPECT_TRUE(fails_with([&] { unsure.decoder(); }, "[1, 42, 6] do not fit the decoder ssd"));
}

TEST(Decoder, RanksClassesAndTurnsLogitsIntoChances) {
  Decoding model({{1, 3}});
  model.options.most = 2;
  model.set(0, 0, 1, {0.25F, 0.5F, 0.25F});
  EXPECT_EQ(model.found(), "class 1 50: 0 0 128 64; class 0 25: 0 0 128 64; ");
  model.set(0, 0, 1, {not_a_number(), 2, 2 + 1.0986123F});
  model.options.threshold = 0.3F;
  EXPECT_EQ(model.found(), "class 2 75: 0 0 128 64; ");
}

TEST(Decoder, ReadsYolov8InPixelsOrSharesAndDropsRepeats) {
  for (const bool transposed : {false, true}) {
    for (const bool in_shares : {false, true}) {
      Decoding model({transposed ? Shape{1, 42, 7} : Shape{1, 7, 42}});
      const float x = in_shares ? 1.0F / 64 : 1;
      const float y = in_shares ? 1.0F / 32 : 1;
      const auto put = [&](int box, float left, float first, float second) {
        model.set(0, transposed ? box * 7 : box, transposed ? 1 : 42,
                  {left * x, 10 * y, 10 * x, 8 * y, 0, first, second});
      };
      put(3, 20, 0.9F, 0.5F);
      put(4, 21, 0.8F, 0);
      put(5, 21, 0, 0.7F);
      put(6, 62, 0.6F, 0);
      put(7, 40, 0.3F, 0);
      EXPECT_EQ(model.found(),
                "class 1 90: 30 12 50 28; class 2 70: 32 12 52 28; class 1 60: 114 12 128 28; ");
    }
  }
}

TEST(Decoder, LeavesKeyPointsOutOfTheClasses) {
  Decoding model({{1, 8, 42}});
  model.metadata = {{"task", "pose"}, {"names", "{0: 'person'}"}};
  model.set(0, 0, 42, {20, 10, 10, 8, 0.5F, 22, 11, 1});
  EXPECT_EQ(model.found(), "person 50: 30 12 50 28; ");
}

TEST(Decoder, ReadsYolov5AndEndToEndHeads) {
  Decoding five({{1, 126, 7}});
  five.set(0, 70, 1, {20, 10, 10, 8, 0.8F, 0.1F, 0.75F});
  EXPECT_EQ(five.found(), "class 1 60: 30 12 50 28; ");
  Decoding last({{1, 10, 6}});
  last.set(0, 0, 1, {15, 6, 25, 14, 0.5F, 7, 15, 6, 25, 15, 0.9F, 7, 0, 0, 9, 9, 0.9F, -1});
  EXPECT_EQ(last.found(), "class 7 90: 30 12 50 30; class 7 50: 30 12 50 28; ");
}

TEST(Decoder, GivesTheFirstAnchorsToTheFinestGrid) {
  for (const char* seed : {"1,2, 3,4, 5,6", "0 cat\n1 dog\n", "{0: 'cat'}", "a,b,c"})
    keep_seed("names", seed);
  Decoding model({{1, 1, 2, 18}, {1, 2, 4, 18}});
  model.set(1, 5 * 18 + 6, 1, {0, 0, 0, 0, 20, 20});
  EXPECT_TRUE(fails_with([&] { model.decoder(); }, "give their sizes as anchors"));
  const ScratchFolder folder;
  model.options.anchors = folder.write("a",
                                       "\xef\xbb\xbf"
                                       "1,1, 6X4,\r\n1,1, 9,9,9,9,9,9\r\n");
  EXPECT_EQ(model.found(), "class 0 100: 42 44 54 52; ");
  std::string utf16 = "\xff\xfe";
  for (const char letter : std::string_view("1,1,6,4,1,1,9,9,9,9,9,9")) utf16 += {letter, '\0'};
  model.options.anchors = folder.write("b", utf16);
  EXPECT_EQ(model.found(), "class 0 100: 42 44 54 52; ");
  for (const char* bad : {"1,2,3", "1,-2", "absent.txt"}) {
    model.options.anchors = bad;
    EXPECT_TRUE(fails_with([&] { model.decoder(); }, "anchors")) << bad;
  }
}

TEST(Decoder, ReadsSsdOutputsInEitherOrder) {
  const ScratchFolder folder;
  for (const bool boxes_first : {true, false}) {
    Decoding model(boxes_first ? std::vector<Shape>{{1, 3, 4}, {1, 3}, {1, 3}, {1}}
                               : std::vector<Shape>{{1, 3}, {1, 3, 4}, {1}, {1, 3}});
    model.set(boxes_first ? 0 : 1, 0, 1, {0.25F, 0.5F, 0.75F, 1, 0, 0, 1, 1, 0, 0, 1, 1});
    model.set(boxes_first ? 1 : 3, 0, 1, {1, 5, 0});
    model.set(boxes_first ? 2 : 0, 0, 1, {0.9F, 0.5F, 0.8F});
    model.set(boxes_first ? 3 : 2, 0, 1, {2});
    model.options.labels =
        folder.write("names", boxes_first ? "???\ncat\ndog\n" : "0 cat\n1 dog\n3 owl\n");
    EXPECT_EQ(model.found(), "dog 90: 64 16 128 48; class 5 50: 0 0 128 64; ");
  }
}

}  // namespace
}  // namespace kvant::core::testing
