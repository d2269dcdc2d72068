#include <kvant/kvant.hpp>

#include "layers/nn/matmul.h"
#include "serialization/kvant/model_file.h"
#include "test/support/running.h"
#include "test/support/scratch_folder.h"

namespace kvant {
namespace {

using Reals = std::vector<float>;

Model summing_model(const core::testing::ScratchFolder& folder) {
  core::Graph graph;
  const auto x = graph.add_input("x", core::DType::float32, {1, 2});
  const auto w = graph.add_constant(core::Tensor::of_floats({2, 1}, {1, 1}));
  graph.add_output("y", graph.add_layer(core::MatMul{}, {x, w}, core::DType::float32));
  core::save_model(folder.path("model"), graph);
  return Model::load(folder.path("model"));
}

TEST(ApiFunctions, QuantizePerTensorHasThreeForms) {
  const Tensor a({3}, {-1.0F, 0.25F, 2.5F});
  const Tensor b({2}, {10.0F, 21.0F});
  const Reals rounded = {-1, 0, 2.5F};
  EXPECT_EQ(quantize_per_tensor(a, 0.5F, 10, DType::uint8).data<std::uint8_t>()[2], 15);
  EXPECT_EQ(quantize_per_tensor(a, Tensor({1}, {0.5F}), Tensor({1}, std::vector{10}), DType::uint8)
                .to_floats(),
            rounded);
  const Tensor zeros({2}, std::vector{10, 0});
  const auto both = quantize_per_tensor({a, b}, Tensor({2}, {0.5F, 4.0F}), zeros, DType::int8);
  EXPECT_EQ(dequantize(both.at(0)).to_floats(), rounded);
  EXPECT_EQ(dequantize(both.at(1), {"reference"}).to_floats(), (Reals{8, 20}));
  EXPECT_THROW(quantize_per_tensor({a, b, a}, b, zeros, DType::int8), Error);
  EXPECT_THROW(quantize_per_tensor(a, b, zeros, DType::int8), Error);
  EXPECT_THROW(quantize_per_tensor(a, 0, 0, DType::int8), Error);
}

TEST(ApiFunctions, WorkOnCodesOfEveryScheme) {
  const Tensor x({2, 2}, {-3.0F, 1.0F, 5.0F, 7.0F});
  const Tensor scales({2}, {1.0F, 4.0F});
  const Tensor zeros({2}, std::vector{0, 0});
  const auto by_column = quantize_per_channel(x, scales, zeros, -1, DType::int8);
  EXPECT_EQ(by_column.to_floats(), (Reals{-3, 0, 5, 8}));
  EXPECT_EQ(quantize_per_block(x, scales, zeros, 1, 2, DType::int4).to_floats(),
            (Reals{-3, 1, 4, 8}));
  const Quantization halves = choose_quantization(-1, 63.5F, DType::int8, true);
  const QuantizedTensor codes = requantize(by_column, halves, DType::int8);
  EXPECT_EQ(codes.scale(), 0.5F);
  EXPECT_EQ(leaky_relu(codes, 0.5F, halves, DType::int8).to_floats(), (Reals{-1.5F, 0, 5, 8}));
  EXPECT_EQ(matmul(codes, by_column).to_floats(), (Reals{9, 0, 25, 64}));
  EXPECT_EQ(matmul(codes, by_column, halves, DType::int8).to_floats(), (Reals{9, 0, 25, 63.5F}));
}

TEST(ApiFunctions, FakeQuantizeHasASymmetricForm) {
  const Tensor x({3}, {-9.0F, 1.2F, 9.0F});
  EXPECT_EQ(fake_quantize(x, FakeRanges::symmetric({3}, 3)).to_floats(), (Reals{-3, 1, 3}));
  const auto [dx, dmin, dmax] = fake_quantize_gradients(x, x, {{-1.0F}, {6.0F}});
  EXPECT_EQ(dx.to_floats(), (Reals{0, 1.2F, 0}));
  EXPECT_EQ(dmin.to_floats(), Reals{-9});
  EXPECT_EQ(dmax.to_floats(), Reals{9});

  const float max = 3;
  const kvant_fake_ranges ranges{sizeof ranges, 1, nullptr, &max, 0, 3, KVANT_SYMMETRIC_RANGE};
  kvant_tensor* y = nullptr;
  EXPECT_EQ(kvant_fake_quantize(nullptr, &ranges, nullptr, &y), KVANT_ERROR_INVALID_ARGUMENT);
  ASSERT_EQ(kvant_fake_quantize(x.get(), &ranges, nullptr, &y), KVANT_OK);
  EXPECT_EQ(Tensor({y, kvant_tensor_free}).to_floats(), (Reals{-3, 1, 3}));
}

TEST(ApiFunctions, SaveAndLoadNntrainerTensors) {
  const core::testing::ScratchFolder folder;
  save_nntrainer_tensor(folder.path("w"),
                        quantize_per_tensor({{2}, {1.0F, -2.0F}}, 0.5F, 0, DType::int8));
  EXPECT_EQ(load_nntrainer_tensor(folder.path("w"), DType::int8, {2}).to_floats(), (Reals{1, -2}));
  EXPECT_THROW(load_nntrainer_tensor(folder.path("w"), DType::int8, {3}), Error);
}

TEST(ApiQuantize, TakesArraysOrAReader) {
  const core::testing::ScratchFolder folder;
  const Model model = summing_model(folder);
  QuantizeOptions options;
  options.quantize_inputs = true;
  const Model stacked = quantize(model, {Tensor({2, 2}, {0.0F, 1.0F, 2.0F, 510.0F})}, options);
  EXPECT_EQ(stacked.input(0).scale(), 2);
  stacked.save(folder.path("stacked"));
  const auto read = [](std::size_t index) {
    return std::vector{Tensor({1, 2}, index == 0 ? Reals{0, 1} : Reals{2, 510})};
  };
  quantize(model, 2, read, options).save(folder.path("read"));
  EXPECT_EQ(folder.read("stacked"), folder.read("read"));

  const auto broken = [](std::size_t) -> std::vector<Tensor> { throw std::out_of_range("mine"); };
  EXPECT_THROW(quantize(model, 1, broken), std::out_of_range);
  EXPECT_THROW(quantize(model, 0, read), Error);
  EXPECT_THROW(quantize(model, {}), Error);
  options = {};
  options.scheme = KVANT_SCHEME_INT4;
  EXPECT_EQ(quantize(model, {}, options).input(0).dtype(), DType::float32);
}

// The answer is in the second input alone, which the first dwarfs.
Model lopsided_model(const core::testing::ScratchFolder& folder, const LoadOptions& options = {}) {
  core::Graph graph;
  const auto x = graph.add_input("x", core::DType::float32, {1, 2});
  const auto w = graph.add_constant(core::Tensor::of_floats({2, 1}, {0, 1}));
  graph.add_output("y", graph.add_layer(core::MatMul{}, {x, w}, core::DType::float32));
  core::save_model(folder.path("model"), graph);
  return Model::load(folder.path("model"), options);
}

Tensor lopsided_samples() { return Tensor({2, 2}, {1000.0F, 1.0F, -1000.0F, 2.0F}); }

float answer_of(const Model& model) {
  Runner runner(model);
  runner.input(0).write_floats(Reals{1000, 1}.data(), 2);
  runner.run();
  return runner.output(0).to_floats()[0];
}

TEST(ApiQuantize, ChoosesASchemeAndRefusesARuinousOne) {
  const core::testing::ScratchFolder folder;
  const Model model = lopsided_model(folder);
  QuantizeReport report{};
  QuantizeOptions options;
  options.report = &report;
  EXPECT_NEAR(answer_of(quantize(model, {lopsided_samples()}, options)), 1, 0.04);
  EXPECT_EQ(report.scheme, KVANT_SCHEME_DYNAMIC);
  EXPECT_EQ(report.measured_samples, 2U);
  EXPECT_GT(report.snr_db, 30);
  options.scheme = KVANT_SCHEME_INT8;
  EXPECT_THROW(quantize(model, {lopsided_samples()}, options), Error);
  options.min_snr_db = 0;
  EXPECT_EQ(answer_of(quantize(model, {lopsided_samples()}, options)), 0);
  EXPECT_EQ(report.scheme, KVANT_SCHEME_INT8);
}

TEST(ApiQuantize, ChoosesForAProgramBuiltWithTheFirstOptions) {
  const core::testing::ScratchFolder folder;
  const Model model = lopsided_model(folder);
  const Tensor samples = lopsided_samples();
  const kvant_tensor* arrays[] = {samples.get()};
  const kvant_quantize_options options{.struct_size = offsetof(kvant_quantize_options, min_snr_db),
                                       .arrays = arrays,
                                       .array_count = 1,
                                       .min_snr_db = 999};
  kvant_model* quantized = nullptr;
  ASSERT_EQ(kvant_model_quantize(model.get(), &options, nullptr, &quantized), KVANT_OK);
  EXPECT_NEAR(answer_of(Model({quantized, kvant_model_free})), 1, 0.04);
}

TEST(ApiQuantize, DoesNotCountTheAppsTensorsAgainstTheMemoryLimit) {
  const core::testing::ScratchFolder folder;
  LoadOptions limited;
  limited.memory_limit = 1 << 20;
  const auto read = [](std::size_t) {
    const Tensor picture(DType::uint8, {4 << 20});
    return std::vector{Tensor({1, 2}, Reals{0, 1})};
  };
  EXPECT_NEAR(answer_of(quantize(lopsided_model(folder, limited), 1, read)), 1, 0.01);
}

}  // namespace
}  // namespace kvant
