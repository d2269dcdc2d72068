#include <charconv>

#include "generation/merging.h"
#include "generation/subwords.h"

// SentencePiece's BPE: neighbours join if they make a token, the one with the best score first.
namespace kvant::core::generation {
namespace {

constexpr std::string_view space_mark = "\u2581";

class SentencePieces final : public Subwords {
 public:
  SentencePieces(const Metadata& metadata, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        scores_(metadata.numbers("tokenizer.ggml.scores")),
        adds_space_(metadata.integer("tokenizer.ggml.add_space_prefix", 0, 1) != 0) {
    if (scores_.empty()) scores_.resize(vocabulary.size());
    if (std::ssize(scores_) != vocabulary.size())
      fail(Fault::bad_file, "it has ", vocabulary.size(), " tokens, but ", scores_.size(),
           " scores");
  }

  void encode(std::string_view text, Tokens& tokens) const override {
    std::string marked(adds_space_ ? space_mark : "");
    for (const char& byte : text) marked += byte == ' ' ? space_mark : std::string_view(&byte, 1);
    const MergeRank rank_of = [&](std::string_view left, std::string_view right) {
      const Token token = find({left.begin(), right.end()});
      return token != no_token ? std::optional(-scores_[token]) : std::nullopt;
    };
    for (const std::string_view piece : merge_characters(marked, rank_of)) {
      if (const Token token = find(piece); token != no_token) {
        tokens.push_back(token);
      } else {
        add_bytes(piece, tokens);
      }
    }
  }

  std::string decode(Token token) const override {
    std::string bytes(vocabulary_.spelling(token));
    if (vocabulary_.kind(token) == Vocabulary::Kind::byte && bytes.size() == 6) {
      std::uint8_t byte = 0;
      std::from_chars(&bytes[3], &bytes[5], byte, 16);
      return {static_cast<char>(byte)};
    }
    for (std::size_t at = 0; (at = bytes.find(space_mark, at)) != std::string::npos;)
      bytes.replace(at, space_mark.size(), " ");
    return bytes;
  }

  bool adds_space() const override { return adds_space_; }
  bool usually_adds_start_token() const override { return true; }

 private:
  // Text must not come out as a control token, or as a byte's.
  Token find(std::string_view piece) const {
    using enum Vocabulary::Kind;
    const Token token = vocabulary_.find(piece);
    const auto kind = token != no_token ? vocabulary_.kind(token) : unknown;
    return kind == control || kind == unknown || kind == byte ? no_token : token;
  }

  void add_bytes(std::string_view character, Tokens& tokens) const {
    constexpr std::string_view digits = "0123456789ABCDEF";
    for (const char byte : character) {
      const Token token = vocabulary_.find(
          std::string{'<', '0', 'x', digits[byte >> 4 & 15], digits[byte & 15], '>'});
      if (token == no_token && vocabulary_.unknown_token == no_token)
        fail(Fault::unsupported, "the model has no token for ", quote(character));
      if (token == no_token) return tokens.push_back(vocabulary_.unknown_token);
      tokens.push_back(token);
    }
  }

  const Vocabulary& vocabulary_;
  std::vector<float> scores_;
  bool adds_space_;
};

}  // namespace

std::unique_ptr<Subwords> make_sentence_pieces(const Metadata& metadata,
                                               const Vocabulary& vocabulary) {
  return std::make_unique<SentencePieces>(metadata, vocabulary);
}

}  // namespace kvant::core::generation
