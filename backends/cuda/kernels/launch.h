#pragma once

#include "tensor/scalar.h"

// An array stays in registers only if its loops are unrolled; other loops are kept small.
#ifdef __CUDA_ARCH__
#define KVANT_UNROLLED _Pragma("unroll")
#define KVANT_ROLLED _Pragma("unroll 1")
#else
#define KVANT_UNROLLED
#define KVANT_ROLLED
#endif

// A kernel is a struct of parameters, which host code fills in, and a `run` function for it in the
// source file of the same name. Those sources are compiled by nvcc, and for tests by the host's
// compiler.
namespace kvant::core::cuda {

inline constexpr int warp_size = 32;
// A kernel that needs more shared memory must ask for it.
inline constexpr int default_shared_bytes = 48 << 10;
// Every operand starts at a multiple of this, so that it can be read in vectors.
inline constexpr int operand_alignment = 16;

// Where a kernel's tensors lie, in the order that its comment gives. They are apart from its
// parameters because they move when a caller binds other memory.
struct Addresses {
  static constexpr int capacity = 5;
  void* at[capacity] = {};

  bool operator==(const Addresses&) const = default;
};

// The base of kernels whose `count` threads do not depend on each other.
struct IndependentThreads {
  static constexpr bool cooperates = false;
  static constexpr int threads = 128;

  std::uint32_t count = 0;
};

// The base of kernels that give each of `count` tasks to `Lanes` neighbouring threads of a warp.
template <int Lanes>
struct Teams {
  static constexpr bool cooperates = Lanes > 1;
  static constexpr int threads = 128;
  static constexpr int lanes = Lanes;

  std::uint32_t count = 0;
};

// The handle by which the CUDA runtime knows a kernel. `KVANT_KERNEL` defines it.
template <class Parameters>
const void* kernel_handle();

}  // namespace kvant::core::cuda
