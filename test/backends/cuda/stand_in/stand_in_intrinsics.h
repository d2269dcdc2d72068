#pragma once

#include <typeinfo>

#include "test/backends/cuda/stand_in/block.h"

// What backends/cuda/kernels/intrinsics.h gives kernels on a GPU.
#define KVANT_DEVICE inline
#define KVANT_DEVICE_CALL

namespace kvant::core::cuda {

inline std::uint32_t thread_index() { return stand_in::running.thread; }
inline std::uint32_t block_index() { return stand_in::running.block; }
inline std::uint8_t* shared_memory() { return stand_in::running.shared_memory; }
inline void synchronize_block() { stand_in::meet_in_block(); }
inline void synchronize_warp() { stand_in::meet_in_warp(nullptr, nullptr); }

template <class T>
T load_aligned(const void* address) {
  stand_in::insist(reinterpret_cast<std::uintptr_t>(address) % sizeof(T) == 0,
                   "a load is misaligned");
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class T>
void store_aligned(void* address, const T& value) {
  stand_in::insist(reinterpret_cast<std::uintptr_t>(address) % sizeof(T) == 0,
                   "a store is misaligned");
  std::memcpy(address, &value, sizeof value);
}

inline std::int32_t add_products(std::uint32_t a, std::uint32_t b, std::int32_t sum) {
  for (int shift = 0; shift < 32; shift += 8) {
    sum += static_cast<std::int8_t>(a >> shift) * static_cast<std::int8_t>(b >> shift);
  }
  return sum;
}

template <int Half>
std::int32_t add_pair_products(std::uint32_t pair, std::uint32_t bytes, std::int32_t sum) {
  for (int i = 0; i < 2; ++i) {
    sum += static_cast<std::int16_t>(pair >> 16 * i) *
           static_cast<std::int8_t>(bytes >> (16 * Half + 8 * i));
  }
  return sum;
}

inline std::uint32_t pick_bytes(std::uint32_t low, std::uint32_t high, std::uint32_t order) {
  const std::uint64_t both = std::uint64_t{high} << 32 | low;
  std::uint32_t word = 0;
  for (int i = 0; i < 4; ++i) word |= (both >> (order >> 4 * i & 7) * 8 & 255) << 8 * i;
  return word;
}

inline void start_copy_16(void* to, const void* from) { stand_in::start_copy(to, from, 16); }
inline void start_copy_4(void* to, const void* from) { stand_in::start_copy(to, from, 4); }
using stand_in::end_copy_group;
template <int Unfinished>
void wait_for_copies() {
  stand_in::finish_copies(Unfinished);
}

std::uint32_t shuffle(std::uint32_t value, std::uint32_t lane);
void load_matrices(std::uint32_t (&words)[4], const void* row);
void multiply_matrices(SumFragment& sums, const LeftFragment& left, std::uint32_t right_low,
                       std::uint32_t right_high);

inline void publish_shared_memory() {}
void add_warpgroup_product(WarpgroupSums& sums, const void* left, const void* right,
                           bool is_left_unsigned);
template <bool IsLeftUnsigned>
void start_product(WarpgroupSums& sums, const void* left, const void* right) {
  stand_in::start_late(
      [&sums, left, right] { add_warpgroup_product(sums, left, right, IsLeftUnsigned); });
}
template <int Unfinished>
void wait_for_products(WarpgroupSums& /*sums*/) {
  stand_in::finish_late(Unfinished);
}

template <class Parameters>
void run_thread(const Parameters& parameters, const Addresses& addresses);

template <class Parameters>
inline const bool is_registered = stand_in::register_kernel(typeid(Parameters).name());

template <class Parameters>
const void* entry_handle() {
  stand_in::insist(is_registered<Parameters>, "a kernel is not registered");
  static const stand_in::KernelCode code{
      typeid(Parameters).name(), sizeof(Parameters), Parameters::cooperates,
      [](const void* parameters, const Addresses& addresses) {
        run_thread(*static_cast<const Parameters*>(parameters), addresses);
      }};
  return &code;
}

}  // namespace kvant::core::cuda
