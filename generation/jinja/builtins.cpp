#include "generation/jinja/builtins.h"

#include <utf8.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "generation/limits.h"

// NOLINTBEGIN(misc-no-recursion): `map` calls another filter, with fewer arguments.
namespace kvant::core::generation::jinja {
namespace {

using Type = Value::Type;

constexpr std::int64_t most_items = 1 << 18;

[[noreturn]] void refuse_name(const char* kind, std::string_view name) {
  fail(Fault::unsupported, "the ", kind, " ", quote(name), " is not supported");
}

void check_size(std::size_t size, std::int64_t most) {
  if (std::cmp_greater(size, most)) fail(Fault::limit, "a value is longer than ", most);
}

bool is_given(const Value& value) { return !value.is(Type::undefined) && !value.is(Type::none); }

// Takes linear time, as `std::string::find` does not.
std::size_t position_of(std::string_view part, std::string_view whole) {
  const void* found = memmem(whole.data(), whole.size(), part.data(), part.size());
  return found != nullptr ? static_cast<const char*>(found) - whole.data() : std::string_view::npos;
}

bool is_python_space(std::string_view character) {
  constexpr std::string_view spaces =
      " \t\n\v\f\r\x1c\x1d\x1e\x1f\u0085\u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006"
      "\u2007\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000";
  return spaces.find(character) != std::string_view::npos;
}

Value stripped(std::string_view rest, const Value& set, bool at_start, bool at_end) {
  if (is_given(set)) check_size(set.string().size(), 256);
  const auto is_dropped = [&](std::string_view character) {
    return utf8::is_valid(character.begin(), character.end()) &&
           (is_given(set) ? set.string().find(character) != std::string::npos
                          : is_python_space(character));
  };
  for (std::size_t size = 1; at_start && size <= std::min<std::size_t>(rest.size(), 4); ++size) {
    if (is_dropped(rest.substr(0, size))) rest.remove_prefix(std::exchange(size, 0));
  }
  for (std::size_t size = 1; at_end && size <= std::min<std::size_t>(rest.size(), 4); ++size) {
    if (is_dropped(rest.substr(rest.size() - size))) rest.remove_suffix(std::exchange(size, 0));
  }
  return Value(std::string(rest));
}

Values split(std::string_view rest, const std::string& separator, const Value& most) {
  if (separator.empty()) fail(Fault::unsupported, "a separator is empty");
  Values parts;
  for (std::size_t end = 0; !(is_given(most) && std::ssize(parts) == most.integer()) &&
                            (end = position_of(separator, rest)) != std::string_view::npos;) {
    check_size(parts.size(), most_items);
    parts.emplace_back(std::string(rest.substr(0, end)));
    rest.remove_prefix(end + separator.size());
  }
  parts.emplace_back(std::string(rest));
  return parts;
}

Value joined(const Values& items, const std::string& separator) {
  std::string whole;
  for (const Value& item : items) {
    whole.append(&item != items.data() ? separator : "") += item.shown();
    check_size(whole.size(), most_template_work / 8);
  }
  return Value(std::move(whole));
}

// Only of ASCII, since templates do this to roles.
Value with_case(std::string string, std::size_t capitals) {
  for (std::size_t i = 0; i < string.size(); ++i) {
    const char small = static_cast<char>(string[i] | 32);
    if (small >= 'a' && small <= 'z')
      string[i] = static_cast<char>(small - (i < capitals ? 32 : 0));
  }
  return Value(std::move(string));
}

bool contains(const Value& whole, const Value& part) {
  if (whole.is(Type::string))
    return part.string().empty() || position_of(part.string(), whole.string()) != std::string::npos;
  return std::ranges::count(whole.items(), part) > 0;
}

Value arithmetic(std::string_view name, std::int64_t a, std::int64_t b) {
  std::int64_t result = name == "+" ? a + b : (name == "-" ? a - b : a * b);
  if (name == "//" || name == "%") {
    if (b == 0) fail(Fault::unsupported, "it divides by zero");
    const std::int64_t remainder = (a % b + b) % b;
    result = name == "%" ? remainder : (a - remainder) / b;
  }
  if (std::abs(result) > INT32_MAX) fail(Fault::limit, "the number ", result, " is too large");
  return Value(result);
}

Value string_method(std::string_view name, const std::string& string, const Arguments& arguments) {
  const Value first = arguments.get(0);
  if (name == "strip" || name == "lstrip" || name == "rstrip")
    return stripped(string, first, name[0] != 'r', name[0] != 'l');
  if (name == "startswith" || name == "endswith") {
    const auto fits = [&](const Value& part) {
      return name[0] == 's' ? string.starts_with(part.string()) : string.ends_with(part.string());
    };
    return Value::truth(first.is(Type::list) ? std::ranges::any_of(first.items(), fits)
                                             : fits(first));
  }
  if (name == "split")
    return Value::list(split(string, first.string(), arguments.get(1, "maxsplit")));
  if (name == "replace")
    return joined(split(string, first.string(), arguments.get(2)), arguments.get(1).string());
  if (name == "join") return joined(first.items(), string);
  if (name == "lower" || name == "upper") return with_case(string, name == "upper" ? SIZE_MAX : 0);
  if (name == "capitalize" || name == "title") return with_case(string, 1);
  refuse_name("method", name);
}

// select, reject, selectattr and rejectattr.
Value selected(std::string_view name, const Value& value, const Arguments& arguments) {
  const std::size_t first = name.ends_with("attr") ? 1 : 0;
  const Value test = arguments.get(first);
  check_size(arguments.get(first + 1).weight(), 4096);
  Values items = value.items();
  std::erase_if(items, [&](const Value& item) {
    const Value subject = first > 0 ? item.at(arguments.get(0)) : item;
    const bool passes = is_given(test)
                            ? passes_test(test.string(), subject, arguments.get(first + 1))
                            : subject.is_true();
    return passes != name.starts_with("select");
  });
  return Value::list(std::move(items));
}

Value mapped(const Value& value, const Arguments& arguments) {
  const Value attribute = arguments.get(SIZE_MAX, "attribute");
  Values items = value.items();
  for (Value& item : items)
    item = is_given(attribute) ? item.at(attribute)
                               : apply_filter(arguments.get(0).string(), item, {});
  return Value::list(std::move(items));
}

}  // namespace

Value Arguments::get(std::size_t index, std::string_view name) const {
  if (index < positional.size()) return positional[index];
  const auto found = named.find(name);
  return found != named.end() ? found->second : Value();
}

Value apply_operator(std::string_view name, const Value& left, const Value& right) {
  if (name == "==" || name == "!=") return Value::truth((left == right) == (name == "=="));
  if (name == "in") return Value::truth(contains(right, left));
  if (name == "~") return Value(left.shown() + right.shown());
  if (name[0] == '<' || name[0] == '>') {
    const auto order = left.is(Type::string) ? left.string() <=> right.string()
                                             : left.integer() <=> right.integer();
    return Value::truth(std::is_eq(order) ? name.size() == 2
                                          : std::is_lt(order) == (name[0] == '<'));
  }
  if (name == "+" && left.is(Type::string)) return Value(left.string() + right.string());
  if (name == "+" && left.is(Type::list) && right.is(Type::list)) {
    Values items = left.items();
    std::ranges::copy(right.items(), std::back_inserter(items));
    return Value::list(std::move(items));
  }
  return arithmetic(name, left.integer(), right.integer());
}

Value slice(const Value& value, const Value& start, const Value& end, const Value& step) {
  const Values items = value.items();
  const std::int64_t size = std::ssize(items);
  const std::int64_t stride = is_given(step) ? step.integer() : 1;
  if (stride == 0) fail(Fault::unsupported, "a slice has a step of 0");
  const std::int64_t lowest = stride > 0 ? 0 : -1;
  const auto place = [&](const Value& bound, bool is_low) {
    if (!is_given(bound)) return is_low ? lowest : lowest + size;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? size : 0), lowest, lowest + size);
  };
  Values chosen;
  const std::int64_t last = place(end, stride < 0);
  for (std::int64_t i = place(start, stride > 0); stride > 0 ? i < last : i > last; i += stride)
    chosen.push_back(items[i]);
  return value.is(Type::string) ? joined(chosen, "") : Value::list(std::move(chosen));
}

Value call_function(std::string_view name, const Arguments& arguments) {
  if (name == "raise_exception")
    fail(Fault::invalid_argument, "it refuses the messages: ", quote(arguments.get(0).shown()));
  if (name == "namespace") {
    Value made = Value::name_space();
    for (const auto& [key, value] : arguments.named) made.set(key, value);
    return made;
  }
  if (name != "range") refuse_name("function", name);
  const std::size_t count = arguments.positional.size();
  const std::int64_t end = arguments.get(count > 1 ? 1 : 0).integer();
  const std::int64_t step = count > 2 ? arguments.get(2).integer() : 1;
  Values numbers;
  for (std::int64_t i = count > 1 ? arguments.get(0).integer() : 0; step > 0 ? i < end : i > end;
       i += step) {
    check_size(numbers.size(), most_items);
    numbers.emplace_back(i);
  }
  return Value::list(std::move(numbers));
}

Value call_method(std::string_view name, const Value& object, const Arguments& arguments) {
  if (object.is(Type::string)) return string_method(name, object.string(), arguments);
  if (name == "get") {
    Value found = object.at(arguments.get(0));
    if (!found.is(Type::undefined)) return found;
    return arguments.positional.size() > 1 ? arguments.get(1) : Value::none();
  }
  if (name != "keys" && name != "values" && name != "items") refuse_name("method", name);
  Values items;
  for (const std::string& word : object.keys()) {
    const Value key(word);
    items.push_back(name == "items" ? Value::list({key, object.at(key)})
                                    : (name == "keys" ? key : object.at(key)));
  }
  return Value::list(std::move(items));
}

Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments) {
  if (name == "length" || name == "count") return Value(value.size());
  if (name == "safe") return value;
  if (name == "string") return Value(value.shown());
  if (name == "tojson" && !is_given(arguments.get(0, "indent"))) return Value(value.shown(true));
  if (name == "trim") return stripped(value.shown(), arguments.get(0), true, true);
  if (name == "default" || name == "d") {
    const bool is_missing =
        arguments.get(1, "boolean").is_true() ? !value.is_true() : value.is(Type::undefined);
    return is_missing ? arguments.get(0, "default_value") : value;
  }
  if (name == "list") return Value::list(value.items());
  if (name == "first" || name == "last")
    return Value::list(value.items()).at(Value(name == "first" ? 0 : -1));
  if (name == "reverse") return slice(value, {}, {}, Value(-1));
  if (name == "join") return joined(value.items(), arguments.get(0, "d").shown());
  if (name == "items") return call_method(name, value, {});
  if (name == "map") return mapped(value, arguments);
  for (const std::string_view known : {"select", "reject", "selectattr", "rejectattr"}) {
    if (name == known) return selected(name, value, arguments);
  }
  for (const std::string_view known : {"lower", "upper", "capitalize", "title", "replace"}) {
    if (name == known) return string_method(name, value.shown(), arguments);
  }
  refuse_name("filter", name);
}

bool passes_test(std::string_view name, const Value& value, const Value& argument) {
  constexpr std::pair<std::string_view, Type> types[] = {
      {"undefined", Type::undefined}, {"none", Type::none},     {"boolean", Type::boolean},
      {"integer", Type::integer},     {"string", Type::string}, {"mapping", Type::dictionary}};
  for (const auto& [word, type] : types) {
    if (name == word) return value.is(type);
  }
  if (name == "defined") return !value.is(Type::undefined);
  if (name == "number") return value.is(Type::integer) || value.is(Type::boolean);
  if (name == "true" || name == "false")
    return value.is(Type::boolean) && value.is_true() == (name == "true");
  if (name == "iterable" || name == "sequence") {
    return value.is(Type::undefined) || value.is(Type::string) || value.is(Type::list) ||
           value.is(Type::dictionary);
  }
  if (name == "odd" || name == "even") return (value.integer() % 2 != 0) == (name == "odd");
  if (name == "equalto" || name == "eq" || name == "==") return value == argument;
  if (name == "ne" || name == "!=") return value != argument;
  if (name == "in") return contains(argument, value);
  refuse_name("test", name);
}

}  // namespace kvant::core::generation::jinja
// NOLINTEND(misc-no-recursion)
