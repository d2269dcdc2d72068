#include "generation/tokenizer.h"

#include <utf8.h>

#include "generation/limits.h"

namespace kvant::core::generation {

void check_text(std::string_view text) {
  if (text.size() > most_text_bytes)
    fail(Fault::limit, "the text has ", text.size(), " bytes; the limit is ", most_text_bytes);
  const auto* invalid = utf8::find_invalid(text.begin(), text.end());
  require(invalid == text.end(), "the text is not UTF-8 at byte ", invalid - text.begin());
}

Tokenizer::Tokenizer(const Metadata& metadata) : vocabulary_(metadata) {
  const std::string_view kind = metadata.word("tokenizer.ggml.model");
  if (vocabulary_.size() == 0) fail(Fault::unsupported, "it has no tokenizer");
  if (kind != "gpt2" && kind != "llama") {
    fail(Fault::unsupported, "its tokenizer (tokenizer.ggml.model) is ", quote(kind),
         " (supported: gpt2, llama)");
  }
  subwords_ = (kind == "gpt2" ? make_byte_pairs : make_sentence_pieces)(metadata, vocabulary_);
  const auto stated = metadata.integer("tokenizer.ggml.add_bos_token", 0, 1);
  adds_start_token_ = vocabulary_.start_token != no_token &&
                      (stated ? *stated != 0 : subwords_->usually_adds_start_token());
}

Tokens Tokenizer::encode(std::string_view text, bool with_controls) const {
  Tokens tokens;
  for (const auto& fragment : special_tokens_.partition(text, with_controls)) {
    if (fragment.token != no_token) {
      tokens.push_back(fragment.token);
    } else {
      check_text(fragment.text);  // a template or a token may have cut a character
      subwords_->encode(fragment.text, tokens);
    }
  }
  return tokens;
}

Tokens Tokenizer::encode_prompt(std::string_view text, bool with_controls) const {
  Tokens tokens = encode(text, with_controls);
  const Token start = vocabulary_.start_token;
  const bool lacks_start = tokens.empty() ? start != no_token  // there must be something to go on
                                          : adds_start_token_ && tokens[0] != start;
  if (lacks_start) tokens.insert(tokens.begin(), start);
  return tokens;
}

std::string Tokenizer::decode(Token token) const {
  using enum Vocabulary::Kind;
  // A model may have more logits than tokens.
  const auto kind = token < vocabulary_.size() ? vocabulary_.kind(token) : unused;
  if (kind == user_defined) return std::string(vocabulary_.spelling(token));
  return kind == normal || kind == byte ? subwords_->decode(token) : "";
}

}  // namespace kvant::core::generation
