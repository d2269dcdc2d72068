#pragma once

#include <span>

#include "generation/jinja/syntax.h"
#include "generation/tokenizer.h"

namespace kvant::core::generation {

struct Message {
  std::string role;
  std::string content;
};

// A model's chat template, which is Jinja.
class ChatFormat {
 public:
  static constexpr const char* key = "tokenizer.chat_template";

  // The tokenizer must outlive it.
  ChatFormat(std::string_view source, const Tokenizer& tokenizer);

  // The conversation so far, and the opening of the assistant's turn. What the messages spell stays
  // text.
  Tokens encode(std::span<const Message> messages) const;

 private:
  std::string render(std::span<const Message> messages) const;

  const Tokenizer& tokenizer_;
  jinja::Node template_;
};

}  // namespace kvant::core::generation
