#pragma once

#include "base/error.h"

namespace kvant::core::generation::jinja {

struct Lexeme {
  enum class Kind : std::uint8_t { literal_text, word, string, integer, end };

  Kind kind = Kind::end;
  std::string text;  // a word is a name, an operator, or one of {{ }} {% %}
  int line = 0;
};

// The last is an `end`. Comments are gone, and so are the spaces that tags trim.
std::vector<Lexeme> split_into_lexemes(std::string_view source);

}  // namespace kvant::core::generation::jinja
