#include "serialization/enabled_formats.h"
#include "serialization/tflite/tflite_importer.h"
#include "test/serialization/tflite/tflite_writer.h"

namespace kvant::core::testing {
namespace {

using namespace tflite;

// y = [x0 + 2 * x1], in codes with a scale of 1.
Bytes dense_model(TfliteWriter& writer, float input_scale = 1) {
  const int x =
      writer.input({DType::int8, {1, 2}, {input_scale}, {0}, 0, "serving_default_x:0", {-1, 2}});
  const int weights =
      writer.constant({Tensor::of_ints(DType::int8, {1, 2}, {1, 2}), QuantParams::per_tensor(1)});
  return writer.finish({writer.apply(Builtin::FULLY_CONNECTED, {x, weights, -1},
                                     {DType::int8, {1, 1}, {1}, {0}, 0, "Identity"})});
}

Bytes with_tail(const Bytes& file, std::size_t offset, std::string_view tail) {
  Bytes longer = Bytes::allocate(static_cast<std::int64_t>(offset + tail.size()));
  std::memcpy(longer.data(), file.data(), file.size());
  std::copy(tail.begin(), tail.end(), longer.as<char>() + offset);
  return longer;
}

TEST(TfliteFile, GivesSignatureNamesDynamicSizesAndMetadata) {
  TfliteWriter writer;
  const std::vector inputs = {CreateNamedTensorDirect(writer.builder, "x", 0)};
  writer.signatures = {CreateSignatureInfoDirect(writer.builder, &inputs)};
  writer.metadata = {
      CreateMetadataDirect(writer.builder, "note", writer.buffer(Bytes::copy_of("a\0b", 3)))};
  const Bytes file = dense_model(writer);
  const Graph graph = import_tflite(file)[0].graph;
  EXPECT_EQ(graph.inputs[0].name, "x");
  EXPECT_EQ(graph.inputs[0].aliases, std::vector<std::string>{"serving_default_x:0"});
  EXPECT_EQ(graph.inputs[0].dims, (Ints{dynamic_size, 2}));
  EXPECT_EQ(graph.inputs[0].usual_dims, (Ints{1, 2}));
  EXPECT_EQ(graph.outputs[0].name, "Identity");
  EXPECT_EQ(graph.metadata.at("note"), std::string("a\0b", 3));
  const auto* weights = graph[graph.nodes[0].inputs[1]].constant->data<std::byte>();
  EXPECT_TRUE(weights > file.data() && weights < file.data() + file.size());
  EXPECT_EQ(
      doubles(tflite_runner(file).run_on({Tensor::of_ints(DType::int8, {2, 2}, {1, 2, 3, 4})})[0]),
      (Doubles{5, 11}));
}

#ifdef KVANT_WITH_MINIZIP
TEST(TfliteFile, KeepsTheLabelsAtItsEnd) {
  constexpr char archive[] =
      "PK\3\4\24\0\0\0\0\0\0\0\41\0\41\220\42\361\10\0\0\0\10\0\0\0\12\0\0\0labels.txtcat\12"
      "dog\12PK\1\2\24\3\24\0\0\0\0\0\0\0\41\0\41\220\42\361\10\0\0\0\10\0\0\0\12\0\0\0\0\0\0"
      "\0\0\0\0\0\200\1\0\0\0\0labels.txtPK\5\6\0\0\0\0\1\0\1\0\70\0\0\0\60\0\0\0\0\0";
  TfliteWriter writer;
  const Bytes model = dense_model(writer);
  const Bytes file = with_tail(model, model.size(), {archive, sizeof archive - 1});
  EXPECT_EQ(import_tflite(file)[0].graph.metadata.at("labels.txt"), "cat\ndog\n");
  file.as<char>()[model.size() + 40] = 'b';
  EXPECT_TRUE(fails_with([&] { import_tflite(file); }, "archive of files at its end is damaged"));
}
#endif

TEST(TfliteFile, ReadsBuffersAtAnOffset) {
  TfliteWriter writer;
  const Bytes tables =
      writer.finish({writer.tensor({DType::uint8, {2}}, writer.buffer_at(1001, 2))});
  EXPECT_EQ(doubles(tflite_runner(with_tail(tables, 1001, "\7\11")).run_on({})[0]),
            (Doubles{7, 9}));
  EXPECT_TRUE(fails_with([&] { import_tflite(tables); }, "2 bytes at offset 1001 lie outside"));
}

// [[1, 2, 0, 0], [0, 0, 3, 4]], in blocks of two along its rows.
Bytes sparse_model(std::uint8_t last_block) {
  TfliteWriter writer;
  auto& builder = writer.builder;
  const auto places = [&](const std::vector<std::uint8_t>& values) {
    return CreatePlaces8Direct(builder, &values).Union();
  };
  const std::vector levels = {CreateSparseLevel(builder, 0, 2),
                              CreateSparseLevel(builder, 1, 0, Places::Places8, places({0, 1, 2}),
                                                Places::Places8, places({0, last_block})),
                              CreateSparseLevel(builder, 0, 2)};
  const std::vector order = {0, 1, 2};
  const std::vector block_axes = {1};
  const int sparse = writer.tensor(
      {.shape = {2, 4}, .sparsity = CreateSparsityDirect(builder, &order, &block_axes, &levels)},
      writer.buffer(floats({4}, {1, 2, 3, 4}).bytes()));
  return writer.finish({writer.apply(Builtin::DENSIFY, {sparse})});
}

TEST(TfliteFile, DensifiesSparseWeights) {
  EXPECT_EQ(doubles(tflite_runner(sparse_model(1)).run_on({})[0]),
            (Doubles{1, 2, 0, 0, 0, 0, 3, 4}));
  EXPECT_TRUE(fails_with([] { import_tflite(sparse_model(2)); }, "sparse layout does not fit"));
}

TEST(TfliteFile, ListsAllThatIsUnsupportedAtOnce) {
  TfliteWriter writer;
  const int words = writer.input({.foreign_type = ElementType::STRING});
  int x = writer.apply(Builtin::SKIP_GRAM, {writer.apply(Builtin::SKIP_GRAM, {words})});
  x = writer.apply(static_cast<Builtin>(999), {x});
  x = writer.apply(Builtin::ADD, {x, x}, {},
                   CreateAddOptions(writer.builder, Activation::SIGN_BIT));
  x = writer.apply(Builtin::CAST, {x}, {.foreign_type = ElementType::VARIANT});
  writer.add_custom("edgetpu-custom-op\n", {x}, {writer.tensor()});
  EXPECT_TRUE(fails_with([&] { import_tflite(writer.finish({x})); },
                         "  ADD with the fused activation SIGN_BIT, in layer ''\n"
                         "  CAST with tensors of type VARIANT, in layer ''\n"
                         "  tensors of type STRING, in input ''\n"
                         "  the builtin operator 999, in layer ''\n"
                         "  the custom operator 'edgetpu-custom-op\\x0a', in layer ''\n"
                         "  the operator SKIP_GRAM, in layer '' and 1 more"));
}

TEST(TfliteFile, NamesWhatIsWrong) {
  for (const float scale : {not_a_number(), infinity}) {
    TfliteWriter writer;
    EXPECT_TRUE(fails_with([&] { import_tflite(dense_model(writer, scale)); },
                           "tensor 'serving_default_x:0': a scale is"));
  }
  const auto negating = [](int from, int to) {
    TfliteWriter writer;
    writer.input({.name = "x"});
    writer.tensor({.name = "y"});
    writer.tensor({.shape = {3}, .name = "short"}, writer.buffer(Bytes::allocate(8)));
    writer.add(Builtin::NEG, {from}, {to});
    import_tflite(writer.finish({1}));
  };
  EXPECT_TRUE(
      fails_with([&] { negating(1, 1); }, "NEG: tensor 'y' is read before anything writes it"));
  EXPECT_TRUE(fails_with([&] { negating(0, 0); }, "tensor 'x' is written twice"));
  EXPECT_TRUE(fails_with([&] { negating(9, 1); }, "operator 0: NEG: tensor 9 does not exist"));
  EXPECT_TRUE(
      fails_with([&] { negating(2, 1); }, "tensor 'short': float32[3] takes 12 bytes, not 8"));
}

TEST(TfliteFile, RefusesForeignAndCutFiles) {
  EXPECT_FALSE(looks_like_tflite(Bytes::allocate(0)));
  EXPECT_TRUE(fails_with([] { import_tflite(Bytes::allocate(100)); }, "expected the mark TFL3"));
  TfliteWriter writer;
  const Bytes file = dense_model(writer);
  for (std::size_t size = 8; size < file.size(); ++size) {
    ASSERT_TRUE(fails_with([&] { import_tflite(Bytes::copy_of(file.data(), size)); }, "cut short"))
        << size;
  }
}

TEST(TfliteFile, LoadsOrRefusesEveryDamagedByte) {
  TfliteWriter writer;
  for (const Bytes& file : {dense_model(writer), sparse_model(1)}) {
    std::size_t refused = 0;
    for (std::size_t place = 0; place < file.size(); ++place) {
      const Bytes damaged = Bytes::copy_of(file.data(), file.size());
      damaged.data()[place] ^= std::byte{0x81};
      try {
        tflite_runner(damaged).run();
      } catch (const Error&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, file.size() / 2);
  }
}

TEST(TfliteFile, StopsSubgraphsThatCallThemselves) {
  TfliteWriter writer;
  writer.add(Builtin::CALL_ONCE, {}, {});
  EXPECT_TRUE(fails_with([&] { import_tflite(writer.finish({})); }, "nested over 32 deep"));
}

}  // namespace
}  // namespace kvant::core::testing
