#pragma once

#include "backends/cuda/kernels/launch.h"

// All that kernels use of the GPU. The tests' stand-in defines the same names for the CPU.
namespace kvant::core::cuda {

// The registers of one lane in `mma.m16n8k32`.
using LeftFragment = std::uint32_t[4];
using SumFragment = std::int32_t[4];
// And in `wgmma.m64n256k32`, where each warp has 16 rows.
using WarpgroupSums = SumFragment[32];

}  // namespace kvant::core::cuda

#ifndef __CUDACC__
#include <stand_in_intrinsics.h>
#else

#define KVANT_DEVICE __device__ __forceinline__
#define KVANT_DEVICE_CALL __device__ __noinline__
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#define KVANT_WITHOUT_TENSOR_CORES
#endif
#ifndef __CUDA_ARCH_FEAT_SM90_ALL
#define KVANT_WITHOUT_WARPGROUPS
#endif

namespace kvant::core::cuda {

KVANT_DEVICE std::uint32_t thread_index() { return threadIdx.x; }
KVANT_DEVICE std::uint32_t block_index() { return blockIdx.x; }
KVANT_DEVICE void synchronize_block() { __syncthreads(); }
KVANT_DEVICE void synchronize_warp() { __syncwarp(); }

KVANT_DEVICE std::uint8_t* shared_memory() {
  extern __shared__ __align__(1024) std::uint8_t block_memory[];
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

// Adds the products of two int16 with the signed bytes in that half of `bytes`.
template <int Half>
KVANT_DEVICE std::int32_t add_pair_products(std::uint32_t pair, std::uint32_t bytes,
                                            std::int32_t sum) {
  return Half == 0 ? __dp2a_lo(static_cast<int>(pair), static_cast<int>(bytes), sum)
                   : __dp2a_hi(static_cast<int>(pair), static_cast<int>(bytes), sum);
}

// Each hexadecimal digit of `order` picks one of the eight bytes, which count from `low`'s first.
KVANT_DEVICE std::uint32_t pick_bytes(std::uint32_t low, std::uint32_t high, std::uint32_t order) {
  return __byte_perm(low, high, order);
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

#ifndef KVANT_WITHOUT_WARPGROUPS
// Lets `wgmma` see what this thread has put in shared memory, once a barrier has followed.
KVANT_DEVICE void publish_shared_memory() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Of 32 terms in lines of 128 bytes, whose chunks are exchanged as in `SliceCopier`.
KVANT_DEVICE std::uint64_t matrix_descriptor(const void* first) {
  return (shared_address(first) & 0x3ffff) >> 4 | 1ULL << 16 | 64ULL << 32 | 1ULL << 62;
}

#define KVANT_SUMS_4(n) "+r"(sums[n][0]), "+r"(sums[n][1]), "+r"(sums[n][2]), "+r"(sums[n][3])
#define KVANT_SUMS_16(n) \
  KVANT_SUMS_4(n), KVANT_SUMS_4(n + 1), KVANT_SUMS_4(n + 2), KVANT_SUMS_4(n + 3)
#define KVANT_SUMS_64(n) \
  KVANT_SUMS_16(n), KVANT_SUMS_16(n + 4), KVANT_SUMS_16(n + 8), KVANT_SUMS_16(n + 12)
#define KVANT_WGMMA(left_type)                                                                \
  asm volatile(                                                                               \
      "wgmma.mma_async.sync.aligned.m64n256k32.s32." left_type                                \
      ".s8 {"                                                                                 \
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, " \
      "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, " \
      "%36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, " \
      "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66, %67, %68, %69, " \
      "%70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, %85, %86, " \
      "%87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, "   \
      "%103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, "  \
      "%117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"                      \
      "}, %128, %129, 1;"                                                                     \
      : KVANT_SUMS_64(0), KVANT_SUMS_64(16)                                                   \
      : "l"(matrix_descriptor(left) + step * 2), "l"(matrix_descriptor(right) + step * 2)     \
      : "memory")

// sums[64, 256] += left[64, 128] * right[256, 128]', for four warps together. It runs on, and reads
// shared memory, until `wait_for_products`.
template <bool IsLeftUnsigned>
KVANT_DEVICE void start_product(WarpgroupSums& sums, const void* left, const void* right) {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  KVANT_UNROLLED
  for (int step = 0; step < 4; ++step) {
    if constexpr (IsLeftUnsigned) {
      KVANT_WGMMA("u8");
    } else {
      KVANT_WGMMA("s8");
    }
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for all but the newest `Unfinished`.
template <int Unfinished>
KVANT_DEVICE void wait_for_products(WarpgroupSums& sums) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Unfinished) : "memory");
  // The compiler must not read the sums any earlier.
  if constexpr (Unfinished == 0) asm volatile("" : KVANT_SUMS_64(0), KVANT_SUMS_64(16));
}
#endif

template <class Parameters>
KVANT_DEVICE void run_thread(const Parameters& parameters, const Addresses& addresses);

// Without a number of blocks, ptxas spills a few registers to fit one more.
template <class Parameters>
__global__ void __launch_bounds__(Parameters::threads, 256 / Parameters::threads)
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
