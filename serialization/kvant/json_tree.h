#pragma once

#include <initializer_list>
#include <string>
#include <variant>
#include <vector>

#include "tensor/shape.h"

namespace kvant::core {

// Parsed JSON from an untrusted file. Asking for the wrong kind of value is a `bad_file` error.
class JsonTree {
 public:
  struct Member;
  using List = std::vector<JsonTree>;
  using Members = std::vector<Member>;  // sorted by key
  // The first stands for null and for numbers that are not 64-bit integers: no field has them.
  using Content = std::variant<std::monostate, bool, std::int64_t, std::string, List, Members>;

  // Refuses repeated keys, and nesting past `max_nesting`.
  static JsonTree parse(std::string_view json);

  bool is_null() const { return content_.index() == 0; }
  bool truth() const;
  std::int64_t integer() const;
  std::int64_t integer(std::int64_t lowest, std::int64_t highest) const;
  Ints integers() const;
  const std::string& string() const;
  const List& list() const;
  const Members& members() const;

  const JsonTree* find(std::string_view key) const;
  const JsonTree& at(std::string_view key) const;
  // An absent key reads as an empty list.
  const List& list_at(std::string_view key) const;
  // Fails on any other key: it may carry a meaning that this version would miss.
  void allow_only(std::initializer_list<std::string_view> keys) const;

 private:
  friend class JsonTreeBuilder;
  template <class T>
  const T& as(std::string_view expected) const;

  Content content_;
};

struct JsonTree::Member {
  std::string key;
  JsonTree value;
};

}  // namespace kvant::core
