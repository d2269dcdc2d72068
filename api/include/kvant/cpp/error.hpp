// Errors, and calling C functions that can fail. Apps include <kvant/kvant.hpp>.
#ifndef KVANT_CPP_ERROR_HPP
#define KVANT_CPP_ERROR_HPP

#include <kvant/kvant.h>

#include <memory>
#include <stdexcept>
#include <string>

namespace kvant {

class Error : public std::runtime_error {
 public:
  Error(kvant_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  kvant_status status() const { return status_; }

 private:
  kvant_status status_;
};

// Not for apps to use.
namespace detail {

inline void check(kvant_status status) {
  if (status != KVANT_OK) throw Error(status, kvant_last_error());
}

inline void require(bool holds, const char* message) {
  if (!holds) throw Error(KVANT_ERROR_INVALID_ARGUMENT, message);
}

// Calls a C function whose last argument receives a new object, and takes ownership of that.
template <class T, class Function, class... Arguments>
std::shared_ptr<T> make(void (*release)(T*), Function function, Arguments... arguments) {
  T* object = nullptr;
  check(function(arguments..., &object));
  return {object, release};
}

// This, and each `to_c`, points into its argument.
inline const char* c_text(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

}  // namespace detail

}  // namespace kvant

#endif
