#pragma once

#include "generation/jinja/value.h"

// Jinja's operators, filters and tests, and Python's methods. Each fails with the name of one that
// is unknown. None takes much longer than it takes to read its operands and write its result.
namespace kvant::core::generation::jinja {

struct Arguments {
  Values positional;
  Variables named;

  // Undefined if it is not given.
  Value get(std::size_t index, std::string_view name = {}) const;
};

Value apply_operator(std::string_view name, const Value& left, const Value& right);
// Bounds that are undefined or none are open.
Value slice(const Value& value, const Value& start, const Value& end, const Value& step);
Value call_function(std::string_view name, const Arguments& arguments);
Value call_method(std::string_view name, const Value& object, const Arguments& arguments);
Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments);
bool passes_test(std::string_view name, const Value& value, const Value& argument);

}  // namespace kvant::core::generation::jinja
