// Quantizes tensors, saves them, loads them into a network that an INI text describes, and runs it.
//
//   saved_weights BACKEND [WEIGHTS_FILE]
#include <cstdio>
#include <kvant/kvant.hpp>
#include <string_view>

namespace {

// Sorts two numbers. Every layer has an output scale, so the network runs in integers.
constexpr std::string_view network = R"(
[pair]
type = input
input_shape = 1:1:2
output_dtype = int8
output_scale = 0.03125

[hidden]
type = fully_connected
unit = 4
disable_bias = true
activation = leaky_relu
negative_slope = 0.25
output_dtype = int8
output_scale = 0.0625

[sorted]
type = fully_connected
unit = 2
disable_bias = true
output_dtype = int8
output_scale = 0.03125
)";

// With f for leaky_relu, f(x) - f(-x) = 1.25 x and f(x) + f(-x) = 0.75 |x|. The hidden layer takes
// f of a + b, a - b and their negatives; the last gives (a + b -+ |a - b|) / 2.
void save_weights(const std::string& path, const kvant::Settings& settings) {
  const float s = 0.5F / 1.25F;
  const float d = 0.5F / 0.75F;
  const kvant::Tensor hidden({4, 2}, {1, 1, -1, -1, 1, -1, -1, 1});
  const kvant::Tensor sorted({2, 4}, {s, -s, -d, -d, s, -s, d, d});
  const auto int8 = kvant::DType::int8;
  kvant::save(path,
              {{"hidden.weight", kvant::quantize_per_tensor(hidden, 1.0F / 127, 0, int8, settings)},
               {"sorted.weight", kvant::quantize_per_tensor(sorted, d / 127, 0, int8, settings)}});
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) {
    std::fputs("Usage: saved_weights auto|cpu|cuda|reference [WEIGHTS_FILE]\n", stderr);
    return 2;
  }
  const kvant::Settings settings(argv[1]);
  kvant::LoadOptions options;
  options.weights = argc == 3 ? argv[2] : "weights.kvant";
  save_weights(options.weights, settings);

  kvant::Runner runner(kvant::Model::load(network.data(), network.size(), options), settings);
  const float pair[] = {1.5F, -0.5F};
  runner.input(0).write_floats(pair, 2);
  runner.run();
  const std::vector<float> sorted = runner.output(0).to_floats();
  std::printf("On %s, %g and %g sort to %g and %g.\n", runner.backend().c_str(), pair[0], pair[1],
              sorted[0], sorted[1]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "saved_weights: %s\n", error.what());
  return 1;
}
