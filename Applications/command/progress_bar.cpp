#include "Applications/command/progress_bar.h"

#include <unistd.h>

#include <cstdio>

namespace kvant::core::command {

std::string bar_of(double share, int width) {
  const int filled =
      share > 0 ? static_cast<int>(round_half_even(static_cast<float>(min(share, 1.0) * width)))
                : 0;
  return std::string(filled, '#') + std::string(width - filled, '.');
}

ProgressBar::ProgressBar(std::string label) : label_(std::move(label)) {}

ProgressBar::~ProgressBar() {
  if (shown_percent_ >= 0) std::fputs("\r\x1b[K", stderr);
}

Progress ProgressBar::progress() {
  if (isatty(STDERR_FILENO) == 0) return {};
  return [this](std::int64_t done, std::int64_t total) {
    const std::int64_t percent = done * 100 / total;
    if (percent == shown_percent_) return;
    shown_percent_ = percent;
    const std::string bar = bar_of(static_cast<double>(percent) / 100, 30);
    const auto spent = static_cast<std::int64_t>(stage_.milliseconds());
    const std::int64_t left = spent > 2000 && done > 0 ? spent * (total - done) / done / 1000 : 0;
    const std::string rest = left > 90  ? text(", ", (left + 30) / 60, " min left")
                             : left > 0 ? text(", ", left, " s left")
                                        : "";
    std::fputs(text("\r", label_, " ", bar, " ", percent, "%", rest, "\x1b[K").c_str(), stderr);
  };
}

}  // namespace kvant::core::command
