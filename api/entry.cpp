#include "api/entry.h"

#include <cxxabi.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/limits.h"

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
static_assert(static_cast<int>(DType::int4) == KVANT_INT4 &&
              static_cast<int>(DType::iq4_xs) == KVANT_IQ4_XS);
static_assert(static_cast<int>(QuantParams::Scheme::per_block) == KVANT_PER_BLOCK);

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

DType any_dtype_from(kvant_dtype dtype) { return enumerator(dtype, DType::iq4_xs, "type"); }

DType dtype_from(kvant_dtype dtype) {
  const DType type = any_dtype_from(dtype);
  if (is_block(type)) fail(Fault::unsupported, "Kvant reads ", type, ", but does not write it");
  return type;
}

Ints dims_from(kvant_shape shape) {
  if (shape.rank > max_rank) {
    fail(Fault::limit, "a shape has rank ", shape.rank, "; the limit is ", max_rank);
  }
  if (shape.rank == 0) return {};
  return Ints(not_null(shape.dims, "dims"), shape.dims + shape.rank);
}

QuantParams params_from(const kvant_quantization* quantization) {
  using Scheme = QuantParams::Scheme;
  if (quantization == nullptr) return {};
  const kvant_quantization& given = *quantization;
  const Scheme scheme = enumerator(given.scheme, Scheme::per_block, "scheme");
  if (scheme == Scheme::none) return {};
  require(given.count <= max_elements, "there are ", given.count, " scales; the limit is ",
          max_elements);
  require(scheme != Scheme::per_tensor || given.count == 1, "there are ", given.count,
          " scales; per tensor there is one");
  if (given.count > 0) not_null(given.scales, "scales");
  QuantParams::Scales scales(given.scales, given.scales + given.count);
  QuantParams::ZeroPoints zero_points(given.count);
  if (given.zero_points != nullptr)
    std::copy_n(given.zero_points, given.count, zero_points.begin());
  if (scheme == Scheme::per_axis) {
    return QuantParams::per_axis(given.axis, std::move(scales), std::move(zero_points));
  }
  if (scheme == Scheme::per_block) {
    return QuantParams::per_block(given.axis, given.block_size, std::move(scales),
                                  std::move(zero_points));
  }
  return QuantParams::per_tensor(scales[0], zero_points[0]);
}

Settings settings_from(const kvant_settings* settings) {
  const kvant_settings given =
      sized_struct(settings, "kvant_settings", offsetof(kvant_settings, seed));
  Settings result{.backend = text_or_empty(given.backend),
                  .isa = text_or_empty(given.isa),
                  .threads = given.threads,
                  .seed = given.seed};
  if (enumerator(given.blas, kvant_switch{KVANT_ON}, "blas setting") != KVANT_DEFAULT) {
    result.use_blas = given.blas == KVANT_ON;
  }
  return result;
}

}  // namespace kvant::core::api

const char* kvant_last_error() { return kvant::core::api::last_error_text.data(); }

const char* kvant_version() { return KVANT_VERSION_TEXT; }
