#include "generation/vocabulary.h"

namespace kvant::core::generation {
namespace {

// Many files name only one of their model's end tokens, or call these ordinary ones.
constexpr std::string_view turn_starts[] = {"<|im_start|>", "<start_of_turn>"};
constexpr std::string_view turn_ends[] = {"<|eot_id|>",   "<|eom_id|>", "<|end_of_text|>",
                                          "<|im_end|>",   "<|end|>",    "<|endoftext|>",
                                          "<end_of_turn>"};

}  // namespace

Vocabulary::Vocabulary(const Metadata& metadata)
    : spellings_(metadata.strings("tokenizer.ggml.tokens"), StringIndex::Winner::last),
      kinds_(size(), Kind::normal) {
  const std::vector<float> types = metadata.numbers("tokenizer.ggml.token_type");
  if (!types.empty() && std::ssize(types) != size())
    fail(Fault::bad_file, "it has ", size(), " tokens, but types for ", types.size());
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (types[i] < 0 || types[i] > static_cast<float>(Kind::byte))
      fail(Fault::unsupported, "token ", i, " has the type ", types[i], "; expected 1 to 6");
    kinds_[i] = types[i] < 1 ? Kind::unused : static_cast<Kind>(types[i]);
  }
  if (size() == 0) return;

  const bool has_usual_ids = metadata.word("tokenizer.ggml.model") == "llama" && size() > 2;
  const auto named = [&](const char* name, Token usual = no_token) {
    return static_cast<Token>(
        metadata.integer(text("tokenizer.ggml.", name, "_token_id"), 0, size() - 1)
            .value_or(has_usual_ids ? usual : no_token));
  };
  unknown_token = named("unknown", 0);
  start_token = named("bos", 1);
  end_token = named("eos", 2);
  end_tokens_ = {end_token, named("eot"), named("eom")};
  for (const std::string_view name : turn_starts) {
    if (const Token token = find(name); token != no_token) kinds_[token] = Kind::control;
  }
  for (const std::string_view name : turn_ends) {
    const Token token = end_tokens_.emplace_back(find(name));
    if (token != no_token) kinds_[token] = Kind::control;
  }
}

}  // namespace kvant::core::generation
