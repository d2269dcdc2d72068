#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace kvant::core {

enum class Fault : std::uint8_t {
  invalid_argument,  // the caller's values, or a layer's, do not add up
  bad_file,          // damaged, cut or foreign content
  unsupported,       // valid, but beyond Kvant
  io,
  limit,        // past a stated size limit
  unavailable,  // a backend or instruction set that this machine lacks
  device,
  cancelled,
};

class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}
  Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

// Argument-dependent lookup finds the overloads for our own types, but not these.
std::string to_text(double number);
std::string to_text(const std::vector<std::int64_t>& numbers);

// One part of a message: text, a number, or anything with a `to_text` overload. It only points at
// its argument, so a check that passes formats and allocates nothing.
class Piece {
 public:
  Piece(const char* literal) : value_(literal), append_(&append_literal) {}
  template <class T>
    requires(!std::convertible_to<const T&, const char*>)
  Piece(const T& value) : value_(&value), append_(&append<T>) {}
  void append_to(std::string& text) const { append_(text, value_); }

 private:
  static void append_literal(std::string& text, const void* pointer);
  template <class T>
  static void append(std::string& text, const void* pointer) {
    const T& value = *static_cast<const T*>(pointer);
    if constexpr (std::convertible_to<const T&, std::string_view>) {
      text += std::string_view(value);
    } else if constexpr (std::integral<T>) {
      text += std::to_string(value);
    } else {
      text += to_text(value);
    }
  }

  const void* value_;
  void (*append_)(std::string&, const void*);
};

std::string join_pieces(std::initializer_list<Piece> pieces);
[[noreturn]] void throw_pieces(Fault fault, std::initializer_list<Piece> pieces);

// Joins its arguments, whatever the host's locale.
template <class... Parts>
std::string text(const Parts&... parts) {
  return join_pieces({parts...});
}

template <class... Parts>
[[noreturn]] void fail(Fault fault, const Parts&... parts) {
  throw_pieces(fault, {parts...});
}

template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) fail(Fault::invalid_argument, parts...);
}

// Runs `action`, and puts "place: " in front of any error from it.
template <class Action, class... Parts>
decltype(auto) within(Action&& action, const Parts&... place) {
  try {
    return action();
  } catch (const Error& error) {
    fail(error.fault(), place..., ": ", error.what());
  }
}

// A name from a file, safe to show: control characters and broken UTF-8 become \xNN.
std::string printable(std::string_view name);

// `printable`, in quotes and cut to a length that fits a message.
std::string quote(std::string_view name);

// A piece that is quoted only if its message is made, for checks that each tensor passes.
struct Quoted {
  std::string_view name;
};
inline std::string to_text(Quoted piece) { return quote(piece.name); }

}  // namespace kvant::core
