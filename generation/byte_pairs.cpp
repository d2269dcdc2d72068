#include <utf8.h>

#include <array>

#include "generation/merging.h"
#include "generation/splitting.h"
#include "generation/subwords.h"

// Byte-level BPE, as GPT-2 has it.
namespace kvant::core::generation {
namespace {

// Tokens are spelled with a visible character for each byte: its own in Latin-1, or else one of
// those that follow.
constexpr std::array<char16_t, 256> byte_characters = [] {
  std::array<char16_t, 256> characters{};
  char16_t spare = 256;
  for (char16_t byte = 0; byte < 256; ++byte) {
    const bool is_visible = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    characters[byte] = is_visible ? byte : spare++;
  }
  return characters;
}();

class BytePairs final : public Subwords {
 public:
  BytePairs(const Metadata& metadata, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        rule_(metadata.word("tokenizer.ggml.pre")),
        merges_(metadata.strings("tokenizer.ggml.merges"), StringIndex::Winner::first) {}

  void encode(std::string_view text, Tokens& tokens) const override {
    std::string spelling;
    std::string pair;
    const MergeRank rank_of = [&](std::string_view left, std::string_view right) {
      const std::int32_t rank = merges_.find(pair.assign(left).append(" ").append(right));
      return rank >= 0 ? std::optional(static_cast<float>(rank)) : std::nullopt;
    };
    const auto add = [&](std::string_view piece) {
      const Token token = vocabulary_.find(piece);
      // Text must not come out as a control token, whatever the merges make of it.
      if (token == no_token || vocabulary_.kind(token) == Vocabulary::Kind::control) return false;
      tokens.push_back(token);
      return true;
    };
    for (const std::string_view word : rule_.split(text)) {
      spelling.clear();
      for (const char byte : word)
        utf8::unchecked::append(byte_characters[byte & 0xff], std::back_inserter(spelling));
      if (rule_.prefers_whole_words && add(spelling)) continue;
      for (const std::string_view piece : merge_characters(spelling, rank_of)) {
        if (add(piece)) continue;
        // A few vocabularies lack some bytes, and their models were trained without them.
        for (const std::string_view single : characters_of(piece)) add(single);
      }
    }
  }

  std::string decode(Token token) const override {
    const std::string_view spelling = vocabulary_.spelling(token);
    if (!utf8::is_valid(spelling.begin(), spelling.end())) return std::string(spelling);
    std::string bytes;
    for (const char* at = spelling.begin(); at != spelling.end();) {
      const char* start = at;
      const auto* found = std::ranges::find(byte_characters, utf8::unchecked::next(at));
      if (found == byte_characters.end()) {
        bytes.append(start, at);
      } else {
        bytes += static_cast<char>(found - byte_characters.begin());
      }
    }
    return bytes;
  }

  bool usually_adds_start_token() const override { return rule_.prefers_whole_words; }

 private:
  static std::vector<std::string_view> characters_of(std::string_view piece) {
    return merge_characters(piece, [](auto /*left*/, auto /*right*/) { return std::nullopt; });
  }

  const Vocabulary& vocabulary_;
  SplittingRule rule_;
  StringIndex merges_;
};

}  // namespace

std::unique_ptr<Subwords> make_byte_pairs(const Metadata& metadata, const Vocabulary& vocabulary) {
  return std::make_unique<BytePairs>(metadata, vocabulary);
}

}  // namespace kvant::core::generation
