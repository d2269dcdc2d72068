#include <cstring>

#include "backends/reference/reference_backend.h"
#include "layers/math/unary.h"
#include "layers/nn/attention.h"
#include "layers/shape/gather.h"
#include "layers/shape/reshape.h"
#include "layers/shape/update_cache.h"
#include "layers/shape/update_slice.h"
#include "test/support/values.h"

// Key-value caches, and what else is updated in place.
namespace kvant::core::testing {
namespace {

constexpr std::int64_t head_width = 24;

// Inputs: `tokens` queries of three heads, their keys and values, where they start and where they
// end. The caches are states that start full of NaN.
Graph decoder(const Attention& layer, std::int64_t tokens, std::int64_t capacity) {
  Graph graph;
  const ValueId queries = graph.add_input("q", DType::float32, {1, 3, tokens, head_width});
  const ValueIds fresh = {graph.add_input("k", DType::float32, {1, 1, tokens, head_width}),
                          graph.add_input("v", DType::float32, {1, 1, tokens, head_width})};
  const ValueId start = graph.add_input("start", DType::int32, {1});
  const ValueId end = graph.add_input("end", DType::int32, {1});
  const Tensor unused = floats({1, 1, capacity, head_width},
                               std::vector<float>(capacity * head_width, not_a_number()));
  for (const ValueId part : fresh) {
    const ValueId cache = graph.add_state(unused);
    graph.states.back().next = graph.add_layer(UpdateCache{}, {cache, part, start}, DType::float32);
  }
  const ValueIds operands = {queries, graph.states[0].next, graph.states[1].next, no_value, end};
  graph.add_output("y", graph.add_layer(layer, operands, DType::float32));
  return graph;
}

// Tokens `first` to `end` of [1, heads, tokens, width].
Tensor some_tokens(const Tensor& x, std::int64_t first, std::int64_t end) {
  const Tensor part(DType::float32, x.shape().with(2, end - first));
  StridedCopy{part.shape().dims(), x.shape().strides(), part.shape().strides(), first * head_width}
      .run(DType::float32, x.data(), part.data());
  return part;
}

TEST(Cache, GivesTheSameBitsHoweverAPromptIsSplitAndWhateverTheCapacity) {
  constexpr std::int64_t length = 210;
  Random random(5);
  const Tensor q = random.tensor(DType::float32, {1, 3, length, head_width});
  const Tensor k = random.tensor(DType::float32, {1, 1, length, head_width});
  const Tensor v = random.tensor(DType::float32, {1, 1, length, head_width});
  for (const std::int64_t window : {0, 37}) {
    const Attention layer{.scales_by_width = true, .causal = true, .window = window};
    const Tensor whole = compute(layer, {q, k, v}).codes();
    for (const std::int64_t tokens : {1, 2, 7, 105, 210}) {
      for (const std::int64_t capacity : {210, 211, 5000}) {
        Runner runner(std::make_shared<const Model>(decoder(layer, tokens, capacity)),
                      Settings{.threads = capacity == 211 ? 3 : 1});
        for (std::int64_t first = 0; first < length; first += tokens) {
          const std::int64_t end = first + tokens;
          const auto outputs =
              runner.run_on({some_tokens(q, first, end), some_tokens(k, first, end),
                             some_tokens(v, first, end), int32_list({first}), int32_list({end})});
          ASSERT_TRUE(identical(outputs[0], some_tokens(whole, first, end)))
              << text(tokens, " from ", first, " in ", capacity, ", window ", window);
        }
      }
    }
  }
}

bool has_states_in_place(Runner& runner) {
  const Program& program = runner.program();
  return std::ranges::all_of(program.graph().states, [&](const State& state) {
    return program.data(state.current) == program.data(state.next);
  });
}

TEST(Cache, IsInMemoryOnce) {
  Runner runner(std::make_shared<const Model>(decoder({.causal = true}, 1, 5000)),
                Settings{.threads = 1});
  EXPECT_TRUE(has_states_in_place(runner));
  EXPECT_LT(runner.program().arena_bytes(), 2.2 * 5000 * head_width * 4);
}

// Writes input 0 into a list of four at the place of input 1, and its negation after it. The output
// is the elements that input 2 picks, so an index out of range fails the run after both writes.
Graph twice_updated(bool reads_the_old_list = false) {
  Graph graph;
  const ValueId x = graph.add_input("x", DType::float32, {2});
  const ValueId place = graph.add_input("place", DType::int32, {1});
  const ValueId picks = graph.add_input("picks", DType::int32, {4});
  const ValueId old = graph.add_state(floats({2, 2}, {1, 2, 3, 4}));
  const ValueId list = graph.add_layer(Reshape{.dims = {4}}, {old}, DType::float32);
  const ValueId first = graph.add_layer(UpdateSlice{}, {list, x, place}, DType::float32);
  const ValueId negated = graph.add_layer(Unary{{UnaryOp::negate}}, {x}, DType::float32);
  const ValueId second = graph.add_layer(
      UpdateSlice{}, {first, negated, graph.add_constant(int32_list({2}))}, DType::float32);
  graph.states[0].next = graph.add_layer(Reshape{.dims = {2, 2}}, {second}, DType::float32);
  graph.add_output(
      "y", graph.add_layer(Gather{}, {reads_the_old_list ? list : second, picks}, DType::float32));
  return graph;
}

Doubles list_after(Runner& runner, float x, std::int64_t place, std::int64_t last_pick = 3) {
  return doubles(runner.run_on(
      {floats({2}, {x, x + 1}), int32_list({place}), int32_list({0, 1, 2, last_pick})})[0]);
}

TEST(UpdateInPlace, IsUndoneWhenTheRunFails) {
  Runner runner(std::make_shared<const Model>(twice_updated()), Settings{});
  EXPECT_TRUE(has_states_in_place(runner));
  EXPECT_EQ(list_after(runner, 10, 1), (Doubles{1, 10, -10, -11}));
  EXPECT_TRUE(fails_with([&] { list_after(runner, 20, 0, 9); }, "the index 9"));
  EXPECT_TRUE(fails_with([&] { list_after(runner, 30, 1, 9); }, "the index 9"));
  const auto* state = runner.program().data(runner.program().graph().states[0].current);
  EXPECT_EQ(std::memcmp(state, floats({4}, {1, 10, -10, -11}).data(), 16), 0);
  runner.reset();
  EXPECT_EQ(list_after(runner, 40, 2), (Doubles{1, 2, -40, -41}));
}

// Cancels the run in the middle of its first function.
class CancellingBackend final : public Backend {
 public:
  explicit CancellingBackend(std::function<void()>& cancel) : cancel_(cancel) {}

  std::string_view name() const override { return "cancelling"; }
  std::string description() const override { return {}; }
  bool claims(const Layer& layer, const Operands& /*operands*/) const override {
    return layer.as<Unary>() != nullptr;
  }
  Kernel prepare(const Layer& layer, const Operands& operands) override {
    Kernel kernel = layer.reference(operands);
    kernel.run = [this, run = kernel.run](const Buffers& buffers) {
      if (cancel_) std::exchange(cancel_, nullptr)();
      run(buffers);
    };
    return kernel;
  }

 private:
  std::function<void()>& cancel_;
};

TEST(UpdateInPlace, IsUndoneWhenTheRunIsCancelled) {
  std::function<void()> cancel;
  Backends backends;
  backends.push_back(std::make_unique<CancellingBackend>(cancel));
  backends.push_back(std::make_unique<ReferenceBackend>());
  Runner runner(std::make_shared<const Model>(twice_updated()), std::move(backends));
  EXPECT_EQ(list_after(runner, 10, 1), (Doubles{1, 10, -10, -11}));
  cancel = [&] { runner.cancel(); };
  EXPECT_TRUE(fails_with([&] { list_after(runner, 20, 0); }, "cancelled"));
  EXPECT_EQ(list_after(runner, 30, 2), (Doubles{1, 10, -30, -31}));
}

TEST(UpdateInPlace, FollowsAStateThatRunnersShare) {
  Runner runner(std::make_shared<const Model>(twice_updated()), Settings{});
  EXPECT_EQ(list_after(runner, 10, 1), (Doubles{1, 10, -10, -11}));
  Runner other = runner.for_entry(0);
  EXPECT_TRUE(has_states_in_place(runner) && has_states_in_place(other));
  EXPECT_TRUE(fails_with([&] { list_after(runner, 20, 0, 9); }, "the index 9"));
  EXPECT_EQ(list_after(other, 30, 2), (Doubles{1, 10, -30, -31}));
}

TEST(UpdateInPlace, GivesWayToALaterReaderOfTheOldValue) {
  Runner runner(std::make_shared<const Model>(twice_updated(true)), Settings{});
  EXPECT_EQ(list_after(runner, 10, 0), (Doubles{1, 2, 3, 4}));
  EXPECT_EQ(list_after(runner, 20, 0), (Doubles{10, 11, -10, -11}));
}

// The cache is input 0 and output 0.
Graph cache_of_the_app(bool reads_the_old_cache) {
  Graph graph;
  const ValueId past = graph.add_input("past", DType::float32, {1, 4});
  const ValueId fresh = graph.add_input("fresh", DType::float32, {1, 1});
  const ValueId start = graph.add_input("start", DType::int32, {1});
  const ValueId pick = graph.add_input("pick", DType::int32, {1});
  const ValueId present = graph.add_layer(UpdateCache{1}, {past, fresh, start}, DType::float32);
  graph.add_output("present", present);
  graph.add_output("y", graph.add_layer(Gather{1}, {reads_the_old_cache ? past : present, pick},
                                        DType::float32));
  return graph;
}

TEST(UpdateInPlace, WorksInABufferThatIsBoundAsBothPastAndPresent) {
  // Without slack, the runner works on copies.
  for (const std::size_t slack : {std::size_t{read_slack}, std::size_t{0}}) {
    Runner runner(std::make_shared<const Model>(cache_of_the_app(false)), Settings{});
    const Tensor cache = floats({1, 4}, {1, 2, 3, 4});
    runner.bind_input(0, cache.data(), 16 + slack);
    runner.bind_output(0, cache.data(), 16 + slack);
    const auto append = [&](float x, std::int32_t start, std::int32_t pick) {
      std::memcpy(runner.input_data(1), &x, 4);
      std::memcpy(runner.input_data(2), &start, 4);
      std::memcpy(runner.input_data(3), &pick, 4);
      runner.run();
    };
    append(7, 1, 0);
    append(-not_a_number(), 2, 1);
    EXPECT_EQ(*static_cast<float*>(runner.output_data(1)), 7);
    EXPECT_TRUE(fails_with([&] { append(8, 3, 9); }, "the index 9"));
    EXPECT_TRUE(fails_with([&] { append(8, 4, 0); }, "a cache that holds 4"));
    EXPECT_TRUE(identical(cache, floats({1, 4}, {1, 7, not_a_number(), 4})));
  }
}

TEST(UpdateInPlace, RefusesOtherOverlaps) {
  const Tensor memory(DType::float32, {64});
  const auto bind = [&](bool reads_the_old_cache, std::int64_t shift) {
    Runner runner(std::make_shared<const Model>(cache_of_the_app(reads_the_old_cache)), Settings{});
    runner.bind_input(0, memory.data(), 200);
    runner.bind_output(0, memory.data<float>() + shift, 200);
  };
  EXPECT_TRUE(fails_with([&] { bind(true, 0); }, "overlaps"));
  EXPECT_TRUE(fails_with([&] { bind(false, 1); }, "overlaps"));
}

}  // namespace
}  // namespace kvant::core::testing
