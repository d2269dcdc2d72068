#pragma once

#include <kvant/kvant.h>

#include "Applications/command/common_options.h"
#include "Applications/command/input/pictures.h"

namespace kvant::core::command {

void check_status(kvant_status status);
std::shared_ptr<kvant_model> load_as_app(const ModelArgument& model);
kvant_settings app_settings(const Settings& settings);  // points into them
std::shared_ptr<const kvant_profile> profile_of(kvant_runner* runner, std::size_t runs);

// A model and a runner from the public API, so that an app can do all that `run` and `bench` do.
// It speaks in the command's own tensors and errors.
class AppRunner {
 public:
  AppRunner(std::shared_ptr<kvant_model> model, const std::string& entry_name,
            const Settings& settings);
  AppRunner(const ModelArgument& model, const Settings& settings)
      : AppRunner(load_as_app(model), model.entry_name, settings) {}

  // Only the inputs and the metadata.
  const Graph& interface() const { return interface_; }
  std::size_t output_count() const { return kvant_model_output_count(entry_); }
  const char* output_name(std::size_t index) const {
    return kvant_tensor_name(kvant_model_output(entry_, index));
  }
  std::string backend() const { return kvant_runner_backend(runner_.get()); }

  // It resizes the runner, with the other inputs at their usual sizes.
  ShapeProbe shape_probe();
  void resize_for(const std::vector<Tensor>& inputs);
  // Resizes, and copies them in.
  void feed(const std::vector<Tensor>& inputs);
  void run();
  void reset();
  std::vector<QuantizedTensor> outputs();  // copies
  std::shared_ptr<const kvant_profile> profile(std::size_t runs) {
    return profile_of(runner_.get(), runs);
  }

 private:
  void resize(const std::vector<Shape>& shapes);

  std::shared_ptr<kvant_model> model_;
  const kvant_model* entry_ = nullptr;
  std::shared_ptr<kvant_runner> runner_;
  Graph interface_;
};

}  // namespace kvant::core::command
