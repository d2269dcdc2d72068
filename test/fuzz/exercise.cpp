#include "test/fuzz/exercise.h"

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <cstring>
#include <future>
#include <random>

#include "backends/cpu/instruction_sets.h"
#include "graph/work.h"
#include "runtime/load.h"
#include "runtime/runner.h"
#include "serialization/labels/labels.h"
#include "tensor/elements.h"

namespace kvant::core::fuzz {
namespace {

using Dice = std::mt19937;

// A model may well ask for hours of arithmetic. Such a one is prepared, but not run.
bool is_quick(const Graph& graph) {
  std::int64_t left = std::int64_t{1} << 21;
  return std::all_of(graph.nodes.begin(), graph.nodes.end(), [&](const Node& node) {
    return !graph.has_shapes(node) ||
           (left -= estimated_steps(node.layer, graph.operands(node))) >= 0;
  });
}

// Mostly numbers that are valid indexes; sometimes any bits.
void fill_inputs(Runner& runner, Dice& dice) {
  const bool wild = dice() % 4 == 0;
  for (std::size_t index = 0; index < runner.graph().inputs.size(); ++index) {
    const TensorType& type = runner.input_type(index);
    void* data = runner.input_data(index);
    for (std::int64_t i = 0, count = type.count(); i < count; ++i) {
      const auto bits = static_cast<std::uint32_t>(dice());
      if (is_float(type.dtype)) {
        store_float(type.dtype, data, i,
                    wild ? bit_cast<float>(bits) : static_cast<float>(bits % 64) / 16 - 2);
      } else {
        const std::uint64_t extreme = (std::uint64_t{1} << bits % 64) - (bits >> 31);
        store_integer(type.dtype, data, i,
                      static_cast<std::int64_t>(wild || type.quant ? extreme : bits % 2));
      }
    }
  }
}

// The arena is one block, in which the sanitizer cannot see a kernel reach into a neighbour. So
// this runs each kernel once more on the same data, with each operand in a block of its own.
void run_node_apart(const Program& program, const Node& node, Backend& backend) {
  const Graph& graph = program.graph();
  const std::size_t slack = backend.name() == "reference" ? 0 : read_slack;
  std::vector<std::vector<std::byte>> blocks;
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  for (const ValueId id : node.inputs) {
    // Weights that a kernel has packed are null too.
    if (id == no_value || program.data(id) == nullptr) {
      inputs.push_back(nullptr);
      continue;
    }
    // Never empty, since null stands for an input that is left out.
    auto& block = blocks.emplace_back(std::max<std::size_t>(graph[id].bytes() + slack, 1));
    inputs.push_back(std::memcpy(block.data(), program.data(id), graph[id].bytes()));
  }
  for (const ValueId id : node.outputs) {
    const std::size_t size = std::max<std::size_t>(graph[id].bytes() + slack, 1);
    outputs.push_back(blocks.emplace_back(size).data());
  }
  const Kernel kernel = backend.prepare(node.layer, graph.operands(node));
  const Bytes scratch = Bytes::allocate(kernel.scratch_bytes);
  kernel.run({inputs.data(), outputs.data(), scratch.data()});
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::byte* end = static_cast<std::byte*>(outputs[i]) + graph[node.outputs[i]].bytes();
    if (std::any_of(end, end + slack, [](std::byte byte) { return byte != std::byte{0}; })) {
      throw std::logic_error(text(node, " wrote past its output"));
    }
  }
}

// What deferred layers will ask for cannot be known, and a loop may never end.
void run_briefly(Runner& runner) {
  std::promise<void> finished;
  [[maybe_unused]] const auto watchdog =
      std::async(std::launch::async, [&, end = finished.get_future()] {
        while (end.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout)
          runner.cancel();
      });
  const std::promise<void> kept_until_return = std::move(finished);
  runner.run();
}

void run_apart(Runner& runner) {
  const Program& program = runner.program();
  const Graph& graph = program.graph();
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    program.run_node(index);
    if (program.kernel_name(index).empty()) continue;
    for (const auto& backend : runner.backends()) {
      if (backend->name() == node.backend) run_node_apart(program, node, *backend);
    }
  }
}

std::vector<Shape> other_shapes(const Graph& graph, Dice& dice) {
  const auto size = static_cast<std::int64_t>(dice() % 6);
  std::vector<Shape> shapes;
  for (const Port& port : graph.inputs) {
    Ints dims = port.dims;
    std::replace(dims.begin(), dims.end(), dynamic_size, size);
    shapes.emplace_back(dims);
  }
  return shapes;
}

Settings some_settings(Dice& dice) {
  static const std::vector<std::string> sets = cpu::available_instruction_sets();
  return {.backend = dice() % 4 == 0 ? "reference" : "cpu",
          .isa = sets[dice() % sets.size()],
          .threads = dice() % 16 == 0 ? 3 : 1};
}

void exercise_runner(Runner& runner, Dice& dice) {
  const bool is_dynamic = runner.model().has_dynamic_inputs(runner.entry());
  for (int round = 0; round < (is_dynamic ? 2 : 1); ++round) {
    if (is_dynamic && (round > 0 || dice() % 2 == 0))
      runner.resize(other_shapes(runner.graph(), dice));
    const Graph& graph = runner.program().graph();
    if (!is_quick(graph)) return;
    fill_inputs(runner, dice);
    if (std::all_of(graph.nodes.begin(), graph.nodes.end(), [&](const Node& node) {
          return graph.has_shapes(node) && node.bodies.empty();
        })) {
      runner.run();
      run_apart(runner);
    } else {
      run_briefly(runner);
    }
  }
}

}  // namespace

void read_strictly(std::string_view content, const std::function<void(const Bytes&)>& read) {
  const Bytes bytes = Bytes::copy_of(content.data(), content.size());
  ASAN_POISON_MEMORY_REGION(bytes.data() + bytes.size(), read_slack);
  read(bytes);
  ASAN_UNPOISON_MEMORY_REGION(bytes.data() + bytes.size(), read_slack);
}

void exercise_model(std::string_view content, LoadOptions options) {
  Dice dice(std::hash<std::string_view>()(content));
  options.memory_limit = memory_limit;
  std::shared_ptr<const Model> model;
  read_strictly(content, [&](const Bytes& bytes) { model = load_model(bytes, options); });
  labels_in_metadata(model->metadata(), 2);

  Runner runner(model, some_settings(dice), dice() % model->entry_count());
  exercise_runner(runner, dice);
  if (model->entry_count() == 1) return;
  Runner other = runner.for_entry(dice() % model->entry_count());
  exercise_runner(other, dice);
  exercise_runner(runner, dice);
}

}  // namespace kvant::core::fuzz
