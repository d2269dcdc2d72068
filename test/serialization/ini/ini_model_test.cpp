#include <cmath>
#include <filesystem>

#include "runtime/load.h"
#include "serialization/files.h"
#include "serialization/ini/nntrainer_tensor.h"
#include "serialization/kvant/kvant_file.h"
#include "test/support/random.h"
#include "test/support/running.h"
#include "test/support/scratch_folder.h"
#include "test/support/seeds.h"

namespace kvant::core::testing {
namespace {

using Floats = std::vector<float>;

class IniModel : public ::testing::Test {
 protected:
  std::shared_ptr<const Model> load(const std::string& layers) const {
    const std::string model = "[Model]\nsave_path = weights\n" + layers;
    const bool has_weights = std::filesystem::exists(folder_.path("weights"));
    keep_seed("ini", model + '\0' + (has_weights ? folder_.read("weights") : ""));
    return load_model(folder_.write("model.ini", model));
  }
  std::vector<QuantizedTensor> run(const std::string& layers,
                                   const std::vector<Tensor>& inputs) const {
    return Runner(load(layers), Settings{.use_blas = false}).run_on(inputs);
  }
  Floats reals(const std::string& layers, const Shape& shape, const Floats& input) const {
    return dequantize(run(layers, {Tensor::of_floats(shape, input)})[0]).to_floats();
  }
  ::testing::AssertionResult refuses(const std::string& layers, std::string_view words) const {
    return fails_with([&] { load(layers); }, words);
  }

  void save_named(const NamedTensors& tensors) const {
    save_tensors(folder_.path("weights"), tensors);
  }
  void save_bin(const std::vector<QuantizedTensor>& tensors, std::string_view trailer = {}) const {
    std::string file;
    for (const auto& tensor : tensors) file += as_text(ini::write_nntrainer_tensor(tensor).span());
    folder_.write("weights", file.append(trailer));
  }

  static std::string one_layer() {
    return "[in]\ntype = input\ninput_shape = 2\n[Fc]\ntype = fully_connected\nunit = 3\n";
  }
  const ScratchFolder& folder() const { return folder_; }

 private:
  ScratchFolder folder_;
};

TEST_F(IniModel, BothKindsOfWeightsGiveTheSameLayerForAnyBatch) {
  const Tensor weight = Tensor::of_floats({3, 2}, {1, 2, 3, 4, 5, 6});
  const Tensor bias = Tensor::of_floats({3}, {0.5F, -20, 0});
  const std::string layers = one_layer() + "Activation = Leaky_ReLU\nnegative_slope = 0.5\n";
  const Floats expected = {1.5F, -8.5F, 5, 2.5F, -8, 6};
  save_named({{"Fc.weight", weight}, {"fc.BIAS", bias}, {"fc.weight", bias}});
  EXPECT_EQ(reals(layers, {2, 1, 1, 2}, {1, 0, 0, 1}), expected);
  for (const std::string& trailer :
       {std::string(), std::string(8, 'e'), "adam" + std::string(8, 'e'),
        "adam" + std::string(9 * 8 + 8, 'm')}) {
    save_bin({weight.transposed({1, 0}), bias}, trailer);
    EXPECT_EQ(reals(layers, {2, 1, 1, 2}, {1, 0, 0, 1}), expected);
  }
  const std::string bare = folder().write("bare.ini", one_layer());
  EXPECT_TRUE(fails_with([&] { load_model(bare); }, "[Model] has no save_path"));
  EXPECT_EQ(load_model(bare, {.weights = folder().path("weights")})->graph().outputs[0].dims,
            (Ints{dynamic_size, 1, 1, 3}));
}

TEST_F(IniModel, TheLaterBranchHasItsWeightsFirst) {
  save_bin({Tensor::of_floats({1}, {2}), Tensor::of_floats({1}, {3})});
  const std::string unit = "type = fully_connected\nunit = 1\ndisable_bias = true\n";
  const auto outputs =
      run("[in]\ntype = input\ninput_shape = 1\n[a]\n" + unit + "[b]\ninput_layers = IN\n" + unit,
          {Tensor::of_floats({1, 1, 1, 1}, {1})});
  EXPECT_EQ(outputs.at(0).codes().to_floats(), Floats{3});
  EXPECT_EQ(outputs.at(1).codes().to_floats(), Floats{2});
}

TEST_F(IniModel, WindowsPadAsNntrainerDoes) {
  save_named({{"c.weight", Tensor::of_floats({1, 1, 2}, {1, 10})}});
  const std::string conv =
      "[c]\ntype = conv1d\ninput_shape = 3\nfilters = 1\nkernel_size = 2\ndisable_bias = true\n";
  EXPECT_EQ(reals(conv + "padding = same", {1, 1, 1, 3}, {1, 2, 3}), (Floats{21, 32, 3}));
  EXPECT_EQ(reals(conv + "padding = causal\ndilation = 2", {1, 1, 1, 3}, {1, 2, 3}),
            (Floats{10, 20, 31}));
  EXPECT_EQ(reals("[p]\ntype = pooling2d\ninput_shape = 2:1:2\npooling = average\n"
                  "pool_size = 1,2\npadding = 0,0,1,0",
                  {1, 2, 1, 2}, {2, 4, 10, 20}),
            (Floats{2, 3, 10, 15}));
}

TEST_F(IniModel, AxesMeanTheSameAfterALayerThatKeepsChannelsLast) {
  const Tensor x = Random(1).tensor(DType::float32, {2, 2, 3, 4});
  Random random(2);
  NamedTensors tensors;
  for (const char* name : {"weight", "bias", "running_mean"}) {
    tensors[text("bn.", name)] = random.tensor(DType::float32, {3});
    tensors[text("ln.", name)] = random.tensor(DType::float32, {2, 4});
  }
  tensors["bn.running_var"] = Tensor::of_floats({3}, {1, 2, 3});
  save_named(tensors);
  for (const char* layer :
       {"[s]\ntype = activation\nactivation = softmax", "[s]\ntype = permute\ndirection = 2,3,1",
        "[s]\ntype = concat\ninput_layers = x,x\naxis = 2", "[s]\ntype = dropout\nflatten = true",
        "[s]\ntype = reshape\ntarget_shape = -1:6", "[bn]\ntype = batch_normalization\naxis = 2",
        "[ln]\ntype = layer_normalization\naxis = 3,1"}) {
    const std::string start = "[x]\ninput_shape = 2:3:4\ntype = ";
    EXPECT_TRUE(identical(run(start + "pooling2d\npooling = max\npool_size = 1\n" + layer, {x})[0],
                          run(start + "input\n" + layer, {x})[0]))
        << layer;
  }
}

TEST_F(IniModel, LstmHasPyTorchsGates) {
  const Floats gates = {0.3F, -0.7F, 1.1F, 0.9F};
  const Tensor zeros(DType::float32, {4});
  save_named({{"l.weight_ih_l0", Tensor::of_floats({4, 1}, gates)},
              {"l.weight_hh_l0", zeros.reshaped({4, 1})},
              {"l.bias_ih_l0", zeros},
              {"l.bias_hh_l0", zeros}});
  const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
  const double memory = sigmoid(gates[0]) * std::tanh(gates[2]) * (1 + sigmoid(gates[1]));
  EXPECT_NEAR(reals("[l]\ntype = lstm\nunit = 1\ninput_shape = 2:1", {1, 1, 2, 1}, {1, 1}).at(0),
              sigmoid(gates[3]) * std::tanh(memory), 1e-6);
}

TEST_F(IniModel, DeclaredOutputsRunInIntegers) {
  save_named({{"fc.weight", Tensor::of_ints(DType::int8, {2, 2}, {1, 2, -3, -4})},
              {"fc.weight_scale", Tensor::of_floats({2}, {1, 0.5F})},
              {"fc.bias", Tensor::of_floats({2}, {1, 0})}});
  const std::string layers =
      "[in]\ntype = input\ninput_shape = 2\noutput_scale = 0.5\noutput_dtype = uint8\n"
      "[fc]\ntype = fully_connected\nunit = 2\nactivation = relu\noutput_scale = 0.25\n"
      "output_zero_point = 7\n[flat]\ntype = flatten\n";
  EXPECT_TRUE(identical(
      run(layers, {Tensor::of_floats({1, 1, 1, 2}, {1.1F, 2})})[0],
      {Tensor::of_ints(DType::uint8, {1, 1, 1, 2}, {31, 7}), QuantParams::per_tensor(0.25F, 7)}));
  const auto model = load(layers);
  for (const Node& node : model->graph().nodes) {
    EXPECT_EQ(model->graph()[node.outputs[0]].dtype, DType::uint8) << to_text(node);
  }
}

TEST_F(IniModel, MistakesInTheDescriptionNameTheirPlace) {
  save_bin({Tensor(DType::float32, {9})});
  EXPECT_TRUE(
      refuses(one_layer() + "activaton = relu",
              "model.ini: [Fc]: line 9: unknown key 'activaton'; the nearest is 'activation'"));
  EXPECT_TRUE(refuses("[a]\ntype = conv2", "unknown layer type 'conv2'; the nearest is 'conv2d'"));
  EXPECT_TRUE(refuses("[a]\ntyp = input", "the nearest is 'type'"));
  EXPECT_TRUE(refuses("batchsize = 2\n" + one_layer(), "[Model]: line 3: unknown key 'batchsize'"));
  EXPECT_TRUE(refuses(one_layer() + "activation = rellu", "the nearest is 'relu'"));
  EXPECT_TRUE(refuses(one_layer() + "input_layers = inn", "unknown layer 'inn'"));
  EXPECT_TRUE(refuses(one_layer() + "input_layers = fc", "[Fc]: it depends on its own output"));
  EXPECT_TRUE(refuses(one_layer() + "input_layers = in,in", "takes one input, not 2"));
  EXPECT_TRUE(refuses(one_layer() + "output_scale = 0", "expected an integer type and a positive"));
  EXPECT_TRUE(refuses(one_layer() + "output_scale = 1\noutput_zero_point = 200", "-128 to 127"));
  EXPECT_TRUE(refuses(one_layer() + "output_dtype = int8", "needs an output_scale"));
  EXPECT_TRUE(refuses(one_layer() + "weight_dtype = uint32", "UINT32 is not supported"));
  EXPECT_TRUE(refuses("model_tensor_type = FP16-FP16\n" + one_layer(), "FP16 is not supported"));
  EXPECT_TRUE(refuses("[a]\ntype = flatten", "the first layer needs an input_shape"));
  EXPECT_TRUE(refuses("[a]\ntype = input\ninput_shape = 2x3", "'2x3' is not a whole number"));
  EXPECT_TRUE(refuses("", "it describes no layers"));
}

TEST_F(IniModel, WeightsThatDoNotFitSayWhichLayerWantedWhat) {
  save_bin({Tensor(DType::float32, {8})});
  EXPECT_TRUE(refuses(one_layer(), "[Fc]: it needs its bias, float32[3], from "));
  EXPECT_TRUE(refuses(one_layer(), "the file is too short"));
  save_bin({Tensor(DType::float32, {10})});
  EXPECT_TRUE(refuses(one_layer(), "does not fit this model: its layers take 36 bytes"));
  EXPECT_TRUE(refuses(one_layer() + "weight_dtype = QINT8", "before September 2025"));
  save_named({{"fc1.weight", Tensor(DType::float32, {3, 2})}});
  EXPECT_TRUE(refuses(one_layer(), "no such tensor; the nearest is 'fc1.weight'"));
  save_named({{"Fc.weight", Tensor(DType::float32, {2, 3})}});
  EXPECT_TRUE(refuses(one_layer(), "[Fc]: it needs 'Fc.weight' [3, 2] from "));
  EXPECT_TRUE(refuses(one_layer(), "the file has the shape [2, 3]"));
  save_named({{"Fc.weight", Tensor(DType::int8, {3, 2})}});
  EXPECT_TRUE(refuses(one_layer(), "needs floats named 'Fc.weight_scale'"));
}

}  // namespace
}  // namespace kvant::core::testing
