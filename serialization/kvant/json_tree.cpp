#include "serialization/kvant/json_tree.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"
#include "serialization/json_library.h"

namespace kvant::core {

// Takes the parser's events, which come without recursion.
class JsonTreeBuilder {
 public:
  JsonTree take() { return std::move(root_); }

  bool null() { return add(std::monostate()); }
  bool boolean(bool truth) { return add(truth); }
  bool number_integer(std::int64_t number) { return add(number); }
  bool number_unsigned(std::uint64_t number) {
    return number > INT64_MAX ? null() : add(static_cast<std::int64_t>(number));
  }
  bool number_float(double /*number*/, const std::string& /*digits*/) { return null(); }
  bool string(const std::string& string) { return add(string); }
  bool binary(const nlohmann::json::binary_t& /*bytes*/) { return null(); }
  bool start_array(std::size_t /*size*/) { return open(JsonTree::List()); }
  bool start_object(std::size_t /*size*/) { return open(JsonTree::Members()); }

  bool key(const std::string& key) {
    std::get<JsonTree::Members>(open_.back()->content_).push_back({key});
    return true;
  }

  bool end_array() {
    open_.pop_back();
    return true;
  }

  bool end_object() {
    auto& members = std::get<JsonTree::Members>(open_.back()->content_);
    std::sort(members.begin(), members.end(),
              [](const auto& a, const auto& b) { return a.key < b.key; });
    const auto twice =
        std::adjacent_find(members.begin(), members.end(),
                           [](const auto& a, const auto& b) { return a.key == b.key; });
    if (twice != members.end())
      fail(Fault::bad_file, "the key ", quote(twice->key), " is repeated");
    return end_array();
  }

  static bool parse_error(std::size_t position, const std::string& /*token*/,
                          const std::exception& /*error*/) {
    fail(Fault::bad_file, "its JSON is damaged at byte ", position);
  }

 private:
  JsonTree& next_place() {
    if (open_.empty()) return root_;
    JsonTree::Content& parent = open_.back()->content_;
    if (auto* list = std::get_if<JsonTree::List>(&parent)) return list->emplace_back();
    return std::get<JsonTree::Members>(parent).back().value;
  }

  bool add(JsonTree::Content content) {
    next_place().content_ = std::move(content);
    return true;
  }

  bool open(JsonTree::Content content) {
    if (open_.size() == max_nesting) {
      fail(Fault::limit, "its JSON is nested over ", max_nesting, " deep");
    }
    open_.push_back(&next_place());
    open_.back()->content_ = std::move(content);
    return true;
  }

  JsonTree root_;
  std::vector<JsonTree*> open_;
};

JsonTree JsonTree::parse(std::string_view json) {
  JsonTreeBuilder builder;
  // `json::sax_parse` does just this, but also links the readers of five binary formats.
  using Input = nlohmann::detail::iterator_input_adapter<const char*>;
  using Parser = nlohmann::detail::parser<nlohmann::json, Input>;
  Parser(Input(json.data(), json.data() + json.size())).sax_parse(&builder);
  return builder.take();
}

template <class T>
const T& JsonTree::as(std::string_view expected) const {
  constexpr const char* kinds[] = {"null or a fraction", "a boolean", "an integer",
                                   "a string",           "a list",    "an object"};
  const T* value = std::get_if<T>(&content_);
  if (value == nullptr) {
    fail(Fault::bad_file, "found ", kinds[content_.index()], "; expected ", expected);
  }
  return *value;
}

bool JsonTree::truth() const { return as<bool>("true or false"); }
std::int64_t JsonTree::integer() const { return as<std::int64_t>("an integer"); }
const std::string& JsonTree::string() const { return as<std::string>("a string"); }
const JsonTree::List& JsonTree::list() const { return as<List>("a list"); }
const JsonTree::Members& JsonTree::members() const { return as<Members>("an object"); }

std::int64_t JsonTree::integer(std::int64_t lowest, std::int64_t highest) const {
  const std::int64_t number = integer();
  if (number < lowest || number > highest) {
    fail(Fault::bad_file, "found ", number, "; expected ", lowest, " to ", highest);
  }
  return number;
}

Ints JsonTree::integers() const {
  Ints numbers;
  numbers.reserve(list().size());
  for (const JsonTree& item : list()) numbers.push_back(item.integer());
  return numbers;
}

const JsonTree* JsonTree::find(std::string_view key) const {
  const auto found =
      std::lower_bound(members().begin(), members().end(), key,
                       [](const Member& member, std::string_view k) { return member.key < k; });
  return found != members().end() && found->key == key ? &found->value : nullptr;
}

const JsonTree& JsonTree::at(std::string_view key) const {
  const JsonTree* value = find(key);
  if (value == nullptr) fail(Fault::bad_file, "the key ", quote(key), " is missing");
  return *value;
}

const JsonTree::List& JsonTree::list_at(std::string_view key) const {
  static const List nothing;
  const JsonTree* value = find(key);
  return value != nullptr ? value->list() : nothing;
}

void JsonTree::allow_only(std::initializer_list<std::string_view> keys) const {
  for (const Member& member : members()) {
    if (std::find(keys.begin(), keys.end(), member.key) != keys.end()) continue;
    fail(Fault::unsupported, "the key ", quote(member.key),
         " is unknown; a newer Kvant may have written it");
  }
}

}  // namespace kvant::core
