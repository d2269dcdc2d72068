#include <algorithm>
#include <charconv>

#include "generation/jinja/lexer.h"
#include "generation/jinja/syntax.h"
#include "generation/limits.h"

// NOLINTBEGIN(misc-no-recursion): `Nesting` bounds it.
namespace kvant::core::generation::jinja {
namespace {

using Kind = Node::Kind;
using Words = std::initializer_list<std::string_view>;

class Parser {
 public:
  explicit Parser(std::string_view source) : lexemes_(split_into_lexemes(source)) {}

  Node run() { return block({}); }

 private:
  class Nesting {
   public:
    explicit Nesting(Parser& parser) : depth_(parser.depth_) { parser.check_depth(++depth_); }
    ~Nesting() { --depth_; }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;

   private:
    int& depth_;
  };

  void check_depth(int depth) const {
    if (depth > most_template_depth)
      fail(Fault::limit, "line ", peek().line, " nests deeper than ", most_template_depth);
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    fail(Fault::unsupported, "line ", peek().line, " has ",
         peek().kind == Lexeme::Kind::end ? "the end" : quote(peek().text), "; expected ",
         expected);
  }

  const Lexeme& peek(std::size_t ahead = 0) const {
    return lexemes_[std::min(next_ + ahead, lexemes_.size() - 1)];
  }
  const std::string& take() { return lexemes_[next_++].text; }
  bool sees(Words words, std::size_t ahead = 0) const {
    return peek(ahead).kind == Lexeme::Kind::word &&
           std::ranges::count(words, peek(ahead).text) > 0;
  }
  bool accept(std::string_view word) { return sees({word}) && ++next_ > 0; }
  void expect(std::string_view word) {
    if (!accept(word)) refuse(quote(word));
  }
  bool sees_name() const {
    const char first = peek().text[0];
    return peek().kind == Lexeme::Kind::word &&
           (first == '_' || ((first | 32) >= 'a' && (first | 32) <= 'z'));
  }
  std::string name() {
    if (!sees_name()) refuse("a name");
    return take();
  }

  void adopt(Node& parent, Node child) const {
    check_depth(parent.height = std::max(parent.height, child.height + 1));
    parent.children.push_back(std::move(child));
  }
  template <class... Children>
  Node node(Kind kind, std::string text = {}, Children... children) const {
    Node made{.kind = kind, .text = std::move(text), .line = peek().line};
    (adopt(made, std::move(children)), ...);
    return made;
  }

  // Stops before the word of the tag that ends it.
  Node block(Words ends) {
    const Nesting nesting(*this);
    Node list = node(Kind::block);
    while (peek().kind != Lexeme::Kind::end) {
      if (peek().kind == Lexeme::Kind::literal_text) {
        adopt(list, node(Kind::literal_text, take()));
      } else if (accept("{{")) {
        adopt(list, node(Kind::print, "", expression()));
        expect("}}");
      } else {
        expect("{%");
        if (sees(ends)) return list;
        adopt(list, statement());
        expect("%}");
      }
    }
    if (ends.size() > 0) refuse(*std::rbegin(ends));
    return list;
  }
  Node body(Words ends) {
    expect("%}");
    return block(ends);
  }
  Node body_until(std::string_view end) {
    Node list = body({end});
    take();
    return list;
  }

  Node statement() {
    if (accept("if")) return branch();
    if (accept("for")) return loop();
    if (accept("set")) return assignment();
    if (accept("macro")) return macro();
    if (accept("generation")) return body_until("endgeneration");
    if (!sees({"break", "continue"})) refuse("if, for, set, macro, break or continue");
    return node(Kind::jump, take());
  }

  Node branch() {
    Node made = node(Kind::branch);
    do {
      adopt(made, expression());
      adopt(made, body({"elif", "else", "endif"}));
    } while (accept("elif"));
    if (take() == "else") adopt(made, body_until("endif"));
    return made;
  }

  Node names() {
    Node tuple = node(Kind::tuple);
    do {
      adopt(tuple, node(Kind::name, name()));
    } while (accept(","));
    return tuple;
  }

  Node loop() {
    Node made = node(Kind::loop, "", names());
    expect("in");
    adopt(made, disjunction());
    adopt(made, accept("if") ? expression() : Node());
    adopt(made, body({"else", "endfor"}));
    adopt(made, take() == "else" ? body_until("endfor") : Node());
    return made;
  }

  Node assignment() {
    Node target = names();
    if (accept(".")) target = node(Kind::attribute, name(), std::move(target.children[0]));
    Node made = node(Kind::assignment, "", std::move(target));
    adopt(made, accept("=") ? expression() : node(Kind::capture, "", body_until("endset")));
    return made;
  }

  Node macro() {
    Node made = with_arguments(node(Kind::macro, name(), Node()));
    made.children[0] = body_until("endmacro");
    check_depth(made.height = std::max(made.height, made.children[0].height + 1));
    return made;
  }

  // Calls `item` for each of a list that may end with a comma.
  template <class Item>
  void items_until(std::string_view end, const Item& item) {
    while (!accept(end)) {
      item();
      if (!sees({end})) expect(",");
    }
  }

  Node with_arguments(Node call) {
    if (!accept("(")) return call;
    items_until(")", [&] {
      if (!sees({"="}, 1)) return adopt(call, expression());
      Node argument = node(Kind::named_argument, name());
      take();
      adopt(argument, expression());
      adopt(call, std::move(argument));
    });
    return call;
  }

  Node expression() {
    const Nesting nesting(*this);
    Node value = disjunction();
    while (accept("if")) {
      Node condition = disjunction();
      value = node(Kind::choice, "", std::move(condition), std::move(value),
                   accept("else") ? expression() : Node());
    }
    return value;
  }

  Node chain(Words operators, Node (Parser::*operand)()) {
    Node left = (this->*operand)();
    while (sees(operators)) {
      left = node(Kind::binary, take(), std::move(left));
      adopt(left, (this->*operand)());
    }
    return left;
  }
  Node disjunction() { return chain({"or"}, &Parser::conjunction); }
  Node conjunction() { return chain({"and"}, &Parser::negation); }
  Node negation() {
    if (!accept("not")) return comparison();
    const Nesting nesting(*this);
    return node(Kind::unary, "not", negation());
  }
  Node comparison() {
    Node left = sum();
    const bool is_negated = sees({"in"}, 1) && accept("not");
    if (!sees({"==", "!=", "<", "<=", ">", ">=", "in"})) return left;
    left = node(Kind::binary, take(), std::move(left));
    adopt(left, sum());
    return is_negated ? node(Kind::unary, "not", std::move(left)) : left;
  }
  Node sum() { return chain({"+", "-"}, &Parser::concatenation); }
  Node concatenation() { return chain({"~"}, &Parser::product); }
  Node product() { return chain({"*", "//", "%"}, &Parser::filtered); }

  Node filtered() {
    const bool is_negative = accept("-");
    Node value = with_suffixes(primary());
    if (is_negative) value = node(Kind::unary, "-", std::move(value));
    while (sees({"|", "is"})) {
      value = take() == "is"
                  ? test(std::move(value))
                  : with_suffixes(with_arguments(node(Kind::filter, name(), std::move(value))));
    }
    return value;
  }

  Node test(Node value) {
    const bool is_negated = accept("not");
    Node made = with_arguments(node(Kind::test, name(), std::move(value)));
    const bool has_bare_argument = peek().kind == Lexeme::Kind::string ||
                                   peek().kind == Lexeme::Kind::integer ||
                                   (sees_name() && !sees({"and", "or", "else", "if", "is"}));
    if (has_bare_argument) adopt(made, with_suffixes(primary()));
    return is_negated ? node(Kind::unary, "not", std::move(made)) : made;
  }

  Node with_suffixes(Node value) {
    while (sees({".", "["})) {
      if (take() == "[") {
        value = subscript(std::move(value));
      } else if (peek().kind == Lexeme::Kind::integer) {
        value = node(Kind::item, "", std::move(value), primary());
      } else {
        const Kind kind = sees({"("}, 1) ? Kind::method : Kind::attribute;
        value = with_arguments(node(kind, name(), std::move(value)));
      }
    }
    return value;
  }

  Node subscript(Node value) {
    const auto bound = [&] { return sees({":", "]"}) ? Node() : expression(); };
    Node made = node(Kind::item, "", std::move(value), bound());
    if (accept(":")) {
      made.kind = Kind::slice;
      adopt(made, bound());
      adopt(made, accept(":") ? bound() : Node());
    }
    expect("]");
    return made;
  }

  Node primary() {
    Node made = node(Kind::tuple);
    if (peek().kind == Lexeme::Kind::string) {
      made.kind = Kind::string;
      while (peek().kind == Lexeme::Kind::string) made.text += take();
    } else if (peek().kind == Lexeme::Kind::integer) {
      const std::string_view digits = peek().text;
      if (digits.size() > 9) refuse("a smaller number");
      if (sees({"."}, 1)) refuse("a whole number");
      std::from_chars(digits.begin(), digits.end(), made.number);
      made.kind = Kind::integer;
      take();
    } else if (accept("[")) {
      items_until("]", [&] { adopt(made, expression()); });
    } else if (accept("{")) {
      made.kind = Kind::dictionary;
      items_until("}", [&] {
        adopt(made, expression());
        expect(":");
        adopt(made, expression());
      });
    } else if (accept("(")) {
      bool is_tuple = false;
      items_until(")", [&] {
        adopt(made, expression());
        is_tuple = is_tuple || sees({","});
      });
      if (!is_tuple && !made.children.empty()) return std::move(made.children[0]);
    } else {
      if (!sees_name()) refuse("a value");
      const Kind kind = sees({"("}, 1) ? Kind::call : Kind::name;
      return with_arguments(node(kind, take()));
    }
    return made;
  }

  std::vector<Lexeme> lexemes_;
  std::size_t next_ = 0;
  int depth_ = 0;
};

}  // namespace

Node parse(std::string_view source) {
  if (source.size() > most_template_bytes)
    fail(Fault::limit, "it has ", source.size(), " bytes; the limit is ", most_template_bytes);
  return Parser(source).run();
}

}  // namespace kvant::core::generation::jinja
// NOLINTEND(misc-no-recursion)
