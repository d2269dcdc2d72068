#include "backends/cuda/context.h"

#include <unistd.h>

#include <atomic>

#include "backends/cuda/driver.h"
#include "base/error.h"

namespace kvant::core::cuda {
namespace {

constexpr std::string_view install_driver = "install JetPack on a Jetson, or else NVIDIA's driver";

std::string version_text(int version) { return text(version / 1000, ".", version % 1000 / 10); }

// The runtime remembers a failure until it is asked for it.
const char* take_failure(cudaError_t status) {
  cudaGetLastError();
  return cudaGetErrorString(status);
}

void check_driver_and_device() {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    cudaGetLastError();
    fail(Fault::unavailable, "there is no NVIDIA driver (libcuda.so.1); ", install_driver);
  }
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  cudaGetLastError();
  if (status == cudaErrorInsufficientDriver) {
    fail(Fault::unavailable, "the NVIDIA driver is too old: it has CUDA ", version_text(driver),
         " and the module needs ", version_text(CUDART_VERSION),
         "; install a newer driver or JetPack, or build the module with this machine's toolkit");
  }
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
    fail(Fault::unavailable,
         "the NVIDIA driver finds no GPU; install one, or check CUDA_VISIBLE_DEVICES and that "
         "this user or container may open it");
  }
  check_start(status);
}

}  // namespace

void check_start(cudaError_t status) {
  if (status == cudaSuccess) return;
  fail(Fault::unavailable, "CUDA cannot start: ", take_failure(status),
       "; check the driver with nvidia-smi, and that this user may open the GPU's device files");
}

void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  fail(Fault::device, "the GPU failed to ", action, ": ", take_failure(status));
}

Context::Scope::Scope(const Context& context, std::nothrow_t) noexcept {
  if (context.is_lost() || driver().get_current_context(&hosts_context_) != 0 ||
      driver().set_current_context(context.handle_) != 0)
    return;
  has_entered_ = true;
  hosts_mode_ = Driver::relaxed_capture;
  driver().exchange_capture_mode(&hosts_mode_);
}

Context::Scope::Scope(const Context& context) : Scope(context, std::nothrow) {
  if (has_entered_) return;
  fail(Fault::device, "the GPU failed: ",
       context.process_ != getpid()
           ? "CUDA does not survive a fork; use the cpu backend in the child"
           : "its context was reset or destroyed; make a new runner");
}

Context::Scope::~Scope() {
  if (!has_entered_) return;
  driver().exchange_capture_mode(&hosts_mode_);
  driver().set_current_context(hosts_context_);
}

Context Context::of_this_thread() {
  static std::atomic<pid_t> first_process{0};
  Context context;
  context.process_ = getpid();
  if (first_process != 0 && first_process != context.process_)
    fail(Fault::unavailable, "CUDA does not survive a fork; use the cpu backend in the child");
  check_driver_and_device();
  first_process = context.process_;
  const Driver& calls = driver();
  const auto take_current = [&] {
    return calls.get_current_context(&context.handle_) == 0 && context.handle_ != nullptr &&
           calls.get_context_id(context.handle_, &context.id_) == 0;
  };
  if (take_current()) return context;
  // There is none, or it is a primary one that was reset and now starts anew.
  void* hosts = context.handle_;
  int mode = Driver::relaxed_capture;
  calls.exchange_capture_mode(&mode);
  int ordinal = 0;
  cudaError_t status = cudaGetDevice(&ordinal);
  if (status == cudaSuccess) status = cudaSetDevice(ordinal);
  const bool has_one = take_current();
  calls.exchange_capture_mode(&mode);
  calls.set_current_context(hosts);
  check_start(status);
  if (!has_one) fail(Fault::unavailable, "CUDA cannot start: it gives no context");
  return context;
}

bool Context::is_lost() const {
  unsigned long long id = 0;
  return process_ != getpid() || driver().get_context_id(handle_, &id) != 0 || id != id_;
}

}  // namespace kvant::core::cuda
