#pragma once

#include "Applications/command/stopwatch.h"
#include "quantization/samples.h"

namespace kvant::core::command {

// Such as "#####.....", filled to `share`, from 0 to 1.
std::string bar_of(double share, int width);

// Shows a bar while standard error is a terminal, and clears it at the end.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  Progress progress();
  void set_label(std::string label) {
    label_ = std::move(label);
    stage_ = {};
  }

 private:
  std::string label_;
  Stopwatch stage_;
  std::int64_t shown_percent_ = -1;
};

}  // namespace kvant::core::command
