#include "base/float_mode.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace kvant::core {

#ifdef __x86_64__

// <cfenv> would also save the x87 unit, which is unused here and costs as much as a small layer.
StandardFloatMode::StandardFloatMode() : host_mode_(_mm_getcsr()) {
  constexpr unsigned standard = 0x1f80;
  constexpr unsigned status_flags = 0x3f;
  if ((host_mode_ & ~status_flags) != standard) _mm_setcsr(standard);
}

StandardFloatMode::~StandardFloatMode() {
  if (_mm_getcsr() != host_mode_) _mm_setcsr(host_mode_);
}

#else

StandardFloatMode::StandardFloatMode() {
  std::fegetenv(&host_mode_);
  std::fesetenv(FE_DFL_ENV);
}

StandardFloatMode::~StandardFloatMode() { std::fesetenv(&host_mode_); }

#endif

}  // namespace kvant::core
