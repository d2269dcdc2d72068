// Runners. Apps include <kvant/kvant.hpp>.
#ifndef KVANT_CPP_RUNNER_HPP
#define KVANT_CPP_RUNNER_HPP

#include <kvant/kvant.h>

#include <kvant/cpp/model.hpp>
#include <kvant/cpp/settings.hpp>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace kvant {

// Belongs to one thread at a time. It can be moved, not copied.
class Runner {
 public:
  explicit Runner(Model model, const Settings& settings = {}) : model_(std::move(model)) {
    const kvant_settings plain = detail::to_c(settings);
    handle_ = detail::make(kvant_runner_free, kvant_runner_create, model_.get(), &plain);
  }
  Runner(Runner&&) = default;
  Runner& operator=(Runner&&) = default;

  const Model& model() const { return model_; }
  std::string backend() const { return kvant_runner_backend(get()); }
  // A runner for that entry, which shares this one's threads and variables and keeps it alive.
  // Each call gives the same inputs and outputs. After it, no resize resets the state.
  Runner entry(const std::string& name) {
    Model described = model_.entry(name);
    kvant_runner* lent = nullptr;
    detail::check(kvant_runner_entry(get(), name.c_str(), &lent));
    return {std::shared_ptr<kvant_runner>(handle_, lent), std::move(described), Lent{}};
  }

  Tensor input(std::size_t index) { return lend(kvant_runner_input, index); }
  Tensor output(std::size_t index) { return lend(kvant_runner_output, index); }
  Tensor input(const std::string& name) { return input(model_.find_input(name)); }
  Tensor output(const std::string& name) { return output(model_.find_output(name)); }

  // One shape for each input.
  void resize(const std::vector<Shape>& shapes) {
    std::vector<kvant_shape> plain;
    plain.reserve(shapes.size());
    for (const Shape& shape : shapes) plain.push_back(detail::to_c(shape));
    detail::check(kvant_runner_resize(get(), plain.data(), plain.size()));
  }
  // The shapes must agree only at the next run, or when an output is asked for.
  void resize_input(std::size_t index, const Shape& shape) {
    detail::check(kvant_runner_resize_input(get(), index, detail::to_c(shape)));
  }
  void resize_input(const std::string& name, const Shape& shape) {
    resize_input(model_.find_input(name), shape);
  }
  void bind_input(std::size_t index, void* memory, std::size_t bytes,
                  kvant_memory_kind kind = KVANT_HOST_MEMORY) {
    detail::check(kvant_runner_bind_input(get(), index, kind, memory, bytes));
  }
  void bind_output(std::size_t index, void* memory, std::size_t bytes,
                   kvant_memory_kind kind = KVANT_HOST_MEMORY) {
    detail::check(kvant_runner_bind_output(get(), index, kind, memory, bytes));
  }

  // For a frame, or an input, in a GPU's memory.
  FrameMapping write_frame(std::size_t index, kvant_memory_kind kind, const Frame& frame,
                           const FrameOptions& options = {}) {
    FrameMapping mapping{};
    detail::check(kvant_runner_write_frame(get(), index, kind, &frame, &options, &mapping));
    return mapping;
  }

  void run() { detail::check(kvant_runner_run(get())); }
  // From any thread: the run in progress, if any, soon throws with KVANT_ERROR_CANCELLED.
  void cancel() const noexcept { kvant_runner_cancel(get()); }
  void reset() { detail::check(kvant_runner_reset(get())); }
  // Runs that many times, and times each layer.
  std::shared_ptr<const kvant_profile> profile(std::size_t runs) {
    return detail::make(kvant_profile_free, kvant_runner_profile, get(), runs);
  }

  kvant_runner* get() const { return handle_.get(); }

 private:
  struct Lent {};
  Runner(std::shared_ptr<kvant_runner> handle, Model model, Lent /*tag*/)
      : model_(std::move(model)), handle_(std::move(handle)) {}

  Tensor lend(decltype(&kvant_runner_input) function, std::size_t index) {
    kvant_tensor* tensor = nullptr;
    detail::check(function(get(), index, &tensor));
    return Tensor(std::shared_ptr<kvant_tensor>(handle_, tensor));
  }

  Model model_;
  std::shared_ptr<kvant_runner> handle_;
};

}  // namespace kvant

#endif
