#pragma once

#include "generation/vocabulary.h"

namespace kvant::core::generation {

// No UTF-8 has this byte. In front of a control token's spelling, it keeps that text.
inline constexpr char text_guard = '\xff';

// Finds the tokens that are matched whole, before a text is split: user-defined ones always, and
// control tokens where they are asked for.
class SpecialTokens {
 public:
  // A special token, or else the text between two, without its guards.
  struct Fragment {
    Token token = no_token;
    std::string text;
  };

  explicit SpecialTokens(const Vocabulary& vocabulary);

  // Longer tokens are taken first, wherever they stand.
  std::vector<Fragment> partition(std::string_view text, bool with_controls) const;
  // Guards each control token, and the beginning of one that later text could complete.
  std::string guarded(std::string_view text) const;

 private:
  struct Match {
    Token longest = no_token;
    std::size_t common = 0;  // how many bytes are the beginning of some token
  };

  Match match(const Tokens& sorted, std::string_view text) const;

  const Vocabulary& vocabulary_;
  Tokens controls_;
  Tokens user_defined_;
};

}  // namespace kvant::core::generation
