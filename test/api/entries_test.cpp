#include <kvant/kvant.hpp>
#include <random>
#include <thread>

#include "layers/math/binary.h"
#include "layers/nn/matmul.h"
#include "serialization/kvant/model_file.h"
#include "test/support/random.h"
#include "test/support/running.h"
#include "test/support/scratch_folder.h"

// Entries, and inputs that are resized one at a time.
namespace kvant {
namespace {

using Reals = std::vector<float>;
constexpr core::DType float32 = core::DType::float32;

Model saved_and_loaded(const core::EntryGraphs& entries) {
  const core::testing::ScratchFolder folder;
  core::save_model(folder.path("model"), entries);
  return Model::load(folder.path("model"));
}

void put(const Tensor& tensor, const Reals& values) {
  tensor.write_floats(values.data(), values.size());
}

// The status and the message.
std::string failure_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return core::text(error.status(), " ", error.what());
  }
  return "nothing was thrown";
}

// With one variable, which starts at 1: "add" adds its input to it, "scale" multiplies a list by
// it, and "train" is refused.
core::EntryGraphs entries_with_a_total() {
  core::EntryGraphs entries(3);
  for (core::Graph* graph : {&entries[0].graph, &entries[1].graph}) {
    graph->add_state(core::Tensor::of_floats({}, {1}), "total");
    graph->states[0].variable = 0;
  }
  entries[0].name = "add";
  core::Graph& add = entries[0].graph;
  add.states[0].next = add.add_layer(
      core::Binary{}, {add.states[0].current, add.add_input("step", float32, {})}, float32);
  add.add_output("total", add.states[0].next);
  add.metadata = {{"note", "shared"}};
  entries[1].name = "scale";
  core::Graph& scale = entries[1].graph;
  const core::ValueIds operands = {scale.add_input("list", float32, {core::dynamic_size}),
                                   scale.states[0].current};
  scale.add_output("scaled",
                   scale.add_layer(core::Binary{core::BinaryOp::multiply}, operands, float32));
  entries[2].name = "train";
  entries[2].refusal.emplace(core::Fault::unsupported, "it needs FlexSave");
  return entries;
}

TEST(Entries, AreListedAndDescribed) {
  const Model model = saved_and_loaded(entries_with_a_total());
  EXPECT_EQ(model.entry_names(), (std::vector<std::string>{"add", "scale", "train"}));
  EXPECT_EQ(model.input(0).name(), "step");
  const Model scale = model.entry("scale");
  EXPECT_EQ(scale.input(scale.find_input("list")).shape(), Shape{KVANT_DYNAMIC});
  EXPECT_EQ(scale.metadata().at("note"), "shared");
  EXPECT_EQ(scale.entry("add").output(0).name(), "total");
  EXPECT_EQ(failure_of([&] { model.entry("sub"); }),
            "1 the model has no entry 'sub'; it has 'add', 'scale', 'train'");
  EXPECT_TRUE(
      failure_of([&] { model.entry("train"); }).ends_with("entry 'train': it needs FlexSave"));
}

TEST(Entries, ShareVariablesAndKeepTheirOwnShapesAndBindings) {
  Runner runner(saved_and_loaded(entries_with_a_total()));
  put(runner.input(0), {2});
  runner.run();  // before the state is shared
  Runner scale = runner.entry("scale");
  Reals list = {1, 2, 3};
  scale.resize({{3}});
  scale.bind_input(0, list.data(), list.size() * sizeof(float));
  scale.run();
  EXPECT_EQ(scale.output("scaled").to_floats(), (Reals{3, 6, 9}));
  EXPECT_TRUE(failure_of([&] { runner.entry("train"); }).starts_with("3 "));

  Runner add = scale.entry("add");
  kvant_runner_free(add.get());  // which is lent
  add.run();
  EXPECT_EQ(runner.output(0).to_floats(), Reals{5});
  EXPECT_EQ(scale.output(0).to_floats(), (Reals{3, 6, 9}));
  list[0] = -1;
  runner.entry("scale").run();
  EXPECT_EQ(scale.output(0).to_floats(), (Reals{-5, 10, 15}));

  scale.resize_input("list", {1});
  put(scale.input(0), {2});
  scale.run();
  EXPECT_EQ(scale.output(0).to_floats(), Reals{10});
  scale.reset();
  runner.run();
  EXPECT_EQ(runner.output(0).to_floats(), Reals{3});
}

TEST(Entries, WorkWhenTheDefaultIsRefused) {
  core::EntryGraphs entries = entries_with_a_total();
  std::swap(entries[0], entries[2]);
  const Model model = saved_and_loaded(entries);
  EXPECT_EQ(model.input_count(), 0U);
  EXPECT_TRUE(failure_of([&] { Runner{model}; }).ends_with("it needs FlexSave"));
  Runner add = Runner(model.entry("scale")).entry("add");
  put(add.input("step"), {4});
  add.run();
  EXPECT_EQ(add.output(0).to_floats(), Reals{5});
}

TEST(Entries, AreFirstUsedFromSeveralThreadsAtOnce) {
  const Model model = saved_and_loaded(entries_with_a_total());
  std::vector<Reals> results(4);
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (Reals& result : results) {
    threads.emplace_back([&] {
      Runner runner(model.entry("scale"));
      put(runner.input(0), {7});
      runner.run();
      result = runner.output(0).to_floats();
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(results, std::vector<Reals>(4, {7}));
}

// Two products with the same weights.
Model model_of_two_products() {
  const core::Tensor weights = core::testing::Random(1).tensor(float32, {64, 64});
  core::EntryGraphs entries(2);
  for (const std::int64_t rows : {1, 2}) {
    entries[rows - 1].name = core::text("rows ", rows);
    core::Graph& graph = entries[rows - 1].graph;
    const core::ValueIds operands = {graph.add_input("x", float32, {rows, 64}),
                                     graph.add_constant(weights, "w")};
    graph.add_output("y", graph.add_layer(core::MatMul{}, operands, float32));
  }
  return saved_and_loaded(entries);
}

Reals first_row_of_product(const Model& model) {
  Runner runner(model);
  put(runner.input(0), Reals(runner.input(0).count(), 0.5F));
  runner.run();
  Reals row = runner.output(0).to_floats();
  row.resize(64);
  return row;
}

TEST(Entries, AreAllQuantizedWithoutSamplesAndStillShareTheirWeights) {
  const Model model = model_of_two_products();
  QuantizeOptions options;
  options.scheme = KVANT_SCHEME_DYNAMIC;
  const Model small = quantize(model, {}, options);
  EXPECT_NE(first_row_of_product(small), first_row_of_product(model));
  EXPECT_EQ(first_row_of_product(small.entry("rows 2")), first_row_of_product(small));
  const core::testing::ScratchFolder folder;
  small.save(folder.path("small"));
  EXPECT_LT(folder.read("small").size(), 2U * 64 * 64);
}

TEST(Entries, AreQuantizedOneAtATimeWithSamples) {
  const Model model = model_of_two_products();
  const Model small = quantize(model.entry("rows 2"), {Tensor({2, 64}, Reals(128, 0.5F))});
  EXPECT_EQ(small.entry_names(), model.entry_names());
  EXPECT_EQ(first_row_of_product(small), first_row_of_product(model));
  const Reals exact = first_row_of_product(model.entry("rows 2"));
  const Reals rounded = first_row_of_product(small.entry("rows 2"));
  EXPECT_NE(rounded, exact);
  for (std::size_t i = 0; i < exact.size(); ++i) EXPECT_NEAR(rounded[i], exact[i], 0.5);
}

// The sum of two lists of one length.
Model model_of_a_sum() {
  core::Graph graph;
  const core::ValueIds lists = {graph.add_input("a", float32, {core::dynamic_size}),
                                graph.add_input("b", float32, {core::dynamic_size})};
  graph.inputs[0].dim_names = {"length"};
  graph.add_output("sum", graph.add_layer(core::Binary{}, lists, float32));
  return saved_and_loaded(core::only_entry(graph));
}

TEST(ResizingOneInput, ShowsTheNamesOfDimensions) {
  Runner runner(model_of_a_sum());
  EXPECT_EQ(runner.model().input(0).dim_names(), std::vector<std::string>{"length"});
  EXPECT_EQ(runner.input(0).dim_names(), std::vector<std::string>{"length"});
  EXPECT_EQ(runner.input(1).dim_names(), std::vector<std::string>{""});
  EXPECT_EQ(failure_of([&] { runner.resize_input(0, {1, 1}); }),
            "1 input 'a' has the shape [1, 1]; expected [length]");
}

TEST(ResizingOneInput, LetsShapesDisagreeUntilTheRun) {
  Runner runner(model_of_a_sum());
  runner.resize({{2}, {2}});
  const Tensor a = runner.input("a");
  runner.resize_input("a", {3});
  auto* const place = a.data<float>();
  put(a, {1, 2, 3});
  EXPECT_TRUE(failure_of([&] { runner.run(); }).starts_with("1 "));
  runner.resize_input("b", {3});
  put(runner.input("b"), {10, 20, 30});
  EXPECT_EQ(runner.output(0).shape(), Shape{3});
  runner.run();
  EXPECT_EQ(runner.output(0).to_floats(), (Reals{11, 22, 33}));
  place[0] = 5;
  runner.run();
  EXPECT_EQ(runner.output(0).to_floats(), (Reals{15, 22, 33}));
}

TEST(ResizingOneInput, DropsOnlyThatInputsBinding) {
  Runner runner(model_of_a_sum());
  Reals a = {1, 2};
  Reals b = {10};
  runner.bind_input(0, a.data(), 8);
  runner.bind_input(1, b.data(), 4);
  runner.resize_input(0, {2});
  EXPECT_NE(failure_of([&] { runner.run(); }).find("dropped the binding of input 'a'"),
            std::string::npos);
  EXPECT_TRUE(failure_of([&] { runner.bind_input(0, a.data(), 4); }).ends_with("needs 8"));
  runner.bind_input(0, a.data(), 8);
  b[0] = 20;
  runner.run();
  EXPECT_EQ(runner.output(0).to_floats(), (Reals{21, 22}));
}

TEST(ResizingOneInput, KeepsWhatWasWrittenThroughAnyOrderOfCalls) {
  std::mt19937 dice(3);
  Runner runner(model_of_a_sum());
  std::vector<Reals> expected = {{0}, {0}};
  std::vector<Reals> buffers(2, Reals(64));
  const auto fill = [&](std::size_t i) {
    for (float& value : expected[i]) value = static_cast<float>(dice() % 100);
    put(runner.input(i), expected[i]);
  };
  int runs = 0;
  for (int step = 0; step < 3000; ++step) {
    const std::size_t i = dice() % 2;
    const std::size_t length = 1 + dice() % 4;
    const auto size = static_cast<std::int64_t>(length);
    const auto kind = dice() % 8;
    if (kind < 3) {
      runner.resize_input(i, {size});
      if (length != expected[i].size()) expected[i].assign(length, 0);
      ASSERT_EQ(runner.input(i).to_floats(), expected[i]) << step;
      fill(i);
    } else if (kind == 3) {
      runner.resize({{size}, {size}});
      for (std::size_t each = 0; each < 2; ++each) expected[each].resize(length), fill(each);
    } else if (kind == 4) {
      runner.bind_input(i, dice() % 2 == 0 ? buffers[i].data() : nullptr,
                        dice() % 2 == 0 ? 16 : 256);
      fill(i);
    } else if (expected[0].size() == expected[1].size()) {
      runner.run();
      Reals sum = expected[0];
      for (std::size_t at = 0; at < sum.size(); ++at) sum[at] += expected[1][at];
      ASSERT_EQ(runner.output(0).to_floats(), sum) << step;
      ++runs;
    }
  }
  EXPECT_GT(runs, 300);
}

}  // namespace
}  // namespace kvant
