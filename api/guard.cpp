#include "api/guard.h"

#include <cxxabi.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/float_mode.h"

namespace kvant::core::api {
namespace {

// A fixed array, so that reporting a failed allocation needs none.
thread_local std::array<char, 4096> last_error_text;

kvant_status report_failure(kvant_status status, std::string_view message) {
  std::size_t size = std::min(message.size(), last_error_text.size() - 1);
  while (size > 0 && size < message.size() && (message[size] & 0xc0) == 0x80) --size;
  last_error_text[message.copy(last_error_text.data(), size)] = '\0';
  return status;
}

static_assert(static_cast<int>(Fault::invalid_argument) + 1 == KVANT_ERROR_INVALID_ARGUMENT &&
              static_cast<int>(Fault::device) + 1 == KVANT_ERROR_DEVICE);

// Cancelling a thread inside a destructor's `close` or `pthread_join` would abort the process.
class DeferredCancellation {
 public:
  DeferredCancellation() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  ~DeferredCancellation() { pthread_setcancelstate(before_, nullptr); }
  DeferredCancellation(const DeferredCancellation&) = delete;
  DeferredCancellation& operator=(const DeferredCancellation&) = delete;

 private:
  int before_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace

const char* last_error() { return last_error_text.data(); }

void throw_status(kvant_status status, const char* message) {
  if (status == KVANT_OK) return;
  if (status == KVANT_ERROR_OUT_OF_MEMORY) throw std::bad_alloc();
  if (status == KVANT_ERROR_CANCELLED) throw Error(Fault::cancelled, message);
  if (status > KVANT_ERROR_DEVICE) throw std::runtime_error(message);
  throw Error(static_cast<Fault>(status - 1), message);
}

kvant_status call_guarded(void (*call)(const void* action), const void* action) {
  const DeferredCancellation deferred;
  const StandardFloatMode float_mode;
  try {
    call(action);
    return KVANT_OK;
#ifdef __GLIBCXX__
  } catch (const abi::__forced_unwind&) {
    throw;  // the caller's callback ends its thread, and glibc aborts if that is stopped
#endif
  } catch (const Error& error) {
    const bool is_cancelled = error.fault() == Fault::cancelled;
    return report_failure(is_cancelled ? kvant_status{KVANT_ERROR_CANCELLED}
                                       : static_cast<kvant_status>(error.fault()) + 1,
                          error.what());
  } catch (const std::bad_alloc&) {
    return report_failure(KVANT_ERROR_OUT_OF_MEMORY, "out of memory");
  } catch (const std::length_error&) {
    return report_failure(KVANT_ERROR_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return report_failure(KVANT_ERROR_INTERNAL, error.what());
  } catch (...) {
    return report_failure(KVANT_ERROR_INTERNAL, "an unknown exception");
  }
}

void copy_sized_struct(const void* given, void* known, std::size_t known_size,
                       std::size_t first_size, const char* name) {
  constexpr std::size_t largest = 1024;
  const std::size_t size = *static_cast<const std::size_t*>(given);
  require(size >= first_size && size <= largest, "the struct_size of a ", name, " is ", size,
          "; set it to sizeof(", name, ")");
  std::memcpy(known, given, std::min(size, known_size));
  const auto* bytes = static_cast<const char*>(given);
  if (size > known_size &&
      !std::all_of(bytes + known_size, bytes + size, [](char byte) { return byte == 0; })) {
    fail(Fault::unsupported, "a ", name, " sets fields that need a newer Kvant");
  }
}

}  // namespace kvant::core::api
