#pragma once

#include "generation/metadata.h"
#include "generation/string_index.h"

namespace kvant::core::generation {

using Token = std::int32_t;
using Tokens = std::vector<Token>;
inline constexpr Token no_token = -1;

// A model's tokens. It is empty for a model that has none.
class Vocabulary {
 public:
  // By GGUF's numbers.
  enum class Kind : std::uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

  explicit Vocabulary(const Metadata& metadata);

  Token size() const { return spellings_.size(); }
  // As the file has it, which for a normal token is not yet its text.
  std::string_view spelling(Token token) const { return spellings_[token]; }
  Kind kind(Token token) const { return kinds_[token]; }
  Token find(std::string_view spelling) const { return spellings_.find(spelling); }
  bool ends_text(Token token) const { return std::ranges::count(end_tokens_, token) > 0; }

  Token start_token = no_token;
  Token end_token = no_token;
  Token unknown_token = no_token;

 private:
  StringIndex spellings_;
  std::vector<Kind> kinds_;
  Tokens end_tokens_;
};

}  // namespace kvant::core::generation
