#include <algorithm>
#include <cstdlib>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/instruction_sets.h"
#include "backends/reference/reference_backend.h"
#include "runtime/load.h"
#include "serialization/kvant/model_file.h"
#include "test/graph/properties/growing_network.h"
#include "test/support/scratch_folder.h"

namespace kvant::core::testing {
namespace {

using Outputs = std::vector<QuantizedTensor>;

// Each layer's reference computation on tensors of its own: no passes, no arena, no threads.
Outputs evaluate_plainly(Graph graph, const std::vector<Tensor>& inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) graph[graph.inputs[i].value].constant = inputs[i];
  for (const Node& node : graph.nodes) {
    const std::vector<Tensor> results = evaluate(node.layer, graph.operands(node));
    for (std::size_t i = 0; i < results.size(); ++i) graph[node.outputs[i]].constant = results[i];
  }
  Outputs outputs;
  for (const Port& port : graph.outputs) {
    const Tensor& codes = outputs.emplace_back(graph.constant(port.value)).codes();
    if (codes.dtype() != DType::float32) continue;
    std::replace_if(codes.data<float>(), codes.data<float>() + codes.count(), is_nan,
                    not_a_number());
  }
  return outputs;
}

std::string listing_of(const Graph& graph) {
  std::string lines;
  for (const Node& node : graph.nodes) {
    lines += text("\n", node, ":");
    for (const ValueId id : node.inputs) {
      if (id != no_value) lines += text(" #", id, " ", graph[id]);
    }
    lines += text(" -> #", node.outputs[0], " ", graph[node.outputs[0]]);
  }
  return lines;
}

// One seeded network, and the bytes that it must give.
class RandomNetwork {
 public:
  explicit RandomNetwork(int seed) : seed_(seed) {
    GrowingNetwork network(seed);
    for (int tries = 3 + seed % 16; tries > 0; --tries) network.grow();
    model_ = std::make_shared<const Model>(network.finish());
    inputs_ = network.inputs();
    expected_ = evaluate_plainly(model_->graph(), inputs_);
  }

  const std::shared_ptr<const Model>& model() const { return model_; }

  // A run on other inputs comes first, and leaves its traces in the arena.
  ::testing::AssertionResult is_met_by(Runner runner) const {
    std::vector<Tensor> noise = inputs_;
    for (Tensor& tensor : noise) tensor = Random(seed_).tensor(tensor.dtype(), tensor.shape());
    runner.run_on(noise);
    const Outputs actual = runner.run_on(inputs_);
    for (std::size_t i = 0; i < expected_.size(); ++i) {
      if (auto same = identical(actual.at(i), expected_[i]); !same) {
        return same << text("; seed ", seed_, ", output #", model_->graph().outputs[i].value,
                            listing_of(model_->graph()));
      }
    }
    return ::testing::AssertionSuccess();
  }

 private:
  int seed_;
  std::shared_ptr<const Model> model_;
  std::vector<Tensor> inputs_;
  Outputs expected_;
};

// KVANT_TEST_ROUNDS asks for more.
const std::vector<RandomNetwork>& random_networks() {
  static const auto networks = [] {
    const char* asked = std::getenv("KVANT_TEST_ROUNDS");
    const int count = asked != nullptr ? std::stoi(asked) : 200;
    std::vector<RandomNetwork> list;
    list.reserve(count);
    for (int seed = 0; seed < count; ++seed) list.emplace_back(seed);
    return list;
  }();
  return networks;
}

// With several threads, even the smallest layers are shared, and cut up as if caches were tiny.
Backends cpu_backends(const std::string& isa, int threads) {
  auto cpu = std::make_unique<CpuBackend>(BackendOptions{isa, threads});
  if (threads > 1) {
    cpu->context().least_shared_cycles = 0;
    cpu->context().caches = {1024, 4096};
  }
  Backends backends;
  backends.push_back(std::move(cpu));
  backends.push_back(std::make_unique<ReferenceBackend>());
  return backends;
}

TEST(RandomNetworks, AreDeepAndHaveSeveralOutputs) {
  std::size_t layers = 0;
  std::size_t outputs = 0;
  for (const RandomNetwork& network : random_networks()) {
    layers += network.model()->graph().nodes.size();
    outputs += network.model()->graph().outputs.size();
  }
  EXPECT_GE(layers, 7 * random_networks().size());
  EXPECT_GE(outputs, 2 * random_networks().size());
}

TEST(RandomNetworks, KeepTheirBytesInOneArena) {
  for (const RandomNetwork& network : random_networks()) {
    EXPECT_TRUE(network.is_met_by({network.model(), Settings{.backend = "reference"}}));
  }
}

TEST(RandomNetworks, KeepTheirBytesWhenSavedAndLoaded) {
  const ScratchFolder folder;
  for (const RandomNetwork& network : random_networks()) {
    save_model(folder.path("first"), network.model()->graph());
    const auto loaded = load_model(folder.path("first"));
    EXPECT_TRUE(network.is_met_by({loaded, Settings{.backend = "reference"}}));
  }
}

TEST(RandomNetworks, KeepTheirBytesOnEveryInstructionSetAndThreadCount) {
  for (const RandomNetwork& network : random_networks()) {
    for (const std::string& isa : cpu::available_instruction_sets()) {
      for (const int threads : {1, 3}) {
        ASSERT_TRUE(network.is_met_by({network.model(), cpu_backends(isa, threads)}))
            << isa << ", " << threads << " thread(s)";
      }
    }
  }
}

}  // namespace
}  // namespace kvant::core::testing
