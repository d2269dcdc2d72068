#pragma once

#include <sys/stat.h>

#include <functional>
#include <utility>

namespace kvant::core {

// While it lives, it sees each file that `read_file` opens on this thread, and may refuse it by
// throwing. So a caller learns of the files that a model refers to, whatever its format.
class ReadWatch {
 public:
  explicit ReadWatch(std::function<void(const struct stat&)> see)
      : see_(std::move(see)), outer_(std::exchange(innermost(), this)) {}
  ~ReadWatch() { innermost() = outer_; }
  ReadWatch(const ReadWatch&) = delete;
  ReadWatch& operator=(const ReadWatch&) = delete;

  static void tell(const struct stat& file) {
    for (const ReadWatch* watch = innermost(); watch != nullptr; watch = watch->outer_) {
      watch->see_(file);
    }
  }

 private:
  static const ReadWatch*& innermost();

  std::function<void(const struct stat&)> see_;
  const ReadWatch* outer_;
};

}  // namespace kvant::core
