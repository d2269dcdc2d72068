#pragma once

#include <span>

#include "serialization/ini/ini_file.h"

namespace kvant::core::ini {

// Trimmed, whole, and not a comment.
struct Line {
  std::string text;
  std::int64_t number = 0;
};

struct ParsedLine {
  bool is_section = false;
  std::string name;  // of the section or the key, as written
  std::string value;
};

// Has iniparser parse the lines. Each must have the form `[...]`, or else hold an equals sign: it
// would print about any other. Its dictionary takes quadratic time, so give it about a hundred.
std::vector<ParsedLine> parse_lines(std::span<const Line> lines);

}  // namespace kvant::core::ini
