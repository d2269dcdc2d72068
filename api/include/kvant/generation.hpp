// generation.h for C++17, with RAII and exceptions.
#ifndef KVANT_GENERATION_HPP
#define KVANT_GENERATION_HPP

#include <kvant/generation.h>

#include <functional>
#include <kvant/kvant.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kvant {

// As kvant_generation_options: zero is the default.
struct GenerationOptions {
  std::int64_t max_new_tokens = 0;
  std::int64_t context_tokens = 0;
  float repetition_penalty = 0;
  std::int32_t repetition_window = 0;
  std::int32_t top_k = 0;
  float top_p = 0;
  float min_p = 0;
  float temperature = 0;
  std::uint64_t seed = 0;
  std::vector<std::string> stop_words = {};
  bool parse_control_tokens = false;
  bool ignore_end = false;
};

struct Message {
  std::string role;
  std::string content;
};

struct Generation {
  std::string text;
  std::vector<std::int32_t> prompt_tokens;
  std::vector<std::int32_t> new_tokens;
  std::size_t reused_count = 0;
  double prompt_tokens_per_s = 0;
  double new_tokens_per_s = 0;
  kvant_stop_reason stop_reason = KVANT_NOT_STOPPED;
};

using TextSink = std::function<void(std::string_view)>;

// Belongs to one thread at a time. It can be moved, not copied.
class Generator {
 public:
  explicit Generator(const Model& model, const Settings& settings = {}) {
    const kvant_settings plain = detail::to_c(settings);
    kvant_generator* made = nullptr;
    check(kvant_generator_create(model.get(), &plain, &made));
    handle_.reset(made);
  }

  std::string backend() const { return kvant_runner_backend(kvant_generator_runner(get())); }
  bool has_chat_format() const { return kvant_generator_has_chat_format(get()) != 0; }

  std::vector<std::int32_t> tokenize(std::string_view text, bool parse_control_tokens = false) {
    const std::int32_t* tokens = nullptr;
    std::size_t count = 0;
    check(kvant_generator_tokenize(get(), text.begin(), text.size(), parse_control_tokens ? 1 : 0,
                                   &tokens, &count));
    return {tokens, tokens + count};
  }

  void start_chat(const std::vector<Message>& messages, const GenerationOptions& options = {}) {
    std::vector<kvant_message> plain;
    plain.reserve(messages.size());
    for (const Message& message : messages)
      plain.push_back({message.role.c_str(), message.content.c_str(), message.content.size()});
    start(kvant_generator_start_chat, plain, options);
  }
  void start_text(std::string_view text, const GenerationOptions& options = {}) {
    start(kvant_generator_start_text, text, options);
  }
  void start_tokens(const std::vector<std::int32_t>& tokens,
                    const GenerationOptions& options = {}) {
    start(kvant_generator_start_tokens, tokens, options);
  }

  // One token's text, which may be empty; nothing at the end. It lasts until the next call.
  std::optional<std::string_view> next() {
    const char* text = nullptr;
    std::size_t bytes = 0;
    check(kvant_generator_next(get(), &text, &bytes));
    return text != nullptr ? std::optional(std::string_view(text, bytes)) : std::nullopt;
  }
  // Goes on to the end, and hands the text to `sink` as it comes.
  Generation finish(const TextSink& sink = {}) {
    while (const auto text = next()) {
      if (sink && !text->empty()) sink(*text);
    }
    return result();
  }
  Generation result() {
    const kvant_generation& made = *kvant_generator_result(get());
    return {{made.text, made.text_bytes},
            {made.prompt_tokens, made.prompt_tokens + made.prompt_count},
            {made.new_tokens, made.new_tokens + made.new_count},
            made.reused_count,
            made.prompt_tokens_per_s,
            made.new_tokens_per_s,
            made.stop_reason};
  }
  // From any thread: the present generation soon ends, with KVANT_STOP_CANCELLED.
  void cancel() const noexcept { kvant_generator_cancel(get()); }

  kvant_generator* get() const { return handle_.get(); }

 private:
  static void check(kvant_status status) {
    if (status != KVANT_OK) throw Error(status, kvant_generation_last_error());
  }

  template <class Start, class Prompt>
  void start(Start function, const Prompt& prompt, const GenerationOptions& options) {
    std::vector<const char*> words;
    words.reserve(options.stop_words.size());
    for (const std::string& word : options.stop_words) {
      detail::require(word.find('\0') == std::string::npos, "a stop word holds a zero byte");
      words.push_back(word.c_str());
    }
    const kvant_generation_options plain{sizeof(kvant_generation_options),
                                         options.max_new_tokens,
                                         options.context_tokens,
                                         options.repetition_penalty,
                                         options.repetition_window,
                                         options.top_k,
                                         options.top_p,
                                         options.min_p,
                                         options.temperature,
                                         options.seed,
                                         words.data(),
                                         words.size(),
                                         options.parse_control_tokens ? 1 : 0,
                                         options.ignore_end ? 1 : 0};
    check(function(get(), prompt.data(), prompt.size(), &plain));
  }

  std::unique_ptr<kvant_generator, void (*)(kvant_generator*)> handle_{nullptr,
                                                                       kvant_generator_free};
};

// A chat that keeps its messages, and its cache, between turns.
class Conversation {
 public:
  explicit Conversation(const Model& model, const Settings& settings = {})
      : generator(model, settings) {}

  // If it throws, the messages are as they were.
  Generation ask(std::string text, const TextSink& sink = {}) {
    std::vector<Message> longer = messages;
    longer.push_back({"user", std::move(text)});
    generator.start_chat(longer, options);
    Generation answer = generator.finish(sink);
    longer.push_back({"assistant", answer.text});
    messages = std::move(longer);
    return answer;
  }

  // All are yours to change between turns.
  Generator generator;
  GenerationOptions options;
  std::vector<Message> messages;
};

}  // namespace kvant

#endif
