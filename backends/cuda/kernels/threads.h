#pragma once

#include <type_traits>

#include "backends/cuda/kernels/intrinsics.h"

// Stands after a kernel's `run`, in this namespace.
#define KVANT_KERNEL(...)                    \
  template <>                                \
  const void* kernel_handle<__VA_ARGS__>() { \
    return entry_handle<__VA_ARGS__>();      \
  }

namespace kvant::core::cuda {

template <class Parameters>
KVANT_DEVICE void run_thread(const Parameters& parameters, const Addresses& addresses) {
  if constexpr (std::is_base_of_v<IndependentThreads, Parameters>) {
    const std::uint32_t index = block_index() * Parameters::threads + thread_index();
    if (index < parameters.count) run(parameters, addresses, index);
  } else {
    run(parameters, addresses);
  }
}

// One thread's view of its team. Every lane of a warp must join each shuffle, so a team past the
// last task repeats that task, and must store nothing.
template <int Lanes>
class Team {
 public:
  KVANT_DEVICE explicit Team(const Teams<Lanes>& teams)
      : lane_(thread_index() % Lanes),
        number_(block_index() * (Teams<Lanes>::threads / Lanes) + thread_index() / Lanes),
        task_(min(number_, teams.count - 1)) {}

  KVANT_DEVICE std::uint32_t lane() const { return lane_; }
  KVANT_DEVICE std::uint32_t task() const { return task_; }
  KVANT_DEVICE bool stores() const { return number_ == task_; }
  KVANT_DEVICE bool leads() const { return stores() && lane_ == 0; }

  template <class T>
  KVANT_DEVICE T value_of(std::uint32_t lane, T value) const {
    return bit_cast<T>(
        shuffle(bit_cast<std::uint32_t>(value), thread_index() % warp_size - lane_ + lane));
  }

  // For an operation whose order does not matter. Every lane gets the result.
  template <class T, class Combine>
  KVANT_DEVICE T fold(T value, const Combine& combine) const {
    KVANT_UNROLLED
    for (std::uint32_t distance = Lanes / 2; distance > 0; distance /= 2) {
      value = combine(value, value_of(lane_ ^ distance, value));
    }
    return value;
  }
  KVANT_DEVICE std::int32_t total(std::int32_t value) const {
    return fold(value, [](std::int32_t a, std::int32_t b) { return a + b; });
  }

 private:
  std::uint32_t lane_;
  std::uint32_t number_;
  std::uint32_t task_;
};

}  // namespace kvant::core::cuda
