#include <kvant/generation.h>

#include <cstring>

#include "api/generation/runner_decoder.h"
#include "api/guard.h"

namespace api = kvant::core::api;
namespace generation = kvant::core::generation;
using api::guarded;
using api::not_null;

static_assert(static_cast<int>(generation::Stop::cancelled) == KVANT_STOP_CANCELLED);

namespace {

// The texts belong to the model's content, which a runner keeps alive.
generation::Metadata metadata_of(const kvant_model* model) {
  generation::Metadata::Values values;
  for (std::size_t i = 0; i < kvant_model_metadata_count(model); ++i) {
    const char* key = kvant_model_metadata_key(model, i);
    std::size_t size = 0;
    if (const char* value = kvant_model_metadata(model, key, &size)) values[key] = {value, size};
  }
  return generation::Metadata(std::move(values));
}

generation::GenerationOptions options_from(const kvant_generation_options* options) {
  const auto given = api::sized_struct(options, "kvant_generation_options");
  const auto or_else = [](auto value, auto otherwise) { return value != 0 ? value : otherwise; };
  const generation::SamplingOptions usual;
  generation::GenerationOptions result{
      .sampling = {or_else(given.repetition_penalty, usual.repetition_penalty),
                   or_else(given.repetition_window, usual.repetition_window), given.top_k,
                   or_else(given.top_p, usual.top_p), given.min_p, given.temperature, given.seed},
      .most_new_tokens = given.max_new_tokens,
      .context_tokens = given.context_tokens,
      .parses_control_tokens = given.parse_control_tokens != 0,
      .ignores_end = given.ignore_end != 0};
  for (std::size_t i = 0; i < given.stop_word_count; ++i)
    result.stop_words.emplace_back(
        not_null(not_null(given.stop_words, "stop_words")[i], "a stop word"));
  return result;
}

template <class T>
std::span<const T> span_of(const T* items, std::size_t count, const char* argument) {
  return {count > 0 ? not_null(items, argument) : items, count};
}

std::string_view text_from(const char* text, std::size_t bytes) {
  return {span_of(text, bytes, "text").data(), bytes};
}

}  // namespace

struct kvant_generator {
  kvant_generator(const kvant_model* model, const kvant_settings* settings)
      : decoder(model, settings), loop(metadata_of(model), decoder) {}

  api::RunnerDecoder decoder;
  generation::Generator loop;
  generation::Tokens tokenized;
  std::string new_text;
  kvant_generation result{};
};

const char* kvant_generation_last_error() { return api::last_error(); }

kvant_status kvant_generator_create(const kvant_model* model, const kvant_settings* settings,
                                    kvant_generator** generator) {
  return guarded([&] {
    not_null(generator, "generator");
    *generator = new kvant_generator(not_null(model, "model"), settings);
  });
}

void kvant_generator_free(kvant_generator* generator) {
  guarded([&] { delete generator; });
}

kvant_runner* kvant_generator_runner(kvant_generator* generator) {
  return generator != nullptr ? generator->decoder.lent_runner() : nullptr;
}

int32_t kvant_generator_has_chat_format(const kvant_generator* generator) {
  return generator != nullptr && generator->loop.has_chat_format() ? 1 : 0;
}

kvant_status kvant_generator_tokenize(kvant_generator* generator, const char* text, size_t bytes,
                                      int32_t parse_control_tokens, const int32_t** tokens,
                                      size_t* count) {
  return guarded([&] {
    not_null(tokens, "tokens");
    not_null(count, "count");
    const generation::Tokenizer& tokenizer = not_null(generator, "generator")->loop.tokenizer();
    generation::check_text(text_from(text, bytes));
    generator->tokenized = tokenizer.encode({text, bytes}, parse_control_tokens != 0);
    *tokens = generator->tokenized.data();
    *count = generator->tokenized.size();
  });
}

kvant_status kvant_generator_start_chat(kvant_generator* generator, const kvant_message* messages,
                                        size_t count, const kvant_generation_options* options) {
  return guarded([&] {
    std::vector<generation::Message> list;
    for (const kvant_message& message : span_of(messages, count, "messages")) {
      const char* content = not_null(message.content, "content");
      list.push_back(
          {not_null(message.role, "role"),
           {content, message.content_bytes > 0 ? message.content_bytes : std::strlen(content)}});
    }
    not_null(generator, "generator")->loop.start_chat(list, options_from(options));
  });
}

kvant_status kvant_generator_start_text(kvant_generator* generator, const char* text, size_t bytes,
                                        const kvant_generation_options* options) {
  return guarded([&] {
    not_null(generator, "generator")
        ->loop.start_text(text_from(text, bytes), options_from(options));
  });
}

kvant_status kvant_generator_start_tokens(kvant_generator* generator, const int32_t* tokens,
                                          size_t count, const kvant_generation_options* options) {
  return guarded([&] {
    const auto prompt = span_of(tokens, count, "tokens");
    not_null(generator, "generator")
        ->loop.start_tokens({prompt.begin(), prompt.end()}, options_from(options));
  });
}

kvant_status kvant_generator_next(kvant_generator* generator, const char** text, size_t* bytes) {
  return guarded([&] {
    not_null(text, "text");
    std::optional<std::string> made = not_null(generator, "generator")->loop.next();
    generator->new_text = made ? std::move(*made) : std::string();
    *text = made ? generator->new_text.c_str() : nullptr;
    if (bytes != nullptr) *bytes = generator->new_text.size();
  });
}

void kvant_generator_cancel(kvant_generator* generator) {
  if (generator == nullptr) return;
  generator->loop.cancel();
  kvant_runner_cancel(generator->decoder.lent_runner());
}

const kvant_generation* kvant_generator_result(kvant_generator* generator) {
  if (generator == nullptr) return nullptr;
  const generation::Generator::Progress& made = generator->loop.progress();
  const auto rate = [](auto count, double seconds) {
    return seconds > 0 ? static_cast<double>(count) / seconds : 0;
  };
  generator->result = {made.tokens.data(),
                       made.prompt_size,
                       made.reused,
                       made.tokens.data() + made.prompt_size,
                       made.tokens.size() - made.prompt_size,
                       generator->loop.text().data(),
                       generator->loop.text().size(),
                       rate(made.prompt_size - made.reused, made.prompt_seconds),
                       rate(made.steps, made.step_seconds),
                       static_cast<kvant_stop_reason>(made.stop)};
  return &generator->result;
}
