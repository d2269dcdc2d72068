#pragma once

namespace kvant::core {

// Vector kernels read whole blocks, and ignore what lies past their last element. Another thread
// may be writing there, which ThreadSanitizer takes for a race, so a build for it avoids that.
#ifdef __SANITIZE_THREAD__
inline constexpr bool under_thread_sanitizer = true;
#else
inline constexpr bool under_thread_sanitizer = false;
#endif

}  // namespace kvant::core
