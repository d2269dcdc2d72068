#include "base/limits.h"
#include "graph/use_def.h"

#include <filesystem>

#include "layers/math/compare.h"
#include "layers/math/reduce.h"
#include "layers/math/unary.h"
#include "layers/nn/matmul.h"
#include "layers/quant/convert.h"
#include "layers/shape/tile.h"
#include "runtime/load.h"
#include "serialization/files.h"
#include "serialization/ini/ini_file.h"
#include "serialization/kvant/json_tree.h"
#include "serialization/kvant/kvant_file.h"
#include "serialization/kvant/model_file.h"
#include "test/support/scratch_folder.h"
#include "test/support/values.h"

namespace kvant::core::testing {
namespace {

::testing::AssertionResult is_past_limit(const std::function<void()>& action,
                                         std::string_view words) {
  try {
    action();
  } catch (const Error& error) {
    const bool fits = error.fault() == Fault::limit &&
                      std::string_view(error.what()).find(words) != std::string_view::npos;
    return ::testing::AssertionResult(fits) << error.what();
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

Graph negation(const Ints& dims) {
  Graph graph;
  const ValueId x = graph.add_input("x", DType::float32, dims);
  graph.add_output("y", graph.add_layer(Unary{{UnaryOp::negate}}, {x}, DType::float32));
  return graph;
}

// Loads a file of `negation({7})` with a part of its graph replaced, and its checksums mended.
void load_changed(std::string_view from, const std::string& to) {
  const ScratchFolder folder;
  save_model(folder.path("a"), negation({7}));
  TensorFile file = parse_tensor_file(read_file(folder.path("a")));
  file.graphs.replace(file.graphs.find(from), from.size(), to);
  save_tensor_file(folder.path("a"), file);
  load_model(folder.path("a"));
}

TEST(Limits, OnAFilesSize) {
  const ScratchFolder folder;
  std::filesystem::resize_file(folder.write("holes", ""), max_bytes + 1);
  EXPECT_TRUE(is_past_limit([&] { load_model(folder.path("holes")); },
                            text("it has ", max_bytes + 1, " bytes; the limit is ", max_bytes)));
  const std::string text_file(ini::max_file_bytes + 1, '\n');
  EXPECT_TRUE(is_past_limit([&] { ini::parse(text_file); }, "the limit for INI"));
}

TEST(Limits, OnRankAndElements) {
  EXPECT_NO_THROW(load_changed("[7]", "[1,1,1,1,1,1,1,7]"));
  EXPECT_TRUE(is_past_limit([] { load_changed("[7]", "[1,1,1,1,1,1,1,1,7]"); }, "the limit is 8"));
  EXPECT_NO_THROW(load_changed("[7]", "[2147483647]"));
  EXPECT_TRUE(is_past_limit([] { load_changed("[7]", "[65536,32768]"); }, "2147483647 elements"));
  EXPECT_TRUE(is_past_limit([] { load_changed("[7]", "[0,65536,32768]"); }, "elements"));
}

TEST(Limits, OnLayers) {
  Graph graph = negation({1});
  const Node more{Convert{}};
  for (std::int64_t i = 0; i < max_layers - 2; ++i) graph.nodes.push_back(more);
  graph.add_node(Convert{}, {}, {});
  EXPECT_TRUE(is_past_limit([&] { graph.add_node(Convert{}, {}, {}); }, "over 1000000 layers"));
}

TEST(Limits, OnNesting) {
  const auto lists = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_NO_THROW(JsonTree::parse(lists(max_nesting)));
  EXPECT_TRUE(is_past_limit([&] { JsonTree::parse(lists(max_nesting + 1)); }, "over 32 deep"));
  EXPECT_TRUE(is_past_limit([&] { JsonTree::parse(lists(1'000'000)); }, "over 32 deep"));
  const auto load_nested = [](int depth) {
    Graph graph = negation({1});
    const ValueId on = graph.add_input("on", DType::boolean, {});
    std::function<ValueId()> add = [&] { return graph.inputs[0].value; };
    for (const auto innermost = add; depth > 0; --depth)
      add = [&graph, on, add, innermost] { return add_if(graph, on, add, innermost); };
    graph.add_output("z", add());
    eliminate_dead_code(graph);
    const ScratchFolder folder;
    save_model(folder.path("a"), graph);
    Runner(load_model(folder.path("a"))).run();
  };
  EXPECT_NO_THROW(load_nested(max_nesting));
  EXPECT_TRUE(is_past_limit([&] { load_nested(max_nesting + 1); }, "nest over 32 deep"));
}

TEST(Limits, OnTheArena) {
  Graph graph = negation({max_elements});
  graph.add_input("more", DType::float32, {max_elements});
  const auto model = std::make_shared<const Model>(graph);
  EXPECT_TRUE(is_past_limit([&] { const Runner runner(model); }, "bytes of working memory"));
}

TEST(Limits, OnNames) {
  const std::string name(max_name_bytes + 1, 'n');
  Graph graph = negation({1});
  EXPECT_EQ(graph[graph.add_value(DType::int8, {}, name)].name, name.substr(1));
  EXPECT_EQ(graph.add_node(Convert{}, {}, {}, name).name, name.substr(1));
  graph.add_input(name, DType::int8, {1});
  EXPECT_EQ(graph.inputs.back().name, name);
  EXPECT_TRUE(is_past_limit([&] { ini::parse("[" + name + "]"); }, "the limit is 1024"));
}

TEST(Limits, OnListsThatAreGivenAsTensors) {
  const auto sum = [](std::int64_t axes) {
    compute(Reduce{}, {floats({1}, {1}), int32_list(Ints(axes))});
  };
  EXPECT_NO_THROW(sum(64));
  EXPECT_TRUE(fails_with([&] { sum(65); }, "its list of axes has 65 elements"));
}

TEST(Limits, AChainOfLayersTakesNoStack) {
  Graph graph = negation({1});
  for (int i = 0; i < 50'000; ++i) {
    ValueId& last = graph.outputs[0].value;
    last = graph.add_layer(Unary{{UnaryOp::negate}}, {last}, DType::float32);
  }
  for (std::size_t i = 0, last = graph.nodes.size() - 1; i < last - i; ++i)
    std::swap(graph.nodes[i], graph.nodes[last - i]);
  EXPECT_TRUE(identical(run_graph(graph, {floats({1}, {3})})[0], floats({1}, {-3})));
}

// A table that says which of `size` numbers equal each other, as ONE_HOT makes.
Graph one_hot_table(std::int64_t size) {
  Graph graph;
  const ValueIds operands = {graph.add_constant(counting({size, 1})),
                             graph.add_constant(counting({size}))};
  graph.add_output("y", graph.add_layer(Compare{}, operands, DType::boolean));
  return graph;
}

TEST(Folding, LeavesACostlyConstantToEachRun) {
  EXPECT_TRUE(Model(one_hot_table(100)).graph().nodes.empty());
  EXPECT_EQ(Model(one_hot_table(46'000)).graph().nodes.size(), 1);

  Graph graph;
  const ValueId ones =
      graph.add_layer(Expand{{300, 300}}, {graph.add_constant(floats({}, {1}))}, DType::float32);
  graph.add_output("y", graph.add_layer(MatMul{}, {ones, ones}, DType::float32));
  EXPECT_EQ(Model(graph).graph().nodes.size(), 1);
  EXPECT_TRUE(identical(run_graph(graph, {}, {.backend = "cpu"})[0],
                        floats({300, 300}, std::vector<float>(90'000, 300))));
}

TEST(Folding, IsRefusedWhenManyConstantsAddUp) {
  Graph graph;
  const ValueId row = graph.add_constant(Tensor(DType::uint8, {4096}));
  for (int i = 0; i < 17; ++i) {
    graph.add_output(text(i), graph.add_layer(Expand{{4096, 4096}}, {row}, DType::uint8));
  }
  EXPECT_TRUE(is_past_limit([&] { const Model model(graph); }, "steps to compute"));
}

}  // namespace
}  // namespace kvant::core::testing
