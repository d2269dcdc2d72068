#include "backends/cpu/gemm/blas.h"

#include <dlfcn.h>
#include <sys/resource.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <numeric>

#include "backends/cpu/instruction_sets.h"
#include "backends/cpu/threading/processors.h"
#include "base/memory_budget.h"

namespace kvant::core::cpu {
namespace {

std::timed_mutex blas_turn;
std::atomic<bool> blas_is_retired{false};

// OpenBLAS's destructor frees what a call uses, while other destructors and threads may still run
// models. The wait is bounded, since a signal handler or a fork may have cut a call short.
void retire_blas() {
  blas_is_retired = true;
  const std::unique_lock turn(blas_turn, std::chrono::seconds(2));
}

// In a namespace of its own. With dlopen, it would call into an OpenBLAS that the host has loaded,
// and the host would later get this one for its soname.
void* load_privately([[maybe_unused]] const char* path) {
#ifdef LM_ID_NEWLM
  if (*path != 0) return dlmopen(LM_ID_NEWLM, path, RTLD_NOW);
#endif
  return nullptr;
}

template <class Function>
bool find_function(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

// OpenBLAS maps over 100 MB, and tries for ever if it cannot.
bool memory_is_capped() {
  static const bool strict = read_system_file("/proc/sys/vm/overcommit_memory").starts_with('2');
  const auto is_capped = [](auto resource) {
    rlimit limit{};
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  };
  return strict || is_capped(RLIMIT_AS) || is_capped(RLIMIT_DATA) || BudgetScope::current();
}

}  // namespace

bool Blas::is_faster_here() {
  return micro_kernels("").float_gemm[0] == micro_kernels("portable").float_gemm[0];
}

const Blas* Blas::open() {
  if (memory_is_capped() || blas_is_retired) return nullptr;
  static Blas blas;
  static const bool found = [] {
    // By its path, since a threaded build starts its threads as it loads.
    void* library = load_privately(KVANT_OPENBLAS);
    int (*threading)() = nullptr;
    return library != nullptr && find_function(library, "openblas_get_parallel", threading) &&
           threading() == 0 && find_function(library, "cblas_sgemm", blas.sgemm_) &&
           std::atexit(retire_blas) == 0;
  }();
  return found ? &blas : nullptr;
}

void Blas::multiply(std::int64_t rows, std::int64_t columns, std::int64_t depth, const float* left,
                    const float* right, float* output) const {
  constexpr int row_major = 101;
  constexpr int plain = 111;
  constexpr int transposed = 112;
  const auto size = [](std::int64_t number) { return static_cast<int>(number); };
  if (const std::lock_guard turn(blas_turn); !blas_is_retired) {
    sgemm_(row_major, plain, transposed, size(rows), size(columns), size(depth), 1, left,
           size(depth), right, size(depth), 0, output, size(columns));
    return;
  }
  for (std::int64_t row = 0; row < rows; ++row, left += depth) {
    for (std::int64_t column = 0; column < columns; ++column)
      *output++ = std::inner_product(left, left + depth, right + column * depth, 0.0F);
  }
}

}  // namespace kvant::core::cpu
