#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <iostream>

#include "Applications/command/app_generator.h"
#include "Applications/command/command_list.h"
#include "Applications/command/report.h"
#include "generation/limits.h"
#include "serialization/encoding.h"

namespace kvant::core::command {
namespace {

constexpr const char* stop_names[] = {"",       "end",          "stop_word",
                                      "length", "context_full", "cancelled"};

// While it exists, Ctrl-C ends the answer and not the program.
class InterruptScope {
 public:
  explicit InterruptScope(kvant_generator* generator) {
    interrupted() = generator;
    before_ = std::signal(SIGINT, [](int /*number*/) { kvant_generator_cancel(interrupted()); });
  }
  ~InterruptScope() { std::signal(SIGINT, before_); }
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

 private:
  static std::atomic<kvant_generator*>& interrupted() {
    static std::atomic<kvant_generator*> generator;
    return generator;
  }

  void (*before_)(int);
};

// A model's text must not steer the terminal.
void show_text(std::string_view piece) {
  static const bool is_terminal = isatty(STDOUT_FILENO) != 0;
  while (is_terminal && !piece.empty()) {
    const std::size_t size = min(piece.find_first_of("\n\t"), piece.size());
    print_part(printable(piece.substr(0, size)).append(piece.substr(size, 1)));
    piece.remove_prefix(min(size + 1, piece.size()));
  }
  print_part(piece);
  if (std::fflush(stdout) != 0) fail(Fault::io, "cannot write to standard output");
}

std::string read_standard_input() {
  std::string bytes(generation::most_text_bytes + 1, '\0');
  bytes.resize(std::fread(bytes.data(), 1, bytes.size(), stdin));
  if (std::ferror(stdin) != 0) fail(Fault::io, "cannot read standard input");
  if (bytes.size() > generation::most_text_bytes)
    fail(Fault::limit, "standard input has more than ", generation::most_text_bytes, " bytes");
  std::string prompt = within([&] { return text_as_utf8(bytes); }, "standard input");
  std::size_t kept = 0;
  for (std::size_t i = 0; i < prompt.size(); ++i) {
    if (prompt.compare(i, 2, "\r\n") != 0) prompt[kept++] = prompt[i];
  }
  return prompt.erase(kept);
}

class GenerateCommand final : public Command {
 public:
  Usage usage() override {
    return {
        "generate",
        "Get text from a language model, or chat with it",
        "kvant generate model.gguf --prompt \"Why is the sky blue?\"",
        {{{"MODEL", &model_.path, "A .gguf language model, or its .kvant file", "", true},
          {"--prompt", &prompt_, "By default standard input, or on a terminal a chat", "TEXT"},
          {"--system", &system_, "The system message", "TEXT"},
          {"--raw", &is_raw_, "Leave out the file's chat format, and continue the text"},
          {"--control-tokens", &parses_controls_, "With --raw: read control tokens in the prompt"},
          {"--new-tokens", &new_tokens_, "The most to make; by default, until the model ends", "N"},
          {"--context", &context_, "The most tokens for prompt and answer together", "N"},
          {"--temperature", &options_.temperature, "By default 0: the likeliest token", "T"},
          {"--top-k", &options_.top_k, "Draw from the K likeliest tokens", "K"},
          {"--top-p", &top_p_, "Draw from the likeliest tokens that add up to P", "P"},
          {"--min-p", &options_.min_p, "Draw from those at least P times as likely as the best",
           "P"},
          {"--repetition-penalty", &penalty_, "Above 1, makes recent tokens less likely", "X"},
          {"--repetition-window", &options_.repetition_window, "How many are recent; by default 64",
           "N"},
          {.names = "--stop",
           .target = &stop_words_,
           .help = "End before this text; may be repeated",
           .value_name = "TEXT",
           .splits_at_commas = false},
          model_.memory_limit_option()},
         settings_.options(),
         json_option(json_)}};
  }

  void run() override {
    const bool is_chat = !prompt_ && isatty(STDIN_FILENO) != 0;
    if (is_chat && json_) throw UsageError("--json needs --prompt, or a prompt on standard input");
    if (is_raw_ && !system_.empty()) throw UsageError("--system needs the chat format, not --raw");
    if (parses_controls_ && !is_raw_) throw UsageError("--control-tokens needs --raw");
    if (top_p_ == 0 || penalty_ == 0)
      throw UsageError("--top-p and --repetition-penalty cannot be 0");
    const Settings settings = settings_.settings();
    const AppGenerator generator(load_as_app(model_).get(), model_.path, settings);
    use_settings(settings, [&](const Settings& all) { options_.seed = all.seed; });
    is_raw_ = is_raw_ || (system_.empty() && kvant_generator_has_chat_format(generator.get()) == 0);
    if (!system_.empty()) messages_.emplace_back("system", system_);
    if (is_chat) return chat(generator);
    std::string prompt = prompt_ ? *prompt_ : read_standard_input();
    if (!prompt_ && !is_raw_) prompt.erase(prompt.find_last_not_of('\n') + 1);
    start(generator, prompt);
    answer(generator);
  }

 private:
  void start(const AppGenerator& generator, const std::string& prompt) const {
    std::vector<const char*> words;
    words.reserve(stop_words_.size());
    for (const std::string& word : stop_words_) words.push_back(word.c_str());
    kvant_generation_options options = options_;
    options.max_new_tokens = new_tokens_;
    options.context_tokens = context_;
    options.top_p = top_p_;
    options.repetition_penalty = penalty_;
    options.stop_words = words.data();
    options.stop_word_count = words.size();
    options.parse_control_tokens = parses_controls_ ? 1 : 0;
    if (is_raw_) {
      return generator.check(
          kvant_generator_start_text(generator.get(), prompt.data(), prompt.size(), &options));
    }
    std::vector<kvant_message> list;
    list.reserve(messages_.size() + 1);
    for (const auto& [role, content] : messages_)
      list.push_back({role, content.c_str(), content.size()});
    list.push_back({"user", prompt.c_str(), prompt.size()});
    generator.check(
        kvant_generator_start_chat(generator.get(), list.data(), list.size(), &options));
  }

  std::string answer(const AppGenerator& generator) const {
    const kvant_generation& made = generator.finish([&](std::string_view piece) {
      if (!json_) show_text(piece);
    });
    const std::string_view whole(made.text, made.text_bytes);
    if (json_) {
      print_json(Json::object(
          {{"prompt_ids", Json::list(std::span(made.prompt_tokens, made.prompt_count))},
           {"ids", Json::list(std::span(made.new_tokens, made.new_count))},
           {"text", whole},
           {"stop_reason", stop_names[made.stop_reason]},
           {"backend", kvant_runner_backend(generator.runner())},
           {"prompt_tokens_per_s", made.prompt_tokens_per_s},
           {"new_tokens_per_s", made.new_tokens_per_s}}));
      return {};
    }
    if (!whole.ends_with('\n')) show_text("\n");
    if (made.stop_reason == KVANT_STOP_CONTEXT_FULL)
      warn("the context is full, at ", made.prompt_count + made.new_count, " tokens");
    std::fprintf(stderr, "[prompt: %zu tokens, %.0f tokens/s; new: %zu tokens, %.1f tokens/s]\n",
                 made.prompt_count - made.reused_count, made.prompt_tokens_per_s, made.new_count,
                 made.new_tokens_per_s);
    return std::string(whole);
  }

  void chat(const AppGenerator& generator) {
    const std::size_t kept = messages_.size();
    std::fputs("Ctrl-C stops an answer, /clear starts afresh, and Ctrl-D leaves.\n", stderr);
    for (std::string line; std::fputs("\n> ", stderr), std::getline(std::cin, line);) {
      if (line == "/clear") messages_.resize(kept);
      if (line.empty() || line == "/clear") continue;
      try {
        start(generator, line);
      } catch (const Error& error) {
        if (error.fault() != Fault::limit && error.fault() != Fault::invalid_argument) throw;
        warn(printable(error.what()));
        continue;
      }
      const InterruptScope interruptible(generator.get());
      messages_.emplace_back("user", line);
      messages_.emplace_back("assistant", answer(generator));
    }
    std::fputs("\n", stderr);
  }

  ModelArgument model_;
  SettingsArguments settings_;
  kvant_generation_options options_{.struct_size = sizeof(kvant_generation_options)};
  std::optional<std::string> prompt_;
  std::string system_;
  std::vector<std::string> stop_words_;
  std::vector<std::pair<const char*, std::string>> messages_;
  int new_tokens_ = 0;
  int context_ = 0;
  float top_p_ = 1;
  float penalty_ = 1;
  bool is_raw_ = false;
  bool parses_controls_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_generate_command() { return std::make_unique<GenerateCommand>(); }

}  // namespace kvant::core::command
