#include "backends/cpu/drivers/blas.h"

#include <dlfcn.h>
#include <sys/resource.h>

#include <mutex>

#include "backends/cpu/processors.h"
#include "tensor/memory_budget.h"

namespace kvant::core::cpu {
namespace {

// OpenBLAS has one thread count for the whole process, so this state is process-wide too.
struct BlasUsers {
  std::mutex mutex;
  int count = 0;
  int host_threads = 1;
};

BlasUsers& blas_users() {
  static BlasUsers users;
  return users;
}

template <class Function>
bool find_function(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

// OpenBLAS maps over 100 MB for each thread that calls it, and tries for ever if it cannot.
bool memory_is_capped() {
  static const bool strict = read_system_file("/proc/sys/vm/overcommit_memory").starts_with('2');
  const auto is_capped = [](auto resource) {
    rlimit limit{};
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  };
  return strict || is_capped(RLIMIT_AS) || is_capped(RLIMIT_DATA) || BudgetScope::current();
}

}  // namespace

const Blas* Blas::open() {
  if (memory_is_capped()) return nullptr;
  static Blas blas;
  static const bool found = [] {
    void* library = KVANT_OPENBLAS ? dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL) : nullptr;
    // The build without threads is not safe to call from several of ours.
    int (*threading)() = nullptr;
    return library != nullptr && find_function(library, "openblas_get_parallel", threading) &&
           threading() != 0 && find_function(library, "cblas_sgemm", blas.sgemm_) &&
           find_function(library, "openblas_get_num_threads", blas.get_threads_) &&
           find_function(library, "openblas_set_num_threads", blas.set_threads_);
  }();
  return found ? &blas : nullptr;
}

void Blas::multiply(std::int64_t rows, std::int64_t columns, std::int64_t depth, const float* left,
                    std::int64_t left_stride, const float* right, float* output,
                    std::int64_t output_stride) const {
  constexpr int row_major = 101;
  constexpr int plain = 111;
  constexpr int transposed = 112;
  const auto size = [](std::int64_t number) { return static_cast<int>(number); };
  sgemm_(row_major, plain, transposed, size(rows), size(columns), size(depth), 1, left,
         size(left_stride), right, size(depth), 0, output, size(output_stride));
}

Blas::OneThread::OneThread(const Blas& blas) : blas_(blas) {
  BlasUsers& users = blas_users();
  const std::lock_guard lock(users.mutex);
  if (users.count++ > 0) return;
  users.host_threads = blas_.get_threads_();
  if (users.host_threads != 1) blas_.set_threads_(1);
}

Blas::OneThread::~OneThread() {
  BlasUsers& users = blas_users();
  const std::lock_guard lock(users.mutex);
  if (--users.count == 0 && users.host_threads != 1) blas_.set_threads_(users.host_threads);
}

}  // namespace kvant::core::cpu
