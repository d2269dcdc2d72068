#pragma once

#include <atomic>

#include "generation/chat_format.h"
#include "generation/sampler.h"
#include "generation/text_stream.h"

namespace kvant::core::generation {

// A language model with its cache.
class Decoder {
 public:
  virtual ~Decoder() = default;

  virtual std::int64_t vocabulary_size() const = 0;
  // Makes room for so many tokens in all, and keeps what the cache holds.
  virtual void reserve(std::int64_t tokens) = 0;
  // Puts the tokens into the cache from `position` on, and gives the last one's logits. These last
  // until the next call.
  virtual std::span<const float> feed(std::span<const Token> tokens, std::int64_t position) = 0;
};

struct GenerationOptions {
  SamplingOptions sampling;
  std::int64_t most_new_tokens = 0;  // 0: no limit
  std::int64_t context_tokens = 0;   // 0: the model's
  std::vector<std::string> stop_words;
  bool parses_control_tokens = false;  // in a plain text
  bool ignores_end = false;
};

enum class Stop : std::uint8_t { not_yet, end, word, length, context_full, cancelled };

// The decoding loop. The cache outlives a generation, so the next one computes only what follows
// the beginning that they share.
class Generator {
 public:
  struct Progress {
    Tokens tokens;  // the prompt, then the new ones
    std::size_t prompt_size = 0;
    std::size_t reused = 0;
    Stop stop = Stop::length;
    double prompt_seconds = 0;  // until the first new token
    double step_seconds = 0;
    std::int64_t steps = 0;  // after that one
  };

  Generator(Metadata metadata, Decoder& decoder);

  // Made at first use, so that a model with none can still go from tokens to tokens.
  const Tokenizer& tokenizer();
  bool has_chat_format() const { return !metadata_.word(ChatFormat::key).empty(); }

  // Each ends the generation before it, unless it fails. None runs the model yet.
  void start_text(std::string_view text, const GenerationOptions& options);
  void start_chat(std::span<const Message> messages, const GenerationOptions& options);
  void start_tokens(Tokens tokens, const GenerationOptions& options);

  // Makes one token, and gives the text that is new, which may be empty. Nothing once all is given.
  std::optional<std::string> next();
  // From any thread.
  void cancel() noexcept { is_cancelled_ = true; }

  const Progress& progress() const { return progress_; }
  std::string_view text() const { return stream_.text(); }

 private:
  std::int64_t context_tokens(const GenerationOptions& options) const;
  std::span<const float> catch_up();
  Stop add_token();

  Metadata metadata_;
  Decoder& decoder_;
  std::int64_t model_context_;
  std::optional<Tokenizer> tokenizer_;
  std::optional<ChatFormat> chat_format_;
  Sampler sampler_;
  std::size_t cached_ = 0;  // of `progress_.tokens`

  GenerationOptions options_;
  Progress progress_;
  TextStream stream_;
  bool drops_space_ = false;  // the one that SentencePiece puts before a text's first word
  std::atomic<bool> is_cancelled_ = false;
};

}  // namespace kvant::core::generation
