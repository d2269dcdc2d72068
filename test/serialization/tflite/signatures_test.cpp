#include "runtime/load.h"
#include "serialization/kvant/kvant_file.h"
#include "serialization/kvant/model_file.h"
#include "tensor/elements.h"
#include "test/serialization/tflite/tflite_writer.h"
#include "test/support/scratch_folder.h"

namespace kvant::core::testing {
namespace {

using namespace tflite;

void sign(TfliteWriter& writer, const char* name, std::uint32_t subgraph) {
  const std::vector inputs = {CreateNamedTensorDirect(writer.builder, "x", 0)};
  writer.signatures.push_back(
      CreateSignatureInfoDirect(writer.builder, &inputs, nullptr, name, subgraph));
}

int handle_of(TfliteWriter& writer, const char* variable) {
  return writer.apply(Builtin::VAR_HANDLE, {}, {.foreign_type = ElementType::RESOURCE},
                      CreateVarHandleOptionsDirect(writer.builder, "", variable));
}

void add_unsupported_subgraph(TfliteWriter& writer) {
  const int x = writer.input({});
  const int y = writer.tensor();
  writer.add_custom("FlexSave", {x}, {y});
  writer.end_subgraph({y});
}

// A total that starts at 100, which "add" adds to, "set" replaces and "scale" multiplies by.
Bytes model_with_a_total() {
  TfliteWriter writer;
  int x = writer.input({});
  writer.add(Builtin::CALL_ONCE, {}, {}, CreateCallOnceOptions(writer.builder, 1));
  const int total = handle_of(writer, "total");
  const int sum = writer.apply(Builtin::ADD, {x, writer.apply(Builtin::READ_VARIABLE, {total})});
  writer.add(Builtin::ASSIGN_VARIABLE, {total, sum}, {});
  writer.end_subgraph({sum});

  for (const char* variable : {"unused", "total"}) {
    writer.add(Builtin::ASSIGN_VARIABLE,
               {handle_of(writer, variable), writer.constant(floats({}, {100}))}, {});
  }
  writer.end_subgraph({});

  x = writer.input({.shape = {1}, .shape_signature = {-1}});
  writer.end_subgraph({writer.apply(
      Builtin::MUL, {x, writer.apply(Builtin::READ_VARIABLE, {handle_of(writer, "total")})})});

  x = writer.input({});
  writer.add(Builtin::ASSIGN_VARIABLE, {handle_of(writer, "total"), x}, {});
  writer.end_subgraph({});

  add_unsupported_subgraph(writer);

  x = writer.input({.shape = {2}});
  writer.add(Builtin::ASSIGN_VARIABLE, {handle_of(writer, "total"), x}, {});
  writer.end_subgraph({x});

  sign(writer, "scale", 2);
  sign(writer, "add", 0);
  sign(writer, "set", 3);
  sign(writer, "train", 4);
  sign(writer, "grow", 5);
  sign(writer, "lost", 99);
  return writer.finish();
}

void expect_a_shared_total(const std::shared_ptr<const Model>& model) {
  ASSERT_EQ(model->entry_count(), 6U);
  EXPECT_EQ(model->entry_name(0), "add");
  EXPECT_EQ(model->graph().states.size(), 1U);
  Runner scale(model, Settings{}, model->find_entry("scale"));
  Runner add = scale.for_entry(0);
  Runner set = scale.for_entry(model->find_entry("set"));
  EXPECT_EQ(scale.graph().inputs[0].name, "x");
  EXPECT_EQ(doubles(scale.run_on({floats({1}, {2})})[0]), Doubles{200});
  EXPECT_EQ(doubles(add.run_on({floats({}, {5})})[0]), Doubles{105});
  EXPECT_EQ(doubles(scale.run_on({floats({2}, {1, 2})})[0]), (Doubles{105, 210}));
  set.run_on({floats({}, {7})});
  EXPECT_EQ(doubles(add.run_on({floats({}, {1})})[0]), Doubles{8});
  set.reset();
  EXPECT_EQ(doubles(scale.run_on({floats({1}, {1})})[0]), Doubles{100});
  for (const auto& [name, words] : {std::pair{"train", "FlexSave"},
                                    {"grow", "the variable 'total' starts as float32[2]"},
                                    {"lost", "subgraph 99 does not exist"}}) {
    const std::size_t entry = model->find_entry(name);
    EXPECT_TRUE(fails_with([&] { add.for_entry(entry); }, words));
  }
}

TEST(TfliteSignatures, ShareVariablesAlsoAfterSaving) {
  const auto model = load_model(model_with_a_total());
  expect_a_shared_total(model);
  const ScratchFolder folder;
  save_model(folder.path("saved"), model->lowered_entries());
  expect_a_shared_total(load_model(folder.path("saved")));
}

TEST(TfliteSignatures, ShareWeightsThatLoweringWidens) {
  TfliteWriter writer;
  const Tensor halves(DType::float16, {32, 32});
  store_float(DType::float16, halves.data(), 0, 3);
  const std::uint32_t buffer = writer.buffer(halves.bytes());
  for (const std::int64_t rows : {8, 16}) {
    const int x = writer.input({.shape = {rows, 32}});
    const int weights =
        writer.apply(Builtin::DEQUANTIZE, {writer.tensor({DType::float16, {32, 32}}, buffer)},
                     {.shape = {32, 32}});
    writer.end_subgraph({writer.apply(Builtin::FULLY_CONNECTED, {x, weights, -1})});
  }
  sign(writer, "long", 1);
  const auto model = load_model(writer.finish());
  EXPECT_EQ(model->entry_name(0), "");
  const auto weights_of = [](const Graph& graph) {
    return graph[graph.nodes.back().inputs[1]].constant_data();
  };
  EXPECT_NE(weights_of(model->graph(0)), nullptr);
  EXPECT_EQ(weights_of(model->graph(0)), weights_of(model->graph(1)));
  Runner first(model, {.backend = "cpu", .use_blas = false});
  const std::size_t packed = model->packed_weights()->size();
  const Runner second = first.for_entry(1);
  EXPECT_EQ(model->packed_weights()->size(), packed);
  const ScratchFolder folder;
  save_model(folder.path("saved"), model->lowered_entries());
  EXPECT_EQ(load_tensors(folder.path("saved")).size(), 1U);
}

Bytes model_with_an_unsupported_default(std::uint32_t other_subgraph, int other_signatures = 1) {
  TfliteWriter writer;
  add_unsupported_subgraph(writer);
  writer.end_subgraph({writer.apply(Builtin::NEG, {writer.input({})})});
  sign(writer, "train", 0);
  for (int i = 0; i < other_signatures; ++i)
    sign(writer, text("infer ", i).c_str(), other_subgraph);
  writer.metadata = {
      CreateMetadataDirect(writer.builder, "note", writer.buffer(Bytes::copy_of("a", 1)))};
  return writer.finish();
}

TEST(TfliteSignatures, LoadUnlessAllAreUnsupported) {
  const auto model = load_model(model_with_an_unsupported_default(1));
  EXPECT_EQ(model->metadata().at("note"), "a");
  EXPECT_TRUE(fails_with([&] { Runner{model}; }, "entry 'train': it needs"));
  EXPECT_EQ(doubles(Runner(model, Settings{}, 1).run_on({floats({}, {2})})[0]), Doubles{-2});
  EXPECT_TRUE(fails_with([] { load_model(model_with_an_unsupported_default(0)); }, "FlexSave"));
  EXPECT_TRUE(fails_with([] { load_model(model_with_an_unsupported_default(1, 256)); },
                         "257 entries; the limit is 256"));
}

}  // namespace
}  // namespace kvant::core::testing
