#include "serialization/kvant/kvant_file.h"

#include "layers/layer_list.h"
#include "layers/math/binary.h"
#include "layers/math/unary.h"
#include "layers/shape/slice.h"
#include "runtime/load.h"
#include "serialization/files.h"
#include "serialization/kvant/model_file.h"
#include "serialization/kvant/stored_text.h"
#include "test/support/random.h"
#include "test/support/running.h"
#include "test/support/scratch_folder.h"

namespace kvant::core::testing {
namespace {

using namespace std::string_literals;

QuantParams awkward_params(Random& random, DType dtype, const Shape& shape, int scheme) {
  const std::int64_t count =
      scheme == 0 ? 1 : (scheme == 1 ? shape[1] : shape[0] * divide_up(shape[1], 2));
  QuantParams::Scales scales;
  QuantParams::ZeroPoints zero_points;
  for (std::int64_t i = 0; i < count; ++i) {
    scales.push_back(random.pick({1e-42F, -0.0F, -3.5F, 1e30F, random.real(0, 1)}));
    zero_points.push_back(random.integer(max<std::int64_t>(lowest_code(dtype), -99999),
                                         min<std::int64_t>(highest_code(dtype), 99999)));
  }
  if (scheme == 0) return QuantParams::per_tensor(scales[0], zero_points[0]);
  return scheme == 1 ? QuantParams::per_axis(1, scales, zero_points)
                     : QuantParams::per_block(1, 2, scales, zero_points);
}

TEST(KvantFile, GivesBackEveryTypeAndScheme) {
  Random random(1);
  NamedTensors tensors;
  for (int type = 0; type <= static_cast<int>(DType::uint64); ++type) {
    const auto dtype = static_cast<DType>(type);
    for (const Shape& shape : {Shape{}, Shape{0, 3}, Shape{3, 0}, Shape{3, 5}}) {
      const Tensor codes = random.tensor(dtype, shape);
      tensors[text(dtype, shape)] = codes;
      for (int scheme = 0;
           is_integer(dtype) && !is_rare(dtype) && scheme < (shape.rank() > 0 ? 3 : 1); ++scheme) {
        tensors[text(dtype, shape, scheme)] = {codes, awkward_params(random, dtype, shape, scheme)};
      }
    }
  }
  for (const std::string& name : {""s, "\xff\"\n\0\\x41\\"s, "\\\xfe\xc2\x85"s}) {
    tensors[name] = {random.tensor(DType::int8, {1}), QuantParams::per_tensor(2)};
  }
  const ScratchFolder folder;
  save_tensors(folder.path("a"), tensors);
  const NamedTensors loaded = load_tensors(folder.path("a"));
  EXPECT_TRUE(loaded == tensors);
  save_tensors(folder.path("b"), loaded);
  EXPECT_EQ(folder.read("a"), folder.read("b"));
}

TEST(KvantFile, RefusesNamesThatCollide) {
  const ScratchFolder folder;
  const QuantizedTensor w(Tensor(DType::int8, {1}), QuantParams::per_tensor(1));
  EXPECT_TRUE(fails_with([&] { save_tensors(folder.path("a"), {{"w", w}, {"w_scale", {}}}); },
                         "'w_scale' is taken"));
  EXPECT_TRUE(
      fails_with([&] { save_tensors(folder.path("a"), {{"__metadata__", w}}); }, "reserved"));
  EXPECT_TRUE(folder.names().empty());
}

TEST(KvantFile, SavesNoStrayBits) {
  const ScratchFolder folder;
  save_tensors(folder.path("a"), {{"b", Tensor(DType::boolean, {2}, Bytes::copy_of("\7", 2))},
                                  {"n", Tensor(DType::uint4, {1}, Bytes::copy_of("\xf3", 1))}});
  EXPECT_TRUE(folder.read("a").ends_with("\1\0\3"s));
}

TEST(KvantFile, StoresFloatsExactly) {
  // 7.038531e-26 comes back wrong if its shortest digits are read as float64 and then narrowed.
  for (const float number : {0.1F, -0.0F, 1e-45F, 7.038531e-26F, 3.4028235e38F, -infinity}) {
    EXPECT_EQ(bit_cast<std::uint32_t>(restored_float(stored_float(number))),
              bit_cast<std::uint32_t>(number));
  }
  EXPECT_EQ(stored_float(-not_a_number()), "nan");
  EXPECT_TRUE(is_nan(restored_float("nan")));
}

Bytes safetensors_of(const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  const std::string file = std::string(reinterpret_cast<const char*>(&length), 8) + header + data;
  return Bytes::copy_of(file.data(), file.size());
}

TEST(Safetensors, ReadsOtherWritersTypesAndAlignments) {
  const TensorFile file = parse_tensor_file(safetensors_of(
      R"({"flag":{"dtype":"BOOL","shape":[],"data_offsets":[0,1]},"__metadata__":{"format":"pt"},)"
      R"("brain":{"dtype":"BF16","shape":[2],"data_offsets":[1,5]},)"
      R"("wide":{"dtype":"F64","shape":[1],"data_offsets":[5,13]}})",
      "\1\x80\x3f\x20\xc0\0\0\0\0\0\0\xe0\x3f"s));
  EXPECT_EQ(file.tensors.at("flag").codes().to_ints(), Ints{1});
  EXPECT_TRUE(identical(file.tensors.at("brain"), Tensor::of_floats({2}, {1, -2.5F})));
  EXPECT_TRUE(identical(file.tensors.at("wide"), Tensor::of_floats({1}, {0.5F})));
  EXPECT_EQ(file.metadata.at("format"), "pt");
}

TEST(Safetensors, RefusesHeadersThatDoNotAddUp) {
  const auto entry = [](const char* name, int start, int end) {
    return text("\"", name, R"(":{"dtype":"U8","shape":[2],"data_offsets":[)", start, ",", end,
                "]}");
  };
  const std::pair<std::string, const char*> cases[] = {
      {entry("a", 0, 2) + "," + entry("b", 1, 3), "overlap"},
      {entry("a", 2, 4), "no tensor holds"},
      {entry("a", 0, 4), "takes 2 bytes"},
      {entry("a", 3, 5), "cut off"},
      {entry("a", 0, 2) + "," + entry("a", 2, 4), "repeated"},
      {"\"a\":" + std::string(100000, '['), "nested"},
  };
  for (const auto& [members, words] : cases) {
    const Bytes file = safetensors_of("{" + members + "}", "1234");
    EXPECT_TRUE(fails_with([&] { parse_tensor_file(file); }, words));
  }
}

// Uses every field of `Graph`.
Graph graph_with_everything() {
  Graph graph;
  const ValueId x = graph.add_input("x\xff", DType::int8, {dynamic_size, 2},
                                    QuantParams::per_axis(1, {0.5F, 0.1F}, {1, -1}));
  graph.inputs[0].usual_dims = {3, 2};
  graph.inputs[0].aliases = {"serving:0"};
  const ValueId on = graph.add_input("on", DType::boolean, {});
  const ValueId rows = graph.add_input("rows", DType::int32, {});
  const ValueId total = graph.add_state(Tensor::of_floats({2}, {1, 2}), "w_scale");
  const ValueId w = graph.add_constant(
      {Tensor::of_ints(DType::int4, {1}, {-3}), QuantParams::per_tensor(0.25F)}, "w");
  graph.states[0].next = graph.add_layer(Binary{BinaryOp::multiply}, {total, w}, DType::float32);
  const ValueId sum = graph.add_layer(Binary{}, {x, total}, DType::float32);
  const auto clamped_at = [&](float highest) {
    return [&graph, sum, highest] {
      return graph.add_layer(Unary{{UnaryOp::clamp, -infinity, highest}}, {sum}, DType::int16,
                             QuantParams::per_tensor(1e-3F, 7));
    };
  };
  const ValueId y = add_if(graph, on, clamped_at(2.1F), clamped_at(0));
  graph.add_output("y", graph.add_value_like(y));
  graph.add_node(Slice{.starts = {0}}, {y, no_value, rows}, {graph.outputs[0].value});
  graph.metadata = {{"labels\n", "\0\xff\\x00 cat"s}};
  return graph;
}

TEST(KvantModel, KeepsEverythingInAGraph) {
  const ScratchFolder folder;
  const auto original = std::make_shared<const Model>(graph_with_everything());
  save_model(folder.path("a"), original->graph());
  const auto loaded = load_model(folder.path("a"));
  const Graph& graph = loaded->graph();
  EXPECT_EQ(graph.metadata, original->graph().metadata);
  EXPECT_EQ(graph.inputs[0].name, "x\xff");
  EXPECT_EQ(graph.inputs[0].dims, (Ints{dynamic_size, 2}));
  EXPECT_EQ(graph.inputs[0].usual_dims, (Ints{3, 2}));
  EXPECT_EQ(graph.inputs[0].aliases, std::vector{"serving:0"s});
  save_model(folder.path("b"), graph);
  EXPECT_EQ(folder.read("a"), folder.read("b"));

  Runner expected(original);
  Runner actual(loaded);
  Random random(2);
  for (const int on : {1, 1, 0}) {
    const std::vector<Tensor> inputs = {random.tensor(DType::int8, {4, 2}),
                                        Tensor::of_ints(DType::boolean, {}, {on}),
                                        Tensor::of_ints(DType::int32, {}, {3})};
    EXPECT_TRUE(identical(actual.run_on(inputs)[0], expected.run_on(inputs)[0]));
    EXPECT_EQ(actual.output_type(0).shape, (Shape{3, 2}));
  }
}

// Moves each field off its default, and lists what it finds.
class FieldChanger final : public Fields {
 public:
  void operator()(std::string_view name, bool& value) override { note(name, value = !value); }
  void operator()(std::string_view name, std::int64_t& value) override { note(name, ++value); }
  void operator()(std::string_view name, float& value) override {
    note(name, value = is_finite(value) ? value + 0.1F : 3);
  }
  void operator()(std::string_view name, Ints& values) override {
    values.push_back(INT64_MIN);
    note(name, to_text(values));
  }
  void operator()(std::string_view name, std::vector<float>& values) override {
    values.push_back(infinity);
    note(name, values.size());
  }
  void operator()(std::string_view name, std::string& value) override {
    note(name, value += "\xff");
  }
  void word(std::string_view name, int& index, Words words) override {
    note(name, index = (index + 1) % static_cast<int>(words.size()));
  }

  std::string seen;

 private:
  template <class T>
  void note(std::string_view name, const T& value) {
    seen += text(name, "=", value, " ");
  }
};

TEST(KvantModel, KeepsEveryAttributeOfEveryLayer) {
  Graph graph;
  ValueId value = graph.add_input("x", DType::float32, {dynamic_size});
  FieldChanger first;
  for (const Layer& layer : layer_list()) {
    value = graph.add_layer(layer.visit(first), {value}, DType::float32);
  }
  graph.add_output("y", value);
  const ScratchFolder folder;
  save_model(folder.path("a"), graph);
  FieldChanger expected;
  FieldChanger actual;
  for (const Node& node : graph.nodes) node.layer.visit(expected);
  const EntryGraphs entries = import_kvant(read_file(folder.path("a")));
  for (const Node& node : entries[0].graph.nodes) node.layer.visit(actual);
  EXPECT_EQ(actual.seen, expected.seen);
}

std::string with_replaced(std::string content, std::string_view from, std::string_view to) {
  return content.replace(content.find(from), from.size(), to);
}

TEST(KvantModel, RefusesANewerVersionByNumber) {
  const ScratchFolder folder;
  save_model(folder.path("a"), graph_with_everything());
  folder.write("a", with_replaced(folder.read("a"), R"(version":"2")", R"(version":"7")"));
  EXPECT_TRUE(fails_with([&] { load_model(folder.path("a")); }, "format version 7"));
}

TEST(KvantModel, ChecksAGraphWhoseChecksumsHold) {
  const ScratchFolder folder;
  save_model(folder.path("a"), graph_with_everything());
  const TensorFile good = parse_tensor_file(read_file(folder.path("a")));
  const char* const changes[][3] = {
      {R"("layer":"unary")", R"("layer":"teleport")", "'teleport' is unknown"},
      {R"("function":"clamp")", R"("opp":"clamp")", "'opp' is unknown"},
      {R"("function":"clamp")", R"("function":7)", "expected a string"},
      {R"("inputs":[0,3])", R"("inputs":[0,99])", "found 99"},
      {R"("inputs":[0,3])", R"("inputs":[0,6])", "cycle"},
      {R"("inputs":[3,4])", R"("inputs":[3])", "binary"},
      {R"("constant":"w")", R"("constant":"v")", "no tensor 'v'"},
      {R"("dims":[-1,2])", R"("dims":[-2,2])", "found -2"},
      {R"("zero_points":[1,-1])", R"("zero_points":[1,999])", "outside int8"},
      {R"("0.5")", R"("nan")", "finite"},
  };
  for (const auto& [from, to, words] : changes) {
    TensorFile bad = good;
    ASSERT_NE(bad.graphs.find(from), std::string::npos) << from << " in " << bad.graphs;
    bad.graphs = with_replaced(bad.graphs, from, to);
    save_tensor_file(folder.path("a"), bad);
    EXPECT_TRUE(fails_with([&] { load_model(folder.path("a")); }, words)) << to;
  }
  save_tensors(folder.path("a"), good.tensors);
  EXPECT_TRUE(fails_with([&] { load_model(folder.path("a")); }, "tensors but no model"));
}

}  // namespace
}  // namespace kvant::core::testing
