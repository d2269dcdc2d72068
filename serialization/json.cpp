#include "serialization/json.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "serialization/json_library.h"

namespace kvant::core {
namespace {

template <class... Arguments>
std::string json_digits(Arguments... number_and_format) {
  std::array<char, 32> digits{};
  return {digits.begin(), std::to_chars(digits.begin(), digits.end(), number_and_format...).ptr};
}

bool is_ascii_control(unsigned char byte) { return byte < 0x20 || byte == 0x7f; }

}  // namespace

Json::Json(float number) {
  if (std::isfinite(number)) text_ = json_digits(number);
}

Json::Json(double number) {
  if (std::isfinite(number)) text_ = json_digits(number, std::chars_format::general, 9);
}

Json::Json(std::string_view string) {
  std::string utf8;
  while (!string.empty()) {
    const std::size_t plain =
        std::find_if(string.begin(), string.end(), is_ascii_control) - string.begin();
    utf8.append(printable(string.substr(0, plain))).append(string.substr(plain, 1));
    string.remove_prefix(std::min(plain + 1, string.size()));
  }
  text_ = nlohmann::json(std::move(utf8)).dump();
}

Json Json::object(std::initializer_list<Member> members) {
  Json json;
  json.text_ = "{}";
  for (const Member& member : members) json.add(member.key, member.value);
  return json;
}

void Json::add(std::string_view key, const Json& value) {
  append(Json(key).text_ + ":" + value.text_);
}

void Json::add_members_of(const Json& other) {
  if (!other.is_empty()) append(std::string_view(other.text_).substr(1, other.text_.size() - 2));
}

void Json::append(std::string_view item) {
  const char bracket = text_.back();
  text_.pop_back();
  if (text_.size() > 1) text_ += ',';
  text_ += item;
  text_ += bracket;
}

}  // namespace kvant::core
