#include "generation/generator.h"

#include <chrono>
#include <utility>

#include "generation/limits.h"

namespace kvant::core::generation {
namespace {

// A prompt goes in parts of this many, whose activations stay small and in the processor's cache.
constexpr std::size_t most_fed_tokens = 128;

}  // namespace

Generator::Generator(Metadata metadata, Decoder& decoder)
    : metadata_(std::move(metadata)),
      decoder_(decoder),
      model_context_(std::min(
          metadata_
              .integer(core::text(metadata_.word("general.architecture"), ".context_length"), 1,
                       INT64_MAX)
              .value_or(INT64_MAX),
          most_context_tokens)) {}

const Tokenizer& Generator::tokenizer() {
  if (!tokenizer_) tokenizer_.emplace(metadata_);
  return *tokenizer_;
}

std::int64_t Generator::context_tokens(const GenerationOptions& options) const {
  require(options.context_tokens >= 0 && options.context_tokens <= model_context_, "a context of ",
          options.context_tokens, " tokens is asked for; the model has ", model_context_);
  return options.context_tokens > 0 ? options.context_tokens : model_context_;
}

void Generator::start_text(std::string_view text, const GenerationOptions& options) {
  check_text(text);
  start_tokens(tokenizer().encode_prompt(text, options.parses_control_tokens), options);
  drops_space_ = text.empty() && tokenizer().adds_space();
}

void Generator::start_chat(std::span<const Message> messages, const GenerationOptions& options) {
  if (!has_chat_format()) fail(Fault::unsupported, "it has no chat format; give it plain text");
  if (!chat_format_) chat_format_.emplace(metadata_.word(ChatFormat::key), tokenizer());
  start_tokens(chat_format_->encode(messages), options);
  drops_space_ = tokenizer().adds_space();
}

void Generator::start_tokens(Tokens tokens, const GenerationOptions& options) {
  options.sampling.check();
  require(options.most_new_tokens >= 0, "the number of new tokens is ", options.most_new_tokens,
          "; expected 0 or more");
  require(!tokens.empty(), "the prompt is empty");
  if (const std::int64_t context = context_tokens(options); std::ssize(tokens) >= context) {
    fail(Fault::limit, "the prompt is ", std::ssize(tokens) + 1 - context,
         " token(s) too long: it has ", tokens.size(), ", and the context holds ", context,
         " with the answer");
  }
  for (const Token token : tokens) {
    require(token >= 0 && token < decoder_.vocabulary_size(), "the prompt has the token ", token,
            "; the model's are 0 to ", decoder_.vocabulary_size() - 1);
  }
  TextStream stream(options.stop_words);
  GenerationOptions copy = options;
  try {
    tokenizer();
  } catch (const Error& error) {
    // Without one there is no text, and so nothing for a stop word to match.
    if (error.fault() != Fault::unsupported || !options.stop_words.empty()) throw;
  }

  // The last token is always fed, for its logits.
  const auto shared = std::ranges::mismatch(tokens, progress_.tokens).in1 - tokens.begin();
  cached_ = std::min({cached_, static_cast<std::size_t>(shared), tokens.size() - 1});
  const std::size_t size = tokens.size();
  progress_ = {std::move(tokens), size, cached_, Stop::not_yet};
  options_ = std::move(copy);
  stream_ = std::move(stream);
  drops_space_ = false;
  is_cancelled_ = false;
}

std::span<const float> Generator::catch_up() {
  const std::span<const Token> tokens = progress_.tokens;
  decoder_.reserve(std::ssize(tokens));
  for (;;) {
    if (is_cancelled_) fail(Fault::cancelled, "the generation was cancelled");
    const std::size_t count = std::min(tokens.size() - cached_, most_fed_tokens);
    const auto logits =
        decoder_.feed(tokens.subspan(cached_, count), static_cast<std::int64_t>(cached_));
    // It counts as cached only once a token has been picked, so a failure can be tried again.
    if (cached_ + count == tokens.size()) return logits;
    cached_ += count;
  }
}

Stop Generator::add_token() {
  Tokens& tokens = progress_.tokens;
  const Token token = sampler_.pick(options_.sampling, catch_up(), tokens);
  if (tokenizer_ && !options_.ignores_end && tokenizer_->vocabulary().ends_text(token)) {
    cached_ = tokens.size();
    return Stop::end;
  }
  tokens.push_back(token);
  cached_ = tokens.size() - 1;
  std::string bytes = tokenizer_ ? tokenizer_->decode(token) : "";
  if (!bytes.empty() && std::exchange(drops_space_, false) && bytes[0] == ' ') bytes.erase(0, 1);
  if (stream_.add(bytes)) return Stop::word;
  if (std::cmp_equal(tokens.size() - progress_.prompt_size, options_.most_new_tokens))
    return Stop::length;
  return std::ssize(tokens) >= context_tokens(options_) ? Stop::context_full : Stop::not_yet;
}

std::optional<std::string> Generator::next() {
  if (progress_.stop != Stop::not_yet) return std::nullopt;
  const bool is_first = progress_.tokens.size() == progress_.prompt_size;
  const auto start = std::chrono::steady_clock::now();
  try {
    progress_.stop = add_token();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    (is_first ? progress_.prompt_seconds : progress_.step_seconds) += taken.count();
    progress_.steps += is_first ? 0 : 1;
  } catch (const Error& error) {
    if (error.fault() != Fault::cancelled || !is_cancelled_) throw;
    progress_.stop = Stop::cancelled;
  }
  if (progress_.stop != Stop::not_yet) stream_.finish();
  return stream_.take_new_text();
}

}  // namespace kvant::core::generation
