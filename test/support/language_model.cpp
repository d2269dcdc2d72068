#include "test/support/language_model.h"

#include "runtime/load.h"
#include "tensor/scalar.h"

namespace kvant::core::testing {

std::shared_ptr<const Model> model_of(const GgufWriter& file) {
  const std::string bytes = file.bytes();
  return load_model(Bytes::copy_of(bytes.data(), bytes.size()));
}

Stepper::Stepper(const std::shared_ptr<const Model>& model, const Settings& settings,
                 std::int64_t pages)
    : runner_(model, settings, model->find_entry("step")) {
  for (const Port& port : std::span(runner_.graph().inputs).subspan(2)) {
    const Tensor& cache = caches_.emplace_back(
        DType::float16, Shape{pages, port.dims[1], port.dims[2], port.dims[3]});
    std::memset(cache.data(), 0xff, cache.bytes().size());
  }
}

std::vector<float> Stepper::feed(const Ints& tokens, std::int64_t position) {
  std::vector<Shape> shapes = {{1, std::ssize(tokens)}, {1}};
  for (const Tensor& cache : caches_) shapes.push_back(cache.shape());
  runner_.resize(shapes);
  for (std::size_t i = 0; i < caches_.size(); ++i) {
    runner_.bind_input(i + 2, caches_[i].data(), caches_[i].bytes().size() + read_slack);
    runner_.bind_output(i + 1, caches_[i].data(), caches_[i].bytes().size() + read_slack);
  }
  std::ranges::copy(tokens, static_cast<std::int64_t*>(runner_.input_data(0)));
  *static_cast<std::int64_t*>(runner_.input_data(1)) = position;
  runner_.run();
  const auto* logits = static_cast<const float*>(runner_.output_data(0));
  return {logits, logits + runner_.output_type(0).count()};
}

void expect_steps_match_whole(const std::shared_ptr<const Model>& model, const Settings& settings,
                              Random& random) {
  const std::int64_t vocabulary = model->graph().outputs[0].dims[2];
  Ints prompt(random.integer(20, 80));
  for (std::int64_t& token : prompt) token = random.integer(0, vocabulary - 1);
  const std::int64_t length = std::ssize(prompt);
  const QuantizedTensor whole =
      Runner(model, {.backend = "reference"})
          .run_on({Tensor::of_ints(DType::int64, {1, length}, prompt)})[0];
  Stepper stepper(model, settings, divide_up(length, 32) + random.pick({0, 1, 9}));
  for (std::int64_t done = 0; done < length;) {
    const std::int64_t end = min(length, done + random.integer(1, random.pick({1, 5, 50})));
    const std::vector<float> logits =
        stepper.feed({prompt.begin() + done, prompt.begin() + end}, done);
    const float* expected = whole.codes().data<float>() + (end - 1) * vocabulary;
    ASSERT_EQ(logits, std::vector(expected, expected + vocabulary))
        << "tokens " << done << " to " << end;
    done = end;
  }
}

}  // namespace kvant::core::testing
