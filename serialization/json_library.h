#pragma once

// nlohmann-json, as the library uses it: its parser's events and its writer for single values. Its
// own lists and objects allocate while they are destroyed, which would abort the host when memory
// runs out, so `Json` and `JsonTree` hold those. It is large, so include it in few files.

// The parser asserts that strtod read a whole number, which some host locales break.
#define JSON_ASSERT(condition) static_cast<void>(0)
#include <nlohmann/json.hpp>
