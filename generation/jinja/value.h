#pragma once

#include <map>
#include <memory>

#include "base/error.h"

namespace kvant::core::generation::jinja {

class Value;
using Values = std::vector<Value>;
using Variables = std::map<std::string, Value, std::less<>>;

// Immutable, but for a namespace. None may hold a namespace, so there are no cycles.
class Value {
 public:
  enum class Type : std::uint8_t {
    undefined,
    none,
    boolean,
    integer,
    string,
    list,
    dictionary,
    name_space
  };

  Value() = default;
  explicit Value(std::int64_t number) : type_(Type::integer), number_(number) {}
  explicit Value(std::string string);
  static Value none() { return {Type::none, 0}; }
  static Value truth(bool holds) { return {Type::boolean, holds ? 1 : 0}; }
  static Value list(Values items);
  static Value dictionary(std::vector<std::string> keys, Values items);
  static Value name_space();

  Type type() const { return type_; }
  bool is(Type type) const { return type_ == type; }
  bool is_true() const { return number_ != 0 || weight() > 0; }
  // What it costs to go through all of it.
  std::int64_t weight() const;

  // These fail for other types.
  std::int64_t integer() const;
  const std::string& string() const;
  const std::vector<std::string>& keys() const;
  std::int64_t size() const;
  void set(const std::string& name, const Value& value) const;
  // What a loop goes through: items, keys or characters.
  Values items() const;

  // Undefined if there is none.
  Value at(const Value& index) const;
  bool operator==(const Value& other) const;
  // As Python prints it; or with `as_json`, as `json.dumps` does.
  std::string shown(bool as_json = false) const;

 private:
  struct Content;

  Value(Type type, std::int64_t number) : type_(type), number_(number) {}
  [[noreturn]] void refuse(std::string_view expected) const;
  std::string shown_as_item(bool as_json) const;

  Type type_ = Type::undefined;
  std::int64_t number_ = 0;
  std::shared_ptr<Content> content_;
};

}  // namespace kvant::core::generation::jinja
