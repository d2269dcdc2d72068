#pragma once

#include "generation/special_tokens.h"
#include "generation/subwords.h"

namespace kvant::core::generation {

// Fails, naming the byte, unless it is UTF-8 and within the limit for a prompt.
void check_text(std::string_view text);

// A model's tokenizer. It fails for a model that has none, or one of an unknown kind.
class Tokenizer {
 public:
  explicit Tokenizer(const Metadata& metadata);
  Tokenizer(const Tokenizer&) = delete;
  Tokenizer& operator=(const Tokenizer&) = delete;

  const Vocabulary& vocabulary() const { return vocabulary_; }
  const SpecialTokens& special_tokens() const { return special_tokens_; }
  bool adds_space() const { return subwords_->adds_space(); }

  // The text has passed `check_text`, though it may have been guarded since.
  Tokens encode(std::string_view text, bool with_controls) const;
  // The same, beginning with one start token if the model expects that.
  Tokens encode_prompt(std::string_view text, bool with_controls) const;
  // Bytes, which need not be whole characters. A control token has none.
  std::string decode(Token token) const;

 private:
  Vocabulary vocabulary_;
  std::unique_ptr<Subwords> subwords_;
  SpecialTokens special_tokens_{vocabulary_};
  bool adds_start_token_ = false;
};

}  // namespace kvant::core::generation
