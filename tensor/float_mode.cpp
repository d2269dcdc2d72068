#include "tensor/float_mode.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include <algorithm>

#include "tensor/scalar.h"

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

void make_nans_canonical(float* values, std::int64_t count) {
  int found = 0;
  for (std::int64_t i = 0; i < count; ++i) found |= is_nan(values[i]) ? -1 : 0;
  if (found != 0)
    std::replace_if(values, values + count, [](float x) { return is_nan(x); }, not_a_number());
}

}  // namespace kvant::core
