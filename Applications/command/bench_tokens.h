#pragma once

#include "Applications/command/app_runner.h"
#include "Applications/command/stopwatch.h"

namespace kvant::core::command {

// What `kvant bench` does for a language model.
struct TokenBench {
  int prompt_tokens = 0;
  int new_tokens = 0;
  int runs = 0;
  bool profiles = false;
  bool json = false;

  // `loading` has run since the model's file was opened.
  void run(const kvant_model* model, const std::string& path, const Settings& settings,
           const Stopwatch& loading) const;
};

}  // namespace kvant::core::command
