#include <cfenv>
#include <kvant/kvant.hpp>

#include "layers/math/binary.h"
#include "serialization/kvant/model_file.h"
#include "test/support/running.h"
#include "test/support/scratch_folder.h"

namespace kvant {
namespace {

using core::testing::ScratchFolder;
using Floats = std::vector<float>;

// y = x + a count of the runs before, over any number of rows.
Model counting_model(const ScratchFolder& folder) {
  core::Graph graph;
  const auto x = graph.add_input("x", core::DType::int8, {core::dynamic_size, 2},
                                 core::QuantParams::per_tensor(0.5F, 1));
  graph.inputs[0].aliases = {"serving_x:0"};
  const auto runs = graph.add_state(core::Tensor::of_floats({}, {0}));
  const auto one = graph.add_constant(core::Tensor::of_floats({}, {1}));
  graph.states[0].next = graph.add_layer(core::Binary{}, {runs, one}, core::DType::float32);
  graph.add_output("y", graph.add_layer(core::Binary{}, {x, runs}, core::DType::float32));
  graph.metadata = {{"labels", "no\nyes\n"}, {"blob", std::string("a\0b", 3)}};
  core::save_model(folder.path("model"), graph);
  return Model::load(folder.path("model"));
}

::testing::AssertionResult throws(kvant_status status, std::string_view words,
                                  const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    const bool fits = error.status() == status &&
                      std::string_view(error.what()).find(words) != std::string_view::npos;
    return ::testing::AssertionResult(fits) << error.status() << ": " << error.what();
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

static_assert(std::is_assignable_v<Tensor&, Tensor> && !std::is_assignable_v<Tensor, Tensor>);

TEST(Api, TakesAPathWithEmptyOptionsAsAPath) {
  const ScratchFolder folder;
  counting_model(folder);
  const std::string path = folder.path("model");
  const char* characters = path.c_str();
  EXPECT_EQ(Model::load(characters, {}).input_count(), 1U);
}

TEST(Api, DescribesAModelFromAFileOrFromMemory) {
  const ScratchFolder folder;
  counting_model(folder).save(folder.path("copy"));
  std::string file = folder.read("copy");
  const Model model = Model::load(file.data(), file.size());
  file.assign(file.size(), 'x');
  const Tensor x = model.input(model.find_input("serving_x:0"));
  EXPECT_EQ(x.name(), "x");
  EXPECT_EQ(x.dtype(), DType::int8);
  EXPECT_EQ(x.shape(), (Shape{KVANT_DYNAMIC, 2}));
  EXPECT_EQ(x.scale(), 0.5F);
  EXPECT_EQ(x.zero_point(), 1);
  EXPECT_EQ(model.metadata().at("blob"), std::string("a\0b", 3));
  EXPECT_EQ(model.labels(2), (std::vector<std::string>{"no", "yes"}));
  EXPECT_EQ(model.labels(3)[2], "class 2");
  EXPECT_TRUE(throws(KVANT_ERROR_INVALID_ARGUMENT, "it has 'y'", [&] { model.find_output("z"); }));
  EXPECT_TRUE(throws(KVANT_ERROR_INVALID_ARGUMENT, "only describes", [&] { x.to_floats(); }));
}

TEST(Api, RunsResizesAndResets) {
  const ScratchFolder folder;
  Runner runner(counting_model(folder));
  const Tensor x = runner.input("x");
  const Tensor y = runner.output("y");
  EXPECT_EQ(y.shape(), (Shape{1, 2}));
  runner.resize({{2, 2}});
  EXPECT_TRUE(throws(KVANT_ERROR_INVALID_ARGUMENT, "[any, 2]", [&] { runner.resize({{2, 3}}); }));
  x.write_floats(Floats{1, 2, 3, -4}.data(), 4);
  EXPECT_EQ(x.data<std::int8_t>()[3], -7);
  EXPECT_TRUE(throws(KVANT_ERROR_INVALID_ARGUMENT, "holds int8", [&] { x.data<float>(); }));
  runner.run();
  const Tensor first = y.clone();
  runner.run();
  EXPECT_EQ(y.to_floats(), (Floats{2, 3, 4, -3}));
  runner.reset();
  runner.run();
  EXPECT_EQ(y.to_floats(), first.to_floats());
}

TEST(Api, UsesBoundMemoryWithOrWithoutSlack) {
  const ScratchFolder folder;
  for (const std::size_t spare : {0, KVANT_BIND_SLACK}) {
    Runner runner(counting_model(folder));
    std::vector<std::int8_t> x(2 + spare, 5);
    Floats y(2 + spare, -1);
    runner.bind_input(0, x.data(), x.size());
    runner.bind_output(0, y.data(), y.size() * sizeof(float));
    x[1] = 9;
    runner.run();
    EXPECT_EQ(runner.output(0).data(), y.data());
    runner.bind_output(0, nullptr, 0);
    runner.run();
    Floats expected(y.size(), -1);
    expected[0] = 2;
    expected[1] = 4;
    EXPECT_EQ(y, expected);
    EXPECT_EQ(runner.output(0).to_floats(), (Floats{3, 5}));
    EXPECT_TRUE(throws(KVANT_ERROR_INVALID_ARGUMENT, "needs 2",
                       [&] { runner.bind_input(0, x.data(), 1); }));
  }
}

TEST(Api, DoesNotRunWhileAnInputsBindingIsDropped) {
  const ScratchFolder folder;
  Runner runner(counting_model(folder));
  const Tensor kept = runner.input(0);
  std::vector<std::int8_t> x(100, 5);
  const Floats reals(100, 2);
  const std::function<void()> remedies[] = {
      [&] { runner.bind_input(0, x.data(), x.size()); },
      [&] { runner.bind_input(0, nullptr, 0); },
      [&] { runner.input(0); },
      [&] { kept.data(); },
      [&] { kept.write_floats(reals.data(), kept.count()); },
  };
  std::int64_t rows = 1;
  for (const auto& remedy : remedies) {
    runner.bind_input(0, x.data(), x.size());
    runner.resize({{rows, 2}});  // the same shape drops nothing
    runner.run();
    EXPECT_EQ(runner.output(0).to_floats().size(), kept.count());
    for (int resizes = 0; resizes < 2; ++resizes) {
      runner.resize({{++rows, 2}});
      runner.output(0);
      EXPECT_TRUE(throws(KVANT_ERROR_INVALID_ARGUMENT, "dropped the binding of input 'x'",
                         [&] { runner.run(); }));
    }
    remedy();
    runner.run();
  }
  EXPECT_EQ(runner.output(0).to_floats(), Floats(2 * rows, 2));
}

TEST(Api, SavesAndLoadsTensors) {
  const ScratchFolder folder;
  const QuantizedTensor w(Tensor({2, 2}, std::vector<std::int8_t>{1, 2, 3, 4}),
                          Quantization::per_axis(0, {0.5F, 2}, {1, 0}));
  save(folder.path("w"), {{"w", w}, {"b", Tensor({1}, {7.0F})}});
  const QuantizedTensor loaded = load(folder.path("w")).at("w");
  EXPECT_EQ(loaded.dequantize().to_floats(), (Floats{0, 0.5F, 6, 8}));
  EXPECT_EQ(loaded.quantization().zero_points, (std::vector<std::int32_t>{1, 0}));
  EXPECT_TRUE(throws(KVANT_ERROR_INVALID_ARGUMENT, "finite", [&] {
    const QuantizedTensor bad(w, Quantization::per_tensor(core::infinity));
  }));
  EXPECT_TRUE(
      throws(KVANT_ERROR_INVALID_ARGUMENT, "takes 8", [] { const Tensor bad({2}, Floats{}); }));
}

TEST(Api, FillsATensorFromAFrame) {
  const std::uint8_t pixels[] = {10, 20, 30, 40, 50, 60};
  const Tensor input(DType::uint8, {1, 3, 4, 2});
  FrameOptions options(KVANT_LETTERBOX);
  options.padding = 7;
  const FrameMapping mapping = input.write_frame({KVANT_BGR, 2, 1, pixels, 6}, options);
  const Floats values = input.to_floats();
  EXPECT_EQ(Floats(values.begin(), values.begin() + 8), (Floats{7, 7, 30, 60, 7, 7, 7, 7}));
  EXPECT_EQ(mapping.y(1), 0);
  EXPECT_TRUE(throws(KVANT_ERROR_INVALID_ARGUMENT, "pixel format 99",
                     [&] { input.write_frame({99, 2, 1, pixels, 6}); }));
}

TEST(Api, GivesEachKindOfFailureItsStatus) {
  const ScratchFolder folder;
  const Model model = counting_model(folder);
  EXPECT_TRUE(throws(KVANT_ERROR_IO, "absent", [&] { Model::load(folder.path("absent")); }));
  EXPECT_TRUE(throws(KVANT_ERROR_BAD_FILE, "empty", [&] { Model::load(folder.write("a", "")); }));
  EXPECT_TRUE(
      throws(KVANT_ERROR_LIMIT, "elements", [] { const Tensor bad(DType::int8, {1 << 30, 4}); }));
  EXPECT_TRUE(throws(KVANT_ERROR_INVALID_ARGUMENT, "unknown backend",
                     [&] { const Runner bad(model, {"abacus"}); }));
}

TEST(Api, KeepsAModelAndItsRunnersWithinAMemoryLimit) {
  const ScratchFolder folder;
  counting_model(folder);
  LoadOptions options;
  options.memory_limit = 100;
  EXPECT_TRUE(throws(KVANT_ERROR_LIMIT, "the limit is 100;",
                     [&] { Model::load(folder.path("model"), options); }));
  options.memory_limit = 100'000;
  const std::string file = folder.read("model");
  Runner runner(Model::load(file.data(), file.size(), options));
  runner.resize({{100, 2}});
  EXPECT_TRUE(
      throws(KVANT_ERROR_LIMIT, "raise the memory limit", [&] { runner.resize({{100'000, 2}}); }));
}

TEST(Api, IgnoresAndKeepsTheHostsRoundingMode) {
  const Tensor codes(DType::int8, {1}, nullptr, 0, Quantization::per_tensor(1));
  const float real = 1.25F;
  std::fesetround(FE_UPWARD);
  codes.write_floats(&real, 1);
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(mode, FE_UPWARD);
  EXPECT_EQ(*codes.data<std::int8_t>(), 1);
}

TEST(CApi, TakesSettingsThatEndBeforeTheSeed) {
  const ScratchFolder folder;
  const Model model = counting_model(folder);
  const kvant_settings settings{offsetof(kvant_settings, seed)};
  kvant_runner* runner = nullptr;
  ASSERT_EQ(kvant_runner_create(model.get(), &settings, &runner), KVANT_OK);
  kvant_runner_free(runner);
}

TEST(CApi, TakesLongerStructsUnlessTheyUseNewerFields) {
  const ScratchFolder folder;
  const Model model = counting_model(folder);
  struct {
    kvant_settings known;
    std::size_t newer;
  } settings{{sizeof settings}, 0};
  kvant_runner* runner = nullptr;
  ASSERT_EQ(kvant_runner_create(model.get(), &settings.known, &runner), KVANT_OK);
  kvant_runner_free(runner);
  settings.newer = 1;
  EXPECT_EQ(kvant_runner_create(model.get(), &settings.known, &runner), KVANT_ERROR_UNSUPPORTED);
}

}  // namespace
}  // namespace kvant
