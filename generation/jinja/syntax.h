#pragma once

#include "base/error.h"

// The part of Jinja that chat templates use, with `trim_blocks` and `lstrip_blocks` as Hugging Face
// sets them.
namespace kvant::core::generation::jinja {

struct Node {
  // With their children.
  enum class Kind : std::uint8_t {
    // Statements.
    block,         // statements
    literal_text,  // none
    print,         // value
    branch,        // condition, block, and so on; then perhaps one more block
    loop,          // tuple of names, items, condition, block, block for no items
    assignment,    // tuple of names or an attribute, value
    macro,         // block, then a name or a named argument for each parameter
    jump,          // none: `break` or `continue`
    // Expressions.
    absent,
    string,
    integer,
    name,
    tuple,           // items
    dictionary,      // key, value, and so on
    capture,         // block
    choice,          // condition, value if true, value if false
    unary,           // operand
    binary,          // left, right
    attribute,       // object
    item,            // object, index
    slice,           // object, start, end, step
    call,            // arguments; `text` names the function
    method,          // object, arguments
    filter,          // value, arguments
    test,            // value, arguments
    named_argument,  // value
  };

  Kind kind = Kind::absent;
  std::string text;  // a name, an operator or a string
  std::vector<Node> children;
  std::int64_t number = 0;
  int line = 0;
  int height = 1;
};

Node parse(std::string_view source);

}  // namespace kvant::core::generation::jinja
