#include "quantization/covariance.h"

#include "backends/cpu/threading/processors.h"
#include "layers/nn/matmul.h"
#include "quantization/probe.h"

namespace kvant::core {
namespace {

// For the covariances of one stage, and its weights as floats.
constexpr std::int64_t stage_bytes = 384 << 20;
// Deeper layers get no feedback, since their covariance would take over 576 MiB.
constexpr std::int64_t deepest = 12288;

std::int64_t depth_of(const Graph& graph, const Node& node) {
  return graph[node.inputs[1]].shape[node.layer.as<MatMul>()->transpose_right ? 1 : 0];
}

// Adds up the products of rows with themselves, by the runtime's own matmul. That goes in squares,
// of which those above the diagonal need no work.
class Covariances {
 public:
  explicit Covariances(const Settings& settings) : probe_(product_graph(), {2}, settings) {}

  void add(std::span<const float> rows, std::int64_t depth, std::vector<float>& sums) {
    const std::int64_t count = std::ssize(rows) / depth;
    if (count == 0) return;
    std::vector<Tensor> strips;
    for (std::int64_t first = 0; first < depth; first += side) {
      const Tensor& strip = strips.emplace_back(DType::float32, Shape{count, side});
      for (std::int64_t row = 0; row < count; ++row)
        std::copy_n(&rows[row * depth + first], min(side, depth - first),
                    strip.data<float>() + row * side);
    }
    for (std::int64_t down = 0; down < depth; down += side) {
      const Tensor turned = strips[down / side].transposed({1, 0});
      for (std::int64_t across = 0; across <= down; across += side) {
        probe_.run({turned, strips[across / side]});
        const std::span<const float> square = probe_.floats(0);
        for (std::int64_t y = 0; y < min(side, depth - down); ++y) {
          float* to = &sums[(down + y) * depth + across];
          for (std::int64_t x = 0, end = min(side, depth - across); x < end; ++x)
            to[x] += square[y * side + x];
        }
      }
    }
  }

  static void mirror(std::vector<float>& sums, std::int64_t depth) {
    for (std::int64_t y = 0; y < depth; ++y) {
      for (std::int64_t x = 0; x < y; ++x) sums[x * depth + y] = sums[y * depth + x];
    }
  }

 private:
  static constexpr std::int64_t side = 192;

  static Graph product_graph() {
    Graph graph;
    const ValueId left = graph.add_input("left", DType::float32, {side, dynamic_size});
    const ValueId right = graph.add_input("right", DType::float32, {dynamic_size, side});
    graph.add_layer(MatMul{}, {left, right}, DType::float32);
    return graph;
  }

  Probe probe_;
};

// Matmuls that are measured in one sweep over the samples, by the value that they read.
struct FittingStage {
  ValueIds inputs;
  std::vector<std::vector<std::size_t>> readers;
  std::int64_t bytes = 0;
};

std::vector<FittingStage> plan_stages(const Graph& graph, const std::vector<std::size_t>& nodes) {
  std::vector<FittingStage> stages;
  for (const std::size_t index : nodes) {
    const Node& node = graph.nodes[index];
    const std::int64_t depth = depth_of(graph, node);
    const bool is_new = stages.empty() || stages.back().inputs.back() != node.inputs[0];
    const std::int64_t bytes =
        4 * ((is_new && depth <= deepest ? depth * depth : 0) + graph[node.inputs[1]].count());
    if (stages.empty() || (is_new && stages.back().bytes + bytes > stage_bytes))
      stages.emplace_back();
    FittingStage& stage = stages.back();
    if (is_new) {
      stage.inputs.push_back(node.inputs[0]);
      stage.readers.emplace_back();
    }
    stage.readers.back().push_back(index);
    stage.bytes += bytes;
  }
  return stages;
}

}  // namespace

bool multiplies_rows_by_weights(const Graph& graph, const Node& node) {
  const auto* matmul = node.layer.as<MatMul>();
  if (matmul == nullptr || matmul->transpose_left || node.inputs[0] == no_value ||
      node.inputs[1] == no_value)
    return false;
  const Value& weights = graph[node.inputs[1]];
  return graph[node.inputs[0]].dtype == DType::float32 && weights.constant &&
         weights.shape.rank() == 2 && weights.count() > 0;
}

void for_each_feedback(const Graph& graph, const std::vector<std::size_t>& nodes,
                       const Samples& samples, const QuantizeOptions& options,
                       const std::function<void(std::size_t node, const Feedback&)>& use) {
  const std::vector<FittingStage> stages = plan_stages(graph, nodes);
  if (stages.empty()) return;
  options.begin_stage("Rounding");
  Covariances covariances(options.settings);
  // Measuring and rounding take about as long as each other.
  const std::int64_t total = 2 * std::ssize(nodes) * samples.count;
  std::int64_t done = 0;
  const auto advance = [&](std::size_t steps) {
    done += static_cast<std::int64_t>(steps);
    if (options.progress) options.progress(done, total);
  };
  for (const FittingStage& stage : stages) {
    std::vector<std::vector<float>> sums;
    Ints depths;
    std::size_t layers = 0;
    std::vector<std::shared_ptr<void>> charges;
    for (const auto& readers : stage.readers) {
      const std::int64_t depth = depths.emplace_back(depth_of(graph, graph.nodes[readers[0]]));
      const std::int64_t count = depth <= deepest ? depth * depth : 0;
      charges.push_back(charge_budget(4 * count));
      sums.emplace_back(count);
      layers += readers.size();
    }
    auto probe = std::make_unique<Probe>(graph, stage.inputs, options.settings);
    std::int64_t index = 0;
    Ints rows(sums.size());
    for_each_sample(samples, [&](const std::vector<Tensor>& inputs, bool starts_sequence) {
      if (starts_sequence) probe->reset();
      const bool counts = !is_held_out(index++, samples.count);
      if (counts || !graph.states.empty()) probe->run(inputs);
      for (std::size_t i = 0; counts && i < sums.size(); ++i) {
        if (!sums[i].empty()) covariances.add(probe->floats(i), depths[i], sums[i]);
        rows[i] += probe->type(i).count() / depths[i];
      }
      advance(layers);
    });
    probe.reset();
    for (std::size_t i = 0; i < sums.size(); ++i) {
      Feedback feedback;
      // Fewer rows would hide the errors where other inputs find them.
      if (!sums[i].empty() && rows[i] >= depths[i]) {
        Covariances::mirror(sums[i], depths[i]);
        feedback = {std::exchange(sums[i], {}), depths[i]};
      }
      feedback.threads = cpu::usable_processors(options.settings.threads).count;
      for (const std::size_t node : stage.readers[i]) {
        use(node, feedback);
        advance(static_cast<std::size_t>(samples.count));
      }
    }
  }
}

}  // namespace kvant::core
