#include <unistd.h>

#include <filesystem>

#include "serialization/files.h"
#include "test/serialization/onnx/onnx_writer.h"
#include "test/support/scratch_folder.h"

namespace kvant::core::testing {
namespace {

OnnxWriter small_onnx_network() {
  Random random(1);
  OnnxWriter model;
  const std::string x = model.input("x", DType::float32, {1, 2, 4, 4});
  const std::string codes = model.node("QuantizeLinear", {x, model.scalar(0.1F)});
  const std::string weights =
      model.node("DequantizeLinear",
                 {model.constant(random.tensor(DType::int8, {2, 2, 3, 3})), model.scalar(1)});
  const std::string sums =
      model.node("Conv", {model.node("DequantizeLinear", {codes, model.scalar(0.1F)}), weights},
                 {{"pads", Ints{1, 1, 1, 1}}});
  model.output(model.node("Reshape", {model.node("Relu", {sums}), model.list({0, -1})}));
  return model;
}

::testing::AssertionResult refused_with(const OnnxWriter& model, std::string_view words,
                                        int opset = 17) {
  return fails_with([&] { const Model lowered(model.imported(opset)); }, words);
}

TEST(OnnxFile, KeepsTheNamesOfDimensions) {
  OnnxWriter model;
  model.output(model.node("Relu", {model.input("x", DType::float32, {2, -1})}), DType::float32,
               {2, -1});
  model.input("fixed", DType::float32, {2});
  const Graph graph = Model(model.imported()).graph();
  const std::vector<std::string> names = {"", "n"};
  EXPECT_EQ(graph.inputs[0].dim_names, names);
  EXPECT_EQ(graph.outputs[0].dim_names, names);
  EXPECT_TRUE(graph.inputs[1].dim_names.empty());
}

TEST(OnnxFile, ReadsRawAndListedTensorsAlike) {
  Random random(2);
  for (const DType dtype : {DType::float32, DType::int8, DType::uint16, DType::int64}) {
    const Tensor tensor = random.tensor(dtype, {3, 5});
    OnnxWriter model;
    model.output(model.constant(tensor));
    model.output(model.listed_constant(tensor));
    for (const auto& output : run_graph(model.imported(), {}))
      EXPECT_TRUE(identical(output, tensor));
  }
}

TEST(OnnxFile, KeepsNamesMetadataAndDynamicSizes) {
  OnnxWriter model;
  model.output(model.node("Neg", {model.input("x", DType::float32, {-1, 2})}, {}, {"y"})[0]);
  const Graph graph = import_onnx(model.file(17, {{"names", "{0: 'cat'}"}}), {});
  EXPECT_EQ(graph.metadata.at("names"), "{0: 'cat'}");
  EXPECT_EQ(graph.inputs[0].dims, (Ints{dynamic_size, 2}));
  EXPECT_EQ(graph.outputs[0].name, "y");
}

TEST(OnnxFile, RunsNodesThatAreOutOfOrder) {
  OnnxWriter model;
  model.node("Neg", {"later"}, {}, {"y"});
  model.node("Abs", {model.input("x", DType::float32, {1})}, {}, {"later"});
  model.output("y");
  EXPECT_TRUE(identical(run_graph(model.imported(), {floats({1}, {3})})[0], floats({1}, {-3})));
}

TEST(OnnxFile, ListsAllThatIsUnsupportedInOneMessage) {
  OnnxWriter model;
  std::string x = model.node("ImageDecoder", {model.input("x", DType::float32, {1, 1, 4, 4})});
  x = model.node("ImageDecoder", {x});
  x = model.node("Resize", {x, "", model.constant(floats({4}, {1, 1, 2, 2}))}, {{"mode", "area"}});
  x = model.node("Relu", {x}, {{"slope", 2}});
  model.output(model.node("Cast", {x}, {{"to", 8}}));
  model.output(model.node("MaxPool", {x}, {{"kernel_shape", Ints{1, 1, 1, 1}}}));
  model.output(model.node("RoiAlign", {x, x, x}, {{"sampling_ratio", 300}}));
  x = model.node("Attention", {"x", "x", "x"}, {}, {"mixed", "", "", "scores"})[3];
  model.output(model.node("org.example.Relu", {x}));
  for (const char* words : {"'ImageDecoder', in node 't0' (ImageDecoder) and 1 more",
                            "mode = 'area'", "'slope'", "'org.example.Relu'", "output 'scores'",
                            "opset 99", "type string", "over 4 axes", "sampling_ratio"}) {
    EXPECT_TRUE(refused_with(model, words, 99));
  }
}

TEST(OnnxFile, BlamesNoLayerForWhatAnEarlierRefusalHides) {
  OnnxWriter model;
  const std::string x = model.node("ImageDecoder", {model.input("x", DType::float32, {4})});
  model.output(model.node("Einsum", {x}, {{"equation", "...i->..."}}));
  model.output(model.node("Conv", {x, x}));
  EXPECT_TRUE(refused_with(model, "ImageDecoder", 17));
  EXPECT_FALSE(refused_with(model, "Einsum", 17));
  EXPECT_FALSE(refused_with(model, "Conv", 17));
}

TEST(OnnxFile, RefusesAnOperatorWhoseMeaningWasAnother) {
  OnnxWriter model;
  model.output(model.node("PRelu", {model.input("x", DType::float32, {2}), model.scalar(1)}));
  EXPECT_TRUE(refused_with(model, "PRelu of opset 6", 6));
}

TEST(OnnxFile, NamesTheNodeThatIsWrong) {
  const auto model_with = [](const std::string& op, const OnnxWriter::Names& inputs,
                             const OnnxWriter::Attributes& attributes = {}) {
    OnnxWriter model;
    model.input("x", DType::float32, {2, 3});
    model.input("whole", DType::int32, {2, 3});
    model.node(op, inputs, attributes, {"bad"});
    model.output(model.node("Neg", {"bad"}, {}, {"y"})[0]);
    return model;
  };
  EXPECT_TRUE(refused_with(model_with("Abs", {"y"}), "part of a cycle"));
  EXPECT_TRUE(refused_with(model_with("Abs", {"z"}), "'bad' (Abs): nothing produces tensor 'z'"));
  EXPECT_TRUE(refused_with(model_with("MatMul", {"x", "x"}), "'bad' (matmul): it cannot multiply"));
  EXPECT_TRUE(refused_with(model_with("Add", {"x"}), "'bad' (Add): input 1 is missing"));
  EXPECT_TRUE(refused_with(model_with("Add", {"x", "whole"}), "'bad' (Add): its inputs are"));
  EXPECT_TRUE(refused_with(model_with("Abs", {"x", "x"}), "its input 1, in node 'bad'"));
  EXPECT_TRUE(refused_with(model_with("Elu", {"x"}, {{"alpha", 1}}), "'alpha' is not a float"));
}

TEST(OnnxFile, LimitsTheNestingOfBranches) {
  OnnxWriter inner;
  for (int depth = 0; depth < 40; ++depth) {
    OnnxWriter outer;
    outer.node("If", {"c"}, {{"then_branch", inner.branch()}});
    inner = outer;
  }
  EXPECT_TRUE(refused_with(inner, "nest over 32"));
}

TEST(OnnxFile, ReportsEveryCut) {
  const Bytes file = small_onnx_network().file();
  for (std::size_t size = 3; size < file.size(); ++size) {
    const Bytes cut = Bytes::copy_of(file.data(), size);
    ASSERT_TRUE(looks_like_onnx(cut));
    ASSERT_TRUE(fails_with([&] { import_onnx(cut, {}); }, "cut short")) << size;
  }
}

TEST(OnnxFile, EitherLoadsOrRefusesADamagedFile) {
  const Bytes file = small_onnx_network().file();
  int refused = 0;
  for (std::size_t bit = 0; bit < 8 * file.size(); ++bit) {
    const Bytes damaged = Bytes::copy_of(file.data(), file.size());
    damaged.as<std::uint8_t>()[bit / 8] ^= 1U << bit % 8;
    try {
      const Model model(import_onnx(damaged, {}));
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 4 * file.size());
}

class OnnxExternalData : public ::testing::Test {
 protected:
  OnnxExternalData() {
    const Tensor data = floats({3}, {1, 2, 3});
    folder.write("weights.bin", as_text(data.bytes().span()));
    elsewhere.write("weights.bin", as_text(data.bytes().span()));
  }

  static Bytes file_with(const std::string& location, const std::string& offset = "4") {
    OnnxWriter model;
    model.output(model.external_constant({2}, {{"location", location}, {"offset", offset}}));
    return model.file();
  }
  ::testing::AssertionResult refuses(const Bytes& file, std::string_view words) const {
    return fails_with([&] { import_onnx(file, {.folder = folder.path()}); }, words);
  }

  ScratchFolder folder;
  ScratchFolder elsewhere;
};

TEST_F(OnnxExternalData, IsReadBesideTheModel) {
  const Graph graph = import_onnx(file_with("./weights.bin"), {.folder = folder.path()});
  EXPECT_TRUE(identical(run_graph(graph, {})[0], floats({2}, {2, 3})));
}

TEST_F(OnnxExternalData, IsNeverReadFromOutside) {
  const std::string outside = elsewhere.path("weights.bin");
  ASSERT_EQ(symlink(outside.c_str(), folder.path("link.bin").c_str()), 0);
  for (const std::string& location : {outside, "../../.." + outside, text("link.bin"), text(".")}) {
    EXPECT_TRUE(refuses(file_with(location), "not a file inside the model's folder"));
  }
  EXPECT_TRUE(fails_with([] { import_onnx(file_with("weights.bin"), {}); }, "by its path"));
}

TEST_F(OnnxExternalData, MayBeABlobOfHuggingFacesCache) {
  namespace fs = std::filesystem;
  const auto import_linked_to = [&](const std::string& blob, const std::string& snapshot) {
    const fs::path target = folder.path(blob);
    const fs::path link = folder.path(snapshot + "/w.bin");
    fs::create_directories(target.parent_path());
    fs::create_directories(link.parent_path());
    fs::copy_file(folder.path("weights.bin"), target, fs::copy_options::skip_existing);
    fs::remove(link);
    fs::create_symlink(target.lexically_relative(link.parent_path()), link);
    return import_onnx(file_with("w.bin"), {.folder = link.parent_path()});
  };
  const std::string snapshot = "hub/models--a--b/snapshots/1f/onnx";
  for (const char* blob : {"hub/models--a--b/blobs/9c", "hub/blobs/9c/9c"}) {
    EXPECT_TRUE(identical(run_graph(import_linked_to(blob, snapshot), {})[0], floats({2}, {2, 3})));
    EXPECT_TRUE(fails_with([&] { import_linked_to(blob, "hub/models--a--b/c"); }, "not a file in"));
  }
  for (const char* other : {"token", "hub/models--a--c/blobs/9c", "hub/models--a--b/blobs2/9c"}) {
    EXPECT_TRUE(fails_with([&] { import_linked_to(other, snapshot); }, "not a file in")) << other;
  }
}

TEST_F(OnnxExternalData, MustBeThere) {
  EXPECT_TRUE(refuses(file_with("absent.bin"), "absent.bin' cannot be found"));
  EXPECT_TRUE(refuses(file_with("weights.bin", "8"), "8 bytes at offset 8 lie outside"));
  EXPECT_TRUE(refuses(file_with("weights.bin", "-4"), "expected a byte count"));
}

}  // namespace
}  // namespace kvant::core::testing
