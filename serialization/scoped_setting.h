#pragma once

#include <utility>

namespace kvant::core {

// Sets a variable, and gives it its old value back however the scope ends.
template <class T>
class ScopedSetting {
 public:
  ScopedSetting(T& variable, T value)
      : variable_(variable), old_(std::exchange(variable, std::move(value))) {}
  ~ScopedSetting() { variable_ = std::move(old_); }
  ScopedSetting(const ScopedSetting&) = delete;
  ScopedSetting& operator=(const ScopedSetting&) = delete;

 private:
  T& variable_;
  T old_;
};

}  // namespace kvant::core
