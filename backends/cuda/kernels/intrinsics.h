#pragma once

#include "backends/cuda/kernels/launch.h"

// All that kernels use of the GPU. The tests' stand-in defines the same names for the CPU.
namespace kvant::core::cuda {

// The registers of one lane in `mma.m16n8k32`.
using LeftFragment = std::uint32_t[4];
using SumFragment = std::int32_t[4];

}  // namespace kvant::core::cuda

#ifndef __CUDACC__
#include <stand_in_intrinsics.h>
#else

#define KVANT_DEVICE __device__ __forceinline__
// Older GPUs get empty tensor-core kernels, which the host never launches.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#define KVANT_WITHOUT_TENSOR_CORES
#endif

namespace kvant::core::cuda {

KVANT_DEVICE std::uint32_t thread_index() { return threadIdx.x; }
KVANT_DEVICE std::uint32_t block_index() { return blockIdx.x; }
KVANT_DEVICE void synchronize_block() { __syncthreads(); }
KVANT_DEVICE void synchronize_warp() { __syncwarp(); }

KVANT_DEVICE std::uint8_t* shared_memory() {
  extern __shared__ __align__(128) std::uint8_t block_memory[];
  return block_memory;
}

// The address must be a multiple of the type's size.
template <class T>
KVANT_DEVICE T load_aligned(const void* address) {
  return *static_cast<const T*>(address);
}
template <class T>
KVANT_DEVICE void store_aligned(void* address, const T& value) {
  *static_cast<T*>(address) = value;
}

// The value that another lane passes. The whole warp must call it.
KVANT_DEVICE std::uint32_t shuffle(std::uint32_t value, std::uint32_t lane) {
  return __shfl_sync(0xffffffffU, value, static_cast<int>(lane));
}

// Adds four products of signed bytes.
KVANT_DEVICE std::int32_t add_products(std::uint32_t a, std::uint32_t b, std::int32_t sum) {
  return __dp4a(static_cast<int>(a), static_cast<int>(b), sum);
}

#ifndef KVANT_WITHOUT_TENSOR_CORES
KVANT_DEVICE std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

// Copies from global to shared memory run on until `wait_for_copies`.
KVANT_DEVICE void start_copy_16(void* to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)),
               "l"(__cvta_generic_to_global(from))
               : "memory");
}
KVANT_DEVICE void start_copy_4(void* to, const void* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(to)),
               "l"(__cvta_generic_to_global(from))
               : "memory");
}
KVANT_DEVICE void end_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }
// Waits for all of this thread's groups but the newest `Unfinished`.
template <int Unfinished>
KVANT_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Unfinished) : "memory");
}

// Loads four matrices of 8 rows by 16 bytes. Lane 8i + r passes row r of matrix i, and lane
// 4r + w receives word w of row r of each.
KVANT_DEVICE void load_matrices(std::uint32_t (&words)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

// sums[16, 8] += left[16, 32] * right[32, 8], on signed bytes. Sums wrap around.
KVANT_DEVICE void multiply_matrices(SumFragment& sums, const LeftFragment& left,
                                    std::uint32_t right_low, std::uint32_t right_high) {
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right_low), "r"(right_high));
}
#endif

template <class Parameters>
KVANT_DEVICE void run_thread(const Parameters& parameters, const Addresses& addresses);

// Without a number of blocks, ptxas spills a few registers to fit one more.
template <class Parameters>
__global__ void __launch_bounds__(Parameters::threads, 2)
    kernel_entry(const __grid_constant__ Parameters parameters,
                 const __grid_constant__ Addresses addresses) {
  run_thread(parameters, addresses);
}

template <class Parameters>
const void* entry_handle() {
  return reinterpret_cast<const void*>(&kernel_entry<Parameters>);
}

}  // namespace kvant::core::cuda

#endif
