#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace kvant::core {

// A JSON value to be written, kept as its text. NaN and infinities become null. In strings, bytes
// that are not UTF-8 become \xNN, as in `printable`.
class Json {
 public:
  using List = std::vector<Json>;
  struct Member;

  Json() = default;  // null
  Json(bool truth) : text_(truth ? "true" : "false") {}
  template <std::integral T>
  Json(T number) : text_(std::to_string(number)) {}
  Json(float number);
  Json(double number);
  Json(std::string_view string);
  Json(const std::string& string) : Json(std::string_view(string)) {}
  Json(const char* string) : Json(std::string_view(string)) {}

  static Json object(std::initializer_list<Member> members = {});
  template <class Items>
  static Json list(const Items& items) {
    Json json;
    json.text_ = "[]";
    for (const auto& item : items) json.append(Json(item).text_);
    return json;
  }

  // These are for an object. Its members keep their order.
  void add(std::string_view key, const Json& value);
  void add_members_of(const Json& other);

  bool is_empty() const { return text_ == "{}" || text_ == "[]"; }
  const std::string& text() const { return text_; }

 private:
  void append(std::string_view item);  // inside the closing bracket

  std::string text_ = "null";
};

struct Json::Member {
  std::string_view key;
  Json value;
};

}  // namespace kvant::core
