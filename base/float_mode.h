#pragma once

#include <cfenv>

namespace kvant::core {

// Holds this thread to IEEE arithmetic (round to nearest, subnormals kept, no traps), and gives the
// host its own mode back afterwards. Every entry point and worker thread has one.
class StandardFloatMode {
 public:
  StandardFloatMode();
  ~StandardFloatMode();
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;

 private:
#ifdef __x86_64__
  unsigned host_mode_;
#else
  std::fenv_t host_mode_{};
#endif
};

}  // namespace kvant::core
