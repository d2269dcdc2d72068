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
  void bind_input(std::size_t index, void* memory, std::size_t bytes,
                  kvant_memory_kind kind = KVANT_HOST_MEMORY) {
    detail::check(kvant_runner_bind_input(get(), index, kind, memory, bytes));
  }
  void bind_output(std::size_t index, void* memory, std::size_t bytes,
                   kvant_memory_kind kind = KVANT_HOST_MEMORY) {
    detail::check(kvant_runner_bind_output(get(), index, kind, memory, bytes));
  }

  void run() { detail::check(kvant_runner_run(get())); }
  // From any thread: the run in progress, if any, soon throws with KVANT_ERROR_CANCELLED.
  void cancel() const noexcept { kvant_runner_cancel(get()); }
  void reset() { detail::check(kvant_runner_reset(get())); }

  kvant_runner* get() const { return handle_.get(); }

 private:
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
