#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <vector>

namespace kvant::core {

// A JSON value to be written, kept as its text. NaN and infinities become null. In strings, bytes
// that are not UTF-8 become \xNN, as in `printable`.
class Json {
 public:
  using List = std::vector<Json>;
  using Members = std::vector<std::pair<std::string, Json>>;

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

  const std::string& text() const { return text_; }

 private:
  void append(const std::string& item);

  std::string text_ = "null";
};

}  // namespace kvant::core
