#pragma once

namespace kvant::core::cuda {

// The calls of CUDA's driver that its runtime does not offer. Each gives 0 on success.
struct Driver {
  int (*get_current_context)(void** context);
  int (*set_current_context)(void* context);
  int (*get_context_id)(void* context, unsigned long long* id);
  int (*exchange_capture_mode)(int* mode);

  static constexpr int relaxed_capture = 2;
};

// Only once the runtime has found a driver of CUDA 12 or later.
const Driver& driver();

}  // namespace kvant::core::cuda
