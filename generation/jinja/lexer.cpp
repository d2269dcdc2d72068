#include "generation/jinja/lexer.h"

#include <utf8.h>

#include <algorithm>
#include <charconv>

namespace kvant::core::generation::jinja {
namespace {

constexpr std::string_view blanks = " \t\n\v\f\r";
constexpr std::string_view decimal_digits = "0123456789";
constexpr std::string_view name_characters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

// As Jinja reads a template: every line ends in \n, but the last.
std::string with_plain_line_ends(std::string_view source) {
  std::string plain;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) plain += source[i] == '\r' ? '\n' : source[i];
  }
  if (plain.ends_with('\n')) plain.pop_back();
  return plain;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(with_plain_line_ends(source)), rest_(source_) {}

  std::vector<Lexeme> run() {
    while (!rest_.empty()) {
      read_text();
      if (accept("{#")) {
        const std::size_t end = rest_.find("#}");
        if (end == std::string_view::npos) refuse("a comment does not end");
        take(end - (end > 0 && rest_[end - 1] == '-' ? 1 : 0));
        accept_end("#}");
      } else if (!rest_.empty()) {
        read_tag();
      }
    }
    add(Lexeme::Kind::end, "");
    return std::move(lexemes_);
  }

 private:
  [[noreturn]] void refuse(const std::string& cause) const {
    fail(Fault::unsupported, "line ", line_, ": ", cause);
  }

  void add(Lexeme::Kind kind, std::string_view text) {
    lexemes_.push_back({kind, std::string(text), line_});
  }

  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::string_view take_any_of(std::string_view set) { return take(rest_.find_first_not_of(set)); }
  bool accept(std::string_view start) {
    return rest_.starts_with(start) && !take(start.size()).empty();
  }

  void read_text() {
    const bool starts_line = rest_.begin() == source_.data() || rest_.begin()[-1] == '\n';
    std::size_t size = 0;
    while ((size = rest_.find('{', size)) != std::string_view::npos &&
           rest_.substr(size + 1, 1).find_first_of("{%#") != 0)
      ++size;
    std::string_view text = take(size);
    const std::string_view sign = rest_.substr(std::min<std::size_t>(2, rest_.size()), 1);
    if (sign == "-") {
      text = text.substr(0, text.find_last_not_of(blanks) + 1);
    } else if (!rest_.empty() && rest_[1] != '{' && sign != "+") {
      const std::size_t indent = text.find_last_not_of(" \t") + 1;
      if (indent > 0 ? text[indent - 1] == '\n' : starts_line) text = text.substr(0, indent);
    }
    if (!text.empty()) add(Lexeme::Kind::literal_text, text);
  }

  bool accept_end(const std::string& end) {
    if (accept("-" + end)) return take_any_of(blanks), true;
    if (end != "}}" && accept("+" + end)) return true;
    if (!accept(end)) return false;
    if (end != "}}") accept("\n");
    return true;
  }

  void read_tag() {
    const std::string end = rest_[1] == '{' ? "}}" : "%}";
    add(Lexeme::Kind::word, take(2));
    if (!accept("-")) accept("+");
    for (int braces = 0; take_any_of(blanks), braces > 0 || !accept_end(end);) {
      if (rest_.empty()) refuse("a tag does not end");
      braces += rest_[0] == '{' ? 1 : (rest_[0] == '}' ? -1 : 0);
      read_lexeme();
    }
    add(Lexeme::Kind::word, end);
  }

  void read_lexeme() {
    if (rest_[0] == '\'' || rest_[0] == '"') return read_string();
    if (const auto digits = take_any_of(decimal_digits); !digits.empty())
      return add(Lexeme::Kind::integer, digits);
    if (const auto name = take_any_of(name_characters); !name.empty())
      return add(Lexeme::Kind::word, name);
    for (const std::string_view pair : {"==", "!=", "<=", ">=", "//"}) {
      if (accept(pair)) return add(Lexeme::Kind::word, pair);
    }
    add(Lexeme::Kind::word, take(1));
  }

  void read_string() {
    const std::string_view quote_mark = take(1);
    std::string string;
    while (!accept(quote_mark)) {
      if (rest_.empty()) refuse("a string does not end");
      if (accept("\\")) {
        read_escape(string);
      } else {
        string += take(1);
      }
    }
    add(Lexeme::Kind::string, string);
  }

  void read_escape(std::string& string) {
    const std::string_view letter = take(1);
    const std::size_t simple = std::string_view("ntr\\'\"").find(letter);
    if (simple != std::string_view::npos) {
      string += "\n\t\r\\'\""[simple];
    } else if (letter == "x" || letter == "u") {
      const std::string_view digits = take(letter == "x" ? 2 : 4);
      std::uint16_t point = 0;
      if (std::from_chars(digits.begin(), digits.end(), point, 16).ptr != digits.end())
        refuse(core::text("the escape ", quote(digits), " is no number"));
      utf8::unchecked::append(point, std::back_inserter(string));
    } else if (letter != "\n") {
      string.append("\\").append(letter);
    }
  }

  std::string source_;
  std::string_view rest_;
  int line_ = 1;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> split_into_lexemes(std::string_view source) { return Lexer(source).run(); }

}  // namespace kvant::core::generation::jinja
