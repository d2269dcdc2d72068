#include "layers/nn/recurrent.h"

#include <algorithm>
#include <cmath>

#include "test/support/values.h"

namespace kvant::core::testing {
namespace {

using CellKind = RecurrentCell::Kind;

// A layer with random operands, and its textbook evaluation in float64.
class RecurrentCase {
 public:
  static constexpr std::int64_t steps = 4;
  static constexpr std::int64_t batch = 2;
  static constexpr std::int64_t features = 3;
  static constexpr std::int64_t units = 5;

  RecurrentCase(Random& random, const Recurrent& layer, bool projects) : layer_(layer) {
    const bool is_lstm = layer.cell.kind == CellKind::lstm;
    const std::int64_t rows = layer.cell.gates() * units;
    width_ = projects ? 2 : units;
    const Shape shapes[] = {
        layer.batch_first ? Shape{batch, steps, features} : Shape{steps, batch, features},
        {rows, features},
        {rows, width_},
        {rows},
        {rows},
        {batch},
        {batch, width_},
        {batch, units},
        {3 * units},
        {width_, units},
        {width_}};
    ValueIds inputs;
    for (int i = 0; i < Recurrent::input_count; ++i) {
      const bool lstm_only = i >= Recurrent::first_memory;
      const bool given =
          i >= Recurrent::projection
              ? projects
              : i <= Recurrent::recurrent_weights || (random.flip() && (is_lstm || !lstm_only));
      const Tensor tensor = i == Recurrent::lengths ? int32_list({2, steps})
                                                    : random.tensor(DType::float32, shapes[i], 1);
      values_.push_back(given ? doubles(tensor)
                              : Doubles(tensor.count(), i == Recurrent::lengths ? steps : 0));
      inputs.push_back(given ? graph.add_constant(tensor) : no_value);
      if (i == Recurrent::sequence) x = tensor;
    }
    ValueIds outputs;
    for (int i = 0; i < (is_lstm ? 3 : 2); ++i) {
      outputs.push_back(graph.add_value(DType::float32));
      graph.add_output(text(i), outputs.back());
    }
    constant_graph = graph;
    constant_graph.add_node(layer, inputs, outputs);
    inputs[0] = graph.add_input("x", DType::float32, shapes[0].dims());
    graph.add_node(layer, inputs, outputs);
  }

  std::vector<Doubles> expected() const {
    std::vector<Doubles> results = {Doubles(steps * batch * width_), {}, {}};
    for (std::int64_t item = 0; item < batch; ++item) {
      Doubles state = row(Recurrent::first_state, item, width_);
      Doubles memory = row(Recurrent::first_memory, item, units);
      const auto length = static_cast<std::int64_t>(values_[Recurrent::lengths][item]);
      for (std::int64_t i = 0; i < length; ++i) {
        const std::int64_t step = layer_.reverse ? length - 1 - i : i;
        const std::int64_t place = layer_.batch_first ? item * steps + step : step * batch + item;
        state = advance(row(Recurrent::sequence, place, features), state, memory);
        std::copy(state.begin(), state.end(), results[0].begin() + place * width_);
      }
      results[1].insert(results[1].end(), state.begin(), state.end());
      results[2].insert(results[2].end(), memory.begin(), memory.end());
    }
    return results;
  }

  Tensor x;
  Graph graph;
  Graph constant_graph;  // which is folded, by the reference computation

 private:
  Doubles row(Recurrent::Input input, std::int64_t index, std::int64_t size) const {
    return {values_[input].begin() + index * size, values_[input].begin() + (index + 1) * size};
  }

  Doubles affine(Recurrent::Input weights, Recurrent::Input bias, const Doubles& vector) const {
    Doubles sums = values_[bias];
    for (std::size_t i = 0; i < values_[weights].size(); ++i) {
      sums[i / vector.size()] += values_[weights][i] * vector[i % vector.size()];
    }
    return sums;
  }

  double limited(double sum) const {
    return std::clamp<double>(sum, -layer_.cell.gate_limit, layer_.cell.gate_limit);
  }
  double gate(double sum) const { return 1 / (1 + std::exp(-limited(sum))); }

  Doubles advance(const Doubles& input, const Doubles& state, Doubles& memory) const {
    const RecurrentCell& cell = layer_.cell;
    const Doubles ahead = affine(Recurrent::weights, Recurrent::bias, input);
    const Doubles back = affine(Recurrent::recurrent_weights, Recurrent::recurrent_bias, state);
    const auto sum = [&](int index, int i) {
      return ahead[index * units + i] + back[index * units + i];
    };
    Doubles next(units);
    if (cell.kind == CellKind::gru) {
      for (int i = 0; i < units; ++i) next[i] = gate(sum(1, i)) * state[i];
      const Doubles reset = affine(Recurrent::recurrent_weights, Recurrent::recurrent_bias, next);
      for (int i = 0; i < units; ++i) {
        const std::int64_t k = 2 * units + i;
        const double candidate =
            ahead[k] + (cell.reset_after ? gate(sum(1, i)) * back[k] : reset[k]);
        next[i] = std::lerp(std::tanh(limited(candidate)), state[i], gate(sum(0, i)));
      }
      return next;
    }
    for (int i = 0; i < units; ++i) {
      next[i] = std::tanh(limited(sum(0, i)));
      if (cell.kind == CellKind::rnn) continue;
      const auto peeping = [&](int index) {
        return gate(sum(index, i) + values_[Recurrent::peepholes][index * units + i] * memory[i]);
      };
      using Coupling = RecurrentCell::Coupling;
      const double admit =
          cell.coupling == Coupling::input_from_forget ? 1 - peeping(2) : peeping(0);
      const double keep = cell.coupling == Coupling::forget_from_input ? 1 - admit : peeping(2);
      memory[i] = std::clamp<double>(keep * memory[i] + admit * std::tanh(limited(sum(3, i))),
                                     -cell.memory_limit, cell.memory_limit);
      next[i] = peeping(1) * std::tanh(memory[i]);
    }
    return width_ == units ? next : affine(Recurrent::projection, Recurrent::projection_bias, next);
  }

  Recurrent layer_;
  std::int64_t width_ = 0;
  std::vector<Doubles> values_;
};

TEST(Recurrent, MatchesFloat64OnTheCpuAndWhenFolded) {
  Random random(1);
  for (int round = 0; round < 90; ++round) {
    const Recurrent layer{.cell = {.kind = static_cast<CellKind>(round % 3),
                                   .gate_limit = random.pick({infinity, 1.0F}),
                                   .memory_limit = random.pick({infinity, 0.5F}),
                                   .coupling = static_cast<RecurrentCell::Coupling>(round / 3 % 3),
                                   .reset_after = random.flip()},
                          .reverse = random.flip(),
                          .batch_first = random.flip()};
    const RecurrentCase test(random, layer, layer.cell.kind == CellKind::lstm && random.flip());
    const auto tuned = run_graph(test.graph, {test.x}, {.backend = "cpu"});
    const auto folded = run_graph(test.constant_graph, {});
    const auto expected = test.expected();
    for (std::size_t i = 0; i < tuned.size(); ++i) {
      ASSERT_TRUE(close_to(tuned[i], expected[i], 5e-6)) << round;
      ASSERT_TRUE(identical(folded[i], tuned[i])) << round;
    }
  }
}

TEST(Recurrent, FeedsItsStateBackAsCodes) {
  // Each step adds 0.4 to a state that is rounded to whole numbers, so it never grows.
  const Recurrent layer{.cell = {.kind = CellKind::rnn, .candidate = {UnaryOp::abs}}};
  const Encoding whole{DType::int8, QuantParams::per_tensor(1)};
  const std::vector<QuantizedTensor> inputs = {floats({3, 1, 1}, {1.4F, 0.4F, 0.4F}),
                                               floats({1, 1}, {1}), floats({1, 1}, {1})};
  EXPECT_EQ(compute_all(layer, inputs, {whole, whole})[0].codes().to_ints(), (Ints{1, 1, 1}));
}

TEST(Recurrent, RefusesWrongShapes) {
  const auto zeros = [](const Shape& shape) { return Tensor(DType::float32, shape); };
  EXPECT_TRUE(fails_with(
      [&] {
        compute_all(Recurrent{}, {zeros({1, 1, 3}), zeros({8, 3}), zeros({8, 3})}, {{}, {}, {}});
      },
      "recurrent weights is float32[8, 3]"));
}

TEST(Recurrent, TakesAnyLengthInMemoryForItsInputAndOutput) {
  constexpr std::int64_t steps = 100'003;
  const Tensor x = Tensor::of_floats({steps, 1, 1}, counting({steps}).to_floats());
  for (const bool reverse : {false, true}) {
    // Each step's state is its input, plus nothing of the state before.
    const Recurrent layer{.cell = {.kind = CellKind::rnn, .candidate = {UnaryOp::abs}},
                          .reverse = reverse};
    Graph graph;
    const ValueIds outputs = {graph.add_value(DType::float32), graph.add_value(DType::float32)};
    graph.add_node(layer,
                   {graph.add_input("x", DType::float32, {steps, 1, 1}),
                    graph.add_constant(floats({8, 1}, std::vector(8, 1.0F))),
                    graph.add_constant(Tensor(DType::float32, {8, 8}))},
                   outputs);
    graph.add_output("y", outputs[0]);
    Runner runner(std::make_shared<const Model>(graph));
    const std::vector<float> y = runner.run_on({x})[0].codes().to_floats();
    for (std::int64_t step = 0; step < steps; ++step) ASSERT_EQ(y[8 * step + 7], step);
    EXPECT_LT(runner.program().arena_bytes(), (1 + 8 + 1) * steps * 4);
  }
}

}  // namespace
}  // namespace kvant::core::testing
