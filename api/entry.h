#pragma once

#include <kvant/kvant.h>

#include "base/error.h"
#include "base/float_mode.h"
#include "runtime/settings.h"
#include "tensor/quant_params.h"

// What every C entry point shares: catching exceptions, and checking what the caller passed.
namespace kvant::core::api {

kvant_status call_guarded(void (*call)(const void* action), const void* action);

// The body of an entry point. It runs in the standard floating-point mode and cannot be cancelled.
// An exception becomes a status, and the message of `kvant_last_error`.
template <class Action>
kvant_status guarded(const Action& action) {
  return call_guarded([](const void* erased) { (*static_cast<const Action*>(erased))(); }, &action);
}

template <class T>
T* not_null(T* pointer, const char* argument) {
  if (pointer == nullptr) fail(Fault::invalid_argument, "the argument '", argument, "' is NULL");
  return pointer;
}

// An enumeration whose numbers, from 0 to `last`, are those of the header.
template <class Enum>
Enum enumerator(std::int32_t number, Enum last, const char* what) {
  require(number >= 0 && number <= static_cast<int>(last), "there is no ", what, " ", number,
          "; expected 0 to ", static_cast<int>(last));
  return static_cast<Enum>(number);
}

void copy_sized_struct(const void* given, void* known, std::size_t known_size,
                       std::size_t first_size, const char* name);

// Reads a struct that starts with `struct_size`, from an app built against any version of the
// header; null gives zeros. When a struct grows, pass its first version's size as `first_size`.
template <class Struct>
Struct sized_struct(const Struct* given, const char* name,
                    std::size_t first_size = sizeof(Struct)) {
  Struct known{};
  if (given != nullptr) copy_sized_struct(given, &known, sizeof known, first_size, name);
  return known;
}

inline std::string text_or_empty(const char* characters) {
  return characters != nullptr ? characters : "";
}

DType any_dtype_from(kvant_dtype dtype);
DType dtype_from(kvant_dtype dtype);  // but no block type
Ints dims_from(kvant_shape shape);
inline Shape shape_from(kvant_shape shape) { return dims_from(shape); }
QuantParams params_from(const kvant_quantization* quantization);  // null: not quantized
Settings settings_from(const kvant_settings* settings);

}  // namespace kvant::core::api
