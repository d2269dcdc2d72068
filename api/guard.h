#pragma once

#include <kvant/kvant.h>

#include "base/error.h"

// What every C entry point shares: catching exceptions, and checking what the caller passed. Each
// library has a copy, and so a last error of its own.
namespace kvant::core::api {

const char* last_error();
// The other way: throws for a status that is not KVANT_OK.
void throw_status(kvant_status status, const char* message);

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

}  // namespace kvant::core::api
