#pragma once

#include <kvant/generation.h>

#include "Applications/command/app_runner.h"

namespace kvant::core::command {

// A generator from the public API, whose errors name the model's file.
class AppGenerator {
 public:
  AppGenerator(const kvant_model* model, std::string path, const Settings& settings)
      : path_(std::move(path)) {
    const kvant_settings chosen = app_settings(settings);
    kvant_generator* made = nullptr;
    check(kvant_generator_create(model, &chosen, &made));
    handle_.reset(made, kvant_generator_free);
  }

  kvant_generator* get() const { return handle_.get(); }
  kvant_runner* runner() const { return kvant_generator_runner(get()); }
  void check(kvant_status status) const {
    within([&] { check_status(status); }, printable(path_));
  }

  // Hands each piece of text to `show`.
  template <class Show>
  const kvant_generation& finish(const Show& show) const {
    for (;;) {
      const char* text = nullptr;
      std::size_t bytes = 0;
      check(kvant_generator_next(get(), &text, &bytes));
      if (text == nullptr) return *kvant_generator_result(get());
      show(std::string_view(text, bytes));
    }
  }

 private:
  std::string path_;
  std::shared_ptr<kvant_generator> handle_;
};

}  // namespace kvant::core::command
