#pragma once

#include <concepts>
#include <string>
#include <vector>

#include "tensor/error.h"

// What the subcommands print: lines, tables and JSON.
namespace kvant::core::command {

void print_line(const std::string& line);
template <class... Parts>
void say(const Parts&... parts) {
  print_line(text(parts...));
}

std::string with_decimals(double number, int decimals);
// Such as "3.41 M", with `unit` after the prefix.
std::string with_prefix(double number, std::string_view unit = "");

// Lines up the cells. `alignment` has an 'l' or an 'r' for each column.
using Table = std::vector<std::vector<std::string>>;
void print_table(const Table& rows, std::string_view alignment, std::string_view indent = "  ");

// A JSON value, kept as its text. Strings go through `printable`; NaN and infinities become null.
class Json {
 public:
  using List = std::vector<Json>;
  using Members = std::vector<std::pair<std::string_view, Json>>;

  Json() = default;  // null
  Json(bool truth) : text_(truth ? "true" : "false") {}
  template <std::integral T>
  Json(T number) : text_(std::to_string(number)) {}
  Json(float number);
  Json(double number);
  Json(std::string_view string);
  Json(const std::string& string) : Json(std::string_view(string)) {}
  Json(const char* string) : Json(std::string_view(string)) {}

  static Json object(const Members& members);
  template <class Items>
  static Json list(const Items& items) {
    Json json;
    json.text_ = "[";
    for (const auto& item : items) json.append(Json(item).text_);
    json.text_ += ']';
    return json;
  }

  void print() const { print_line(text_); }

 private:
  void append(const std::string& item) { (text_ += text_.size() > 1 ? ", " : "") += item; }

  std::string text_ = "null";
};

}  // namespace kvant::core::command
