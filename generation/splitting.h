#pragma once

#include <memory>

#include "base/error.h"

struct pcre2_real_code_8;

namespace kvant::core::generation {

// How a byte-level vocabulary cuts text into words, across which no token reaches.
class SplittingRule {
 public:
  // By GGUF's `tokenizer.ggml.pre`. It fails for one that is unknown.
  explicit SplittingRule(std::string_view name);

  // Of valid UTF-8.
  std::vector<std::string_view> split(std::string_view text) const;

  // What tokenizers with this rule also do: take a word that is a token whole, and begin a text
  // with the start token unless the file says otherwise.
  bool prefers_whole_words = false;

 private:
  std::vector<std::shared_ptr<pcre2_real_code_8>> patterns_;  // each splits the last one's words
};

}  // namespace kvant::core::generation
