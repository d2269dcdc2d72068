#pragma once

#include <cuda_runtime_api.h>
#include <sys/types.h>

#include <memory>
#include <string_view>

namespace kvant::core::cuda {

// Turns a failed call into an `Error` that says what could not be done.
void check(cudaError_t status, std::string_view action);

// A CUDA context, of which the host is the owner: it may end it at any time between our calls.
class Context {
 public:
  // Makes the context current, and lets calls pass while the host captures a stream. The thread
  // gets its own context and mode back afterwards.
  class Scope {
   public:
    // Fails if the context is lost.
    explicit Scope(const Context& context);
    Scope(const Context& context, std::nothrow_t) noexcept;
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

    bool has_entered() const { return has_entered_; }

   private:
    void* hosts_context_ = nullptr;
    int hosts_mode_ = 0;
    bool has_entered_ = false;
  };

  // The calling thread's, or else the first GPU's primary one. Fails with `Fault::unavailable`, and
  // says what to install, if there is no GPU to use.
  static Context of_this_thread();

  // No other context of the process ever has it, not even this one after a reset.
  unsigned long long id() const { return id_; }
  // After a fork, a reset or the driver's end. All that it held is then gone.
  bool is_lost() const;

  // An owner that frees the object in this context, unless it went with the context.
  template <class T, class Free>
  std::shared_ptr<T> own(T* object, Free free) const {
    return {object, [context = *this, free](T* owned) {
              if (const Scope scope(context, std::nothrow); scope.has_entered()) free(owned);
            }};
  }

 private:
  void* handle_ = nullptr;
  unsigned long long id_ = 0;
  pid_t process_ = 0;
};

// For a call while starting: fails with `Fault::unavailable`.
void check_start(cudaError_t status);

}  // namespace kvant::core::cuda
