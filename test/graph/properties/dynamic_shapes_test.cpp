#include <cstdlib>

#include "graph/use_def.h"
#include "layers/shape/slice.h"
#include "test/graph/properties/growing_network.h"

// A runner that has seen other shapes gives what a fresh one gives.
namespace kvant::core::testing {
namespace {

using Outputs = std::vector<QuantizedTensor>;
constexpr int shapes_per_network = 6;

int network_count() {
  const char* asked = std::getenv("KVANT_TEST_ROUNDS");  // NOLINT(concurrency-mt-unsafe)
  return asked != nullptr ? std::stoi(asked) : 100;
}

// With no shapes but those of its inputs and constants.
Graph random_graph(int seed) {
  GrowingNetwork network(seed);
  for (int tries = 2 + seed % 8; tries > 0; --tries) network.grow();
  Graph graph = network.finish();
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) graph[id].has_shape = false;
  }
  return graph;
}

// Every other time, the shape that the network grew with, which is sure to fit.
Shape next_shape(Random& random, int round, const Shape& first) {
  if (round % 2 == 1) return first;
  return {random.integer(1, 2), random.integer(1, 13), random.integer(1, 13), first[3]};
}

// Nothing if the shapes do not fit the network.
std::optional<Outputs> try_running(Runner& runner, const std::vector<Tensor>& inputs) {
  try {
    return runner.run_on(inputs);
  } catch (const Error& error) {
    EXPECT_EQ(error.fault(), Fault::invalid_argument) << error.what();
    return std::nullopt;
  }
}

// Returns how many of the `trials` fit.
int expect_fresh_results(const Graph& graph, const std::vector<std::vector<Tensor>>& trials) {
  Runner used(std::make_shared<const Model>(graph), {.backend = "cpu", .use_blas = false});
  int fitted = 0;
  for (const std::vector<Tensor>& inputs : trials) {
    Runner fresh(std::make_shared<const Model>(graph), {.backend = "reference"});
    const auto expected = try_running(fresh, inputs);
    const auto actual = try_running(used, inputs);
    EXPECT_EQ(actual.has_value(), expected.has_value());
    if (!actual || !expected) continue;
    ++fitted;
    for (std::size_t i = 0; i < expected->size(); ++i)
      EXPECT_TRUE(identical(actual->at(i), expected->at(i))) << "output " << i;
  }
  return fitted;
}

TEST(DynamicNetworks, AResizedRunnerEqualsAFreshOne) {
  int fitted = 0;
  for (int seed = 0; seed < network_count(); ++seed) {
    SCOPED_TRACE(text("seed ", seed));
    Random random(seed);
    Graph graph = random_graph(seed);
    const Shape first = graph.inputs[0].dims;
    for (Port& port : graph.inputs) {
      port.dims = {dynamic_size, dynamic_size, dynamic_size, first[3]};
      graph[port.value].has_shape = false;
    }
    std::vector<std::vector<Tensor>> trials(shapes_per_network);
    for (int round = 0; round < shapes_per_network; ++round) {
      const Shape shape = next_shape(random, round, first);
      for (const Port& port : graph.inputs)
        trials[round].push_back(random.tensor(graph[port.value].dtype, shape));
    }
    fitted += expect_fresh_results(graph, trials);
  }
  EXPECT_GT(fitted, network_count() * shapes_per_network * 3 / 4);
}

// The inputs are cropped to sizes that another input gives, so every layer is deferred.
TEST(DynamicNetworks, SizesFromDataGiveWhatAFreshRunnerGives) {
  int fitted = 0;
  for (int seed = 0; seed < network_count(); ++seed) {
    SCOPED_TRACE(text("seed ", seed));
    Random random(seed);
    Graph graph = random_graph(seed);
    const Shape first = graph.inputs[0].dims;
    const Shape whole{2, 13, 13, first[3]};
    const ValueId starts = graph.add_constant(Tensor::of_ints(DType::int64, {4}, {0, 0, 0, 0}));
    const std::vector<Port> cropped = std::exchange(graph.inputs, {});
    const ValueId ends = graph.add_input("ends", DType::int64, {4});
    for (const Port& port : cropped) {
      const TensorType type = graph[port.value];
      graph[port.value].has_shape = false;
      graph.add_node(
          Slice{}, {graph.add_input(port.name, type.dtype, whole.dims(), type.quant), starts, ends},
          {port.value});
    }
    eliminate_dead_code(graph);
    std::vector<std::vector<Tensor>> trials(shapes_per_network);
    for (int round = 0; round < shapes_per_network; ++round) {
      trials[round] = {Tensor::of_ints(DType::int64, {4}, next_shape(random, round, first).dims())};
      for (std::size_t i = 1; i < graph.inputs.size(); ++i)
        trials[round].push_back(random.tensor(graph[graph.inputs[i].value].dtype, whole));
    }
    fitted += expect_fresh_results(graph, trials);
  }
  EXPECT_GT(fitted, network_count() * shapes_per_network * 3 / 4);
}

}  // namespace
}  // namespace kvant::core::testing
