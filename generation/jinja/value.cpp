#include "generation/jinja/value.h"

#include <algorithm>

#include "base/limits.h"
#include "generation/limits.h"

// NOLINTBEGIN(misc-no-recursion): `list` bounds the nesting.
namespace kvant::core::generation::jinja {

struct Value::Content {
  std::string string;
  std::vector<std::string> keys;
  Values items;
  Variables attributes;
  std::int64_t weight = 0;
  int depth = 0;
};

namespace {

constexpr std::int64_t item_weight = 64;

void check_weight(std::int64_t weight) {
  if (weight > most_template_work / 8)
    fail(Fault::limit, "a value takes more than ", most_template_work / 8, " bytes");
}

void check_storable(const Value& value) {
  if (value.is(Value::Type::name_space))
    fail(Fault::unsupported, "a namespace is put into a value");
}

bool starts_character(char byte) { return (byte & 0xc0) != 0x80; }

std::string in_quotes(const std::string& string, bool as_json) {
  const bool is_double =
      as_json || (string.find('\'') != std::string::npos && string.find('"') == std::string::npos);
  const char mark = is_double ? '"' : '\'';
  std::string shown{mark};
  for (const char byte : string) {
    if (const std::size_t i = std::string_view("\n\r\t\\").find(byte); i < 4 || byte == mark) {
      shown += {'\\', i < 4 ? "nrt\\"[i] : mark};
    } else if ((byte & 0xe0) == 0) {
      shown.append(as_json ? "\\u00" : "\\x") += {"01"[byte >> 4], "0123456789abcdef"[byte & 15]};
    } else {
      shown += byte;
    }
  }
  return shown + mark;
}

}  // namespace

Value::Value(std::string string) : type_(Type::string), content_(std::make_shared<Content>()) {
  check_weight(content_->weight = std::ssize(string));
  content_->string = std::move(string);
}

Value Value::list(Values items) {
  Value made(Type::list, 0);
  Content& content = *(made.content_ = std::make_shared<Content>());
  for (const Value& item : items) {
    check_storable(item);
    check_weight(content.weight += item_weight + item.weight());
    content.depth = std::max(content.depth, 1 + (item.content_ ? item.content_->depth : 0));
  }
  if (content.depth > max_nesting) fail(Fault::limit, "a value nests deeper than ", max_nesting);
  content.items = std::move(items);
  return made;
}

Value Value::dictionary(std::vector<std::string> keys, Values items) {
  Value made = list(std::move(items));
  made.type_ = Type::dictionary;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    check_weight(made.content_->weight += std::ssize(keys[i]));
    made.content_->attributes[keys[i]] = made.content_->items[i];
  }
  made.content_->keys = std::move(keys);
  return made;
}

Value Value::name_space() {
  Value made(Type::name_space, 1);
  made.content_ = std::make_shared<Content>();
  return made;
}

void Value::refuse(std::string_view expected) const {
  constexpr const char* names[] = {"undefined", "none",   "a boolean",    "a number",
                                   "a string",  "a list", "a dictionary", "a namespace"};
  fail(Fault::unsupported, "a value is ", names[static_cast<int>(type_)], "; expected ", expected);
}

std::int64_t Value::weight() const { return content_ ? content_->weight : 0; }

std::int64_t Value::integer() const {
  if (!is(Type::integer) && !is(Type::boolean)) refuse("a number");
  return number_;
}

const std::string& Value::string() const {
  if (!is(Type::string)) refuse("a string");
  return content_->string;
}

const std::vector<std::string>& Value::keys() const {
  if (!is(Type::dictionary)) refuse("a dictionary");
  return content_->keys;
}

std::int64_t Value::size() const {
  if (is(Type::string)) return std::ranges::count_if(string(), starts_character);
  if (is(Type::undefined)) return 0;
  if (!is(Type::list) && !is(Type::dictionary)) refuse("one with a length");
  return std::ssize(content_->items);
}

void Value::set(const std::string& name, const Value& value) const {
  if (!is(Type::name_space)) refuse("a namespace");
  check_storable(value);
  content_->attributes[name] = value;
}

Values Value::items() const {
  if (is(Type::list)) return content_->items;
  check_weight(size() * item_weight);
  Values list;
  if (is(Type::dictionary)) {
    for (const std::string& key : keys()) list.emplace_back(key);
  } else if (is(Type::string)) {
    for (auto at = string().begin(), end = at; at != string().end(); at = end) {
      end = std::find_if(at + 1, string().end(), starts_character);
      list.emplace_back(std::string(at, end));
    }
  }
  return list;
}

Value Value::at(const Value& index) const {
  if (is(Type::undefined)) refuse(text("one with the item ", quote(index.shown())));
  if (!content_) return {};
  if (index.is(Type::string)) {
    const auto found = content_->attributes.find(index.string());
    return found != content_->attributes.end() ? found->second : Value();
  }
  if (!index.is(Type::integer) || !(is(Type::list) || is(Type::string))) return {};
  const std::int64_t place = index.number_ + (index.number_ < 0 ? size() : 0);
  if (place < 0 || place >= size()) return {};
  return is(Type::list) ? content_->items[place] : items()[place];
}

bool Value::operator==(const Value& other) const {
  const auto kind = [](Type type) { return type == Type::boolean ? Type::integer : type; };
  if (kind(type_) != kind(other.type_)) return false;
  if (!content_) return number_ == other.number_;
  if (is(Type::name_space)) return content_ == other.content_;
  if (is(Type::dictionary)) return content_->attributes == other.content_->attributes;
  return content_->string == other.content_->string && content_->items == other.content_->items;
}

std::string Value::shown_as_item(bool as_json) const {
  return is(Type::string) ? in_quotes(string(), as_json) : shown(as_json);
}

std::string Value::shown(bool as_json) const {
  if (is(Type::name_space) || (as_json && is(Type::undefined))) refuse("one that can be shown");
  if (is(Type::undefined)) return "";
  if (is(Type::none)) return as_json ? "null" : "None";
  if (is(Type::boolean))
    return is_true() ? (as_json ? "true" : "True") : (as_json ? "false" : "False");
  if (is(Type::integer)) return text(number_);
  if (is(Type::string)) return as_json ? shown_as_item(true) : string();
  std::string inner;
  for (std::size_t i = 0; i < content_->items.size(); ++i) {
    if (i > 0) inner += ", ";
    if (is(Type::dictionary)) inner += in_quotes(keys()[i], as_json) + ": ";
    inner += content_->items[i].shown_as_item(as_json);
  }
  return is(Type::list) ? "[" + inner + "]" : "{" + inner + "}";
}

}  // namespace kvant::core::generation::jinja
// NOLINTEND(misc-no-recursion)
