#include "graph/memory_plan.h"
#include "graph/shape_inference.h"
#include "graph/use_def.h"
#include "layers/math/binary.h"
#include "layers/math/unary.h"
#include "layers/quant/convert.h"
#include "layers/shape/concat.h"
#include "layers/shape/reshape.h"
#include "layers/shape/shape_of.h"
#include "layers/shape/transpose.h"
#include "test/support/values.h"

namespace kvant::core::testing {
namespace {

const Unary negation{{UnaryOp::negate}};

std::string layer_names(const Graph& graph) {
  std::string names;
  for (const Node& node : graph.nodes) names += text(names.empty() ? "" : " ", node.layer.name());
  return names;
}

TEST(Tidy, OrdersNodesAndDropsWhatNothingNeeds) {
  Graph graph;
  const ValueId x = graph.add_input("x", DType::float32, {2});
  const ValueId middle = graph.add_value(DType::float32);
  graph.add_output("y", graph.add_layer(Binary{}, {middle, x}, DType::float32));
  graph.add_layer(Convert{}, {graph.add_constant(floats({}, {1}))}, DType::float16);
  graph.add_node(negation, {x}, {middle});
  eliminate_dead_code(graph);
  EXPECT_EQ(layer_names(graph), "unary binary");
  EXPECT_EQ(graph.values.size(), 3U);
}

TEST(Tidy, NamesCyclesAndMissingOrDoubledProducers) {
  const auto tidied = [](const ValueIds& first_reads, const ValueIds& second_writes) {
    Graph graph;
    for (const char* name : {"a", "b", "c"}) graph.add_value(DType::float32, {}, name);
    graph.add_node(negation, first_reads, {0}, "first");
    graph.add_node(negation, {0}, second_writes, "second");
    graph.add_output("y", 0);
    eliminate_dead_code(graph);
  };
  EXPECT_TRUE(fails_with([&] { tidied({1}, {1}); }, "'second' (unary): it is part of a cycle"));
  EXPECT_TRUE(
      fails_with([&] { tidied({2}, {1}); }, "'first' (unary): nothing produces tensor 'c'"));
  EXPECT_TRUE(fails_with([&] { tidied({1}, {0}); }, "tensor 'a' is written twice"));
  EXPECT_TRUE(fails_with([&] { tidied({7}, {1}); }, "tensor number 7 does not exist"));
}

TEST(Tidy, WalksAChainTooLongForTheCallStack) {
  Graph graph;
  ValueId value = graph.add_input("x", DType::float32, {1});
  const Layer shared = negation;
  for (int i = 0; i < 200'000; ++i) value = graph.add_layer(shared, {value}, DType::float32);
  graph.add_output("y", value);
  eliminate_dead_code(graph);
  EXPECT_EQ(graph.nodes.size(), 200'000U);
}

TEST(UseDef, KnowsReadersAndReplacesUses) {
  Graph graph;
  const ValueId x = graph.add_input("x", DType::float32, {1});
  const ValueId a = graph.add_layer(negation, {x}, DType::float32);
  const ValueId b = graph.add_layer(Binary{}, {a, a}, DType::float32);
  graph.add_output("y", b);
  const UseDef use_def(graph);
  EXPECT_EQ(use_def.only_reader(x), use_def.producer(a));
  EXPECT_EQ(use_def.only_reader(a), nullptr);
  EXPECT_TRUE(use_def.is_result(b));
  UseReplacer redirection;
  redirection.add(b, a);
  redirection.add(a, x);
  redirection.apply(graph);
  EXPECT_EQ(graph.outputs[0].value, x);
}

TEST(ShapeInference, FoldsShapeArithmeticOnceShapesAreKnown) {
  Graph graph;
  const ValueId x = graph.add_input("x", DType::float32, {dynamic_size, 3});
  const ValueId turned = graph.add_layer(Transpose{}, {x}, DType::float32);
  const ValueId shape = graph.add_layer(ShapeOf{}, {turned}, DType::int32);
  graph.add_output("y", graph.add_layer(Reshape{}, {x, shape}, DType::float32));
  infer_shapes(graph);
  EXPECT_EQ(layer_names(graph), "transpose shape_of reshape");
  graph.set_shape(graph.inputs[0].value, {2, 3});
  infer_shapes(graph);
  EXPECT_EQ(layer_names(graph), "reshape");
  EXPECT_EQ(graph[graph.outputs[0].value].shape, (Shape{3, 2}));
}

TEST(ShapeInference, KeepsCodesOnlyWhenAsked) {
  Graph graph;
  const QuantizedTensor codes(Tensor::of_ints(DType::int8, {1}, {3}), QuantParams::per_tensor(2));
  graph.add_output("y", graph.add_layer(Convert{}, {graph.add_constant(codes)}, DType::float32));
  infer_shapes(graph, {.folding = Folding::keep_codes});
  EXPECT_EQ(layer_names(graph), "convert");
  infer_shapes(graph);
  EXPECT_EQ(graph[graph.outputs[0].value].constant, floats({1}, {6}));
}

// -x if the condition holds; the other branch cannot be prepared.
Graph half_broken_branches(std::optional<bool> known) {
  Graph graph;
  const ValueId x = graph.add_input("x", DType::float32, {1});
  const ValueId yes = known ? graph.add_constant(bools({}, {*known ? 1 : 0}))
                            : graph.add_input("yes", DType::boolean, {});
  graph.add_output("y",
                   add_if(
                       graph, yes, [&] { return graph.add_layer(negation, {x}, DType::float32); },
                       [&] { return graph.add_layer(Reshape{.dims = {5}}, {x}, DType::float32); }));
  return graph;
}

TEST(ShapeInference, BlamesABrokenBranchOnlyIfItIsTaken) {
  Graph graph = half_broken_branches(true);
  infer_shapes(graph);
  EXPECT_EQ(layer_names(graph), "unary convert");
  graph = half_broken_branches(false);
  EXPECT_TRUE(fails_with([&] { infer_shapes(graph); }, "[1] cannot become [5]"));

  const auto run = [](std::int64_t yes) {
    return run_graph(half_broken_branches({}), {floats({1}, {2}), bools({}, {yes})});
  };
  EXPECT_EQ(doubles(run(1)[0]), Doubles{-2});
  EXPECT_TRUE(fails_with([&] { run(0); }, "[1] cannot become [5]"));
}

Graph tangled_graph(Random& random) {
  Graph graph;
  ValueIds values = {graph.add_input("x", DType::float32, {random.integer(1, 40)})};
  const auto earlier = [&] { return values[random.integer(0, std::ssize(values) - 1)]; };
  for (int i = 0; i < 25; ++i) {
    const Layer layer = random.pick<Layer>({negation, Reshape{.dims = {-1}}, Concat{}});
    ValueIds inputs = {earlier()};
    if (layer.as<Concat>() != nullptr) inputs.push_back(values.back());
    values.push_back(graph.add_layer(layer, inputs, DType::float32));
  }
  for (const ValueId id : {earlier(), earlier(), values.back()}) graph.add_output("y", id);
  infer_shapes(graph);
  separate_results(graph);
  return graph;
}

// Plays a run in which each byte of the arena records whose it is.
TEST(MemoryPlan, NeverOverwritesAValueThatIsStillNeeded) {
  Random random(1);
  for (int round = 0; round < 100; ++round) {
    const Graph graph = tangled_graph(random);
    Ints scratch;
    while (scratch.size() < graph.nodes.size()) scratch.push_back(random.integer(0, 200));
    const MemoryPlan plan = plan_memory(graph, scratch);
    ValueIds arena(plan.bytes, no_value);
    const auto write = [&](std::int64_t offset, std::size_t size, ValueId mark) {
      for (std::size_t i = 0; i < size; ++i) arena.at(offset + i) = mark;
    };
    const auto expect_whole = [&](ValueId id) {
      const ValueId owner = plan.owner[id];
      ASSERT_EQ(plan.offset[owner] % byte_alignment, 0U);
      for (std::size_t i = 0; i < graph[id].bytes(); ++i)
        ASSERT_EQ(arena[plan.offset[owner] + i], owner);
    };
    const ValueId x = graph.inputs[0].value;
    write(plan.offset[x], graph[x].bytes(), x);
    for (std::size_t step = 0; step < graph.nodes.size(); ++step) {
      const ValueId output = graph.nodes[step].outputs[0];
      if (plan.owner[output] == output) write(plan.offset[output], graph[output].bytes(), output);
      write(plan.scratch_offset[step], scratch[step], no_value);
      for (const ValueId id : graph.nodes[step].inputs) expect_whole(id);
    }
    expect_whole(x);
    Graph::for_each_result(graph, expect_whole);
  }
}

TEST(MemoryPlan, ReusesMemoryAlongAChain) {
  Graph graph;
  ValueId value = graph.add_input("x", DType::float32, {256});
  for (int i = 0; i < 50; ++i) value = graph.add_layer(negation, {value}, DType::float32);
  graph.add_output("y", value);
  infer_shapes(graph);
  EXPECT_LE(plan_memory(graph, Ints(50, 0)).bytes, 4 * 1024);
}

}  // namespace
}  // namespace kvant::core::testing
