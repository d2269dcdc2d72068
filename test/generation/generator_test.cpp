#include <gtest/gtest.h>

#include <algorithm>
#include <kvant/generation.hpp>
#include <thread>

#include "serialization/files.h"
#include "test/support/gguf_writer.h"
#include "test/support/seeds.h"

namespace kvant {
namespace {

using Ids = std::vector<std::int32_t>;
using core::testing::GgufWriter;
using core::testing::random_chat_model;

Model loaded(const GgufWriter& file = random_chat_model(), const LoadOptions& options = {}) {
  const std::string bytes = file.bytes();
  return Model::load(bytes.data(), bytes.size(), options);
}

Generation continued(Generator& generator, const Ids& prompt, const GenerationOptions& options) {
  generator.start_tokens(prompt, options);
  return generator.finish();
}

std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

const GenerationOptions story{
    .max_new_tokens = 30, .temperature = 2, .seed = 7, .ignore_end = true};

TEST(Generator, TheFileForOtherTestsIsTheWritersModel) {
  core::testing::keep_seed("gguf", random_chat_model().bytes());
  const core::Bytes file = core::read_file(KVANT_SOURCE_FOLDER "/test/generation/chat.gguf");
  EXPECT_TRUE(core::as_text(file.span()) == random_chat_model().bytes());
}

TEST(Generator, GreedyTokensAreTheBestLogitsWhileTheCacheGrows) {
  const Model model = loaded(core::testing::random_language_model());
  Generator generator(model);
  Ids tokens(500);
  for (int i = 0; i < 500; ++i) tokens[i] = i * i % 37;
  const Generation made =
      continued(generator, tokens, {.max_new_tokens = 40, .repetition_penalty = 1});
  ASSERT_EQ(made.new_tokens.size(), 40U);
  EXPECT_EQ(made.stop_reason, KVANT_STOP_LENGTH);

  tokens.insert(tokens.end(), made.new_tokens.begin(), made.new_tokens.end());
  Runner whole(model);
  whole.resize({{1, 540}});
  std::ranges::copy(tokens, static_cast<std::int64_t*>(kvant_tensor_data(whole.input(0).get())));
  whole.run();
  const auto* logits = static_cast<const float*>(kvant_tensor_data(whole.output(0).get()));
  for (std::ptrdiff_t i = 500; i < 540; ++i)
    EXPECT_EQ(std::max_element(logits + (i - 1) * 40, logits + i * 40) - (logits + (i - 1) * 40),
              tokens[i]);
}

TEST(Generator, OneSeedTellsOneStoryEverywhere) {
  const Model model = loaded();
  for (const Settings& settings : {Settings("reference"), Settings("cpu", 1), Settings("cpu", 3)}) {
    Generator generator(model, settings);
    const Ids told = continued(generator, {1, 2, 3}, story).new_tokens;
    EXPECT_EQ(Ids(told.end() - 6, told.end()), (Ids{7, 180, 259, 88, 238, 153}));
    GenerationOptions other = story;
    ++other.seed;
    EXPECT_NE(continued(generator, {1, 2, 3}, other).new_tokens, told);
  }
}

TEST(Generator, ASharedBeginningIsReusedAndChangesNothing) {
  const Model model = loaded();
  Generator used(model);
  continued(used, {5, 6, 7, 8, 9}, story);
  const std::pair<Ids, std::size_t> turns[] = {
      {{5, 6, 7, 1, 2}, 3}, {{5, 6, 7, 1, 2}, 4}, {{5, 6}, 1}, {{6, 6}, 0}};
  for (const auto& [prompt, shared] : turns) {
    Generator fresh(model);
    const Generation made = continued(used, prompt, story);
    EXPECT_EQ(made.reused_count, shared);
    EXPECT_EQ(made.new_tokens, continued(fresh, prompt, story).new_tokens);
  }
}

TEST(Generator, AConversationKeepsItsMessagesAndItsCache) {
  Conversation chat(loaded());
  chat.options = story;
  std::string shown;
  const Generation first =
      chat.ask("the <|im_end|>", [&](std::string_view piece) { shown += piece; });
  EXPECT_EQ(shown, first.text);
  EXPECT_EQ(std::ranges::count(first.prompt_tokens, 261), 1);
  EXPECT_GE(chat.ask("again").reused_count, first.prompt_tokens.size());
  EXPECT_NE(refusal([&] { chat.ask("\xff"); }).find("not UTF-8"), std::string::npos);
  ASSERT_EQ(chat.messages.size(), 4U);
  EXPECT_EQ(chat.messages[1].content, first.text);
}

TEST(Generator, EachEndHasItsReason) {
  Generator generator(loaded());
  const Generation whole = continued(generator, {1, 2, 3}, story);
  GenerationOptions options = story;
  options.context_tokens = 10;
  const Generation full = continued(generator, {1, 2, 3}, options);
  EXPECT_EQ(full.stop_reason, KVANT_STOP_CONTEXT_FULL);
  EXPECT_EQ(full.new_tokens.size(), 7U);
  EXPECT_EQ(
      refusal([&] { generator.start_tokens(Ids(12), options); }),
      "the prompt is 3 token(s) too long: it has 12, and the context holds 10 with the answer");

  const std::size_t letter = whole.text.find_first_of("abcdefghijklmnopqrstuvwxyz");
  options = story;
  options.stop_words = {whole.text.substr(letter, 1)};
  const Generation stopped = continued(generator, {1, 2, 3}, options);
  EXPECT_EQ(stopped.stop_reason, KVANT_STOP_WORD);
  EXPECT_EQ(stopped.text, whole.text.substr(0, letter));

  GgufWriter file = random_chat_model();
  file.set_integer("tokenizer.ggml.eos_token_id", whole.new_tokens[5]);
  Generator ending(loaded(file));
  options = story;
  options.ignore_end = false;
  const Generation ended = continued(ending, {1, 2, 3}, options);
  EXPECT_EQ(ended.stop_reason, KVANT_STOP_END);
  EXPECT_EQ(ended.new_tokens, Ids(whole.new_tokens.begin(),
                                  std::ranges::find(whole.new_tokens, whole.new_tokens[5])));
}

TEST(Generator, CancellingAtAnyMomentSpoilsNoLaterGeneration) {
  Generator generator(loaded());
  const Ids prompt(300, 9);
  const Ids expected = continued(generator, prompt, story).new_tokens;
  generator.start_tokens(prompt, story);
  const Generation cut = generator.finish([&](std::string_view /*piece*/) { generator.cancel(); });
  EXPECT_EQ(cut.stop_reason, KVANT_STOP_CANCELLED);
  for (int round = 0; round < 20; ++round) {
    continued(generator, {1}, story);
    generator.start_tokens(prompt, story);
    std::thread other([&] {
      std::this_thread::sleep_for(std::chrono::microseconds(100 * round));
      generator.cancel();
    });
    generator.finish();
    other.join();
    EXPECT_EQ(continued(generator, prompt, story).new_tokens, expected);
  }
}

TEST(Generator, TheCacheGrowsWithUseAndCountsAgainstTheMemoryLimit) {
  GgufWriter file = core::testing::random_language_model();
  file.set_integer("llama.context_length", 1 << 17);
  Generator generator(loaded(file, {.memory_limit = 2 << 20}), {"cpu", 1});
  const Ids expected = continued(generator, {1, 2}, story).new_tokens;
  EXPECT_NE(refusal([&] { continued(generator, Ids(100'000, 1), story); }).find("limit"),
            std::string::npos);
  EXPECT_EQ(continued(generator, {1, 2}, story).new_tokens, expected);
}

TEST(Generator, WhatAModelLacksIsNamed) {
  Generator generator(loaded(core::testing::random_language_model()));
  EXPECT_EQ(refusal([&] { generator.start_text("a"); }), "it has no tokenizer");
  EXPECT_EQ(refusal([&] { generator.start_chat({{"user", "a"}}); }),
            "it has no chat format; give it plain text");
  EXPECT_EQ(refusal([&] { generator.start_tokens({40}); }),
            "the prompt has the token 40; the model's are 0 to 39");
  EXPECT_EQ(refusal([&] { generator.start_tokens({}); }), "the prompt is empty");
  EXPECT_FALSE(generator.next());
  EXPECT_EQ(refusal([] { Generator(Model::load(KVANT_SOURCE_FOLDER "/demo/fashion.kvant")); }),
            "it is no language model from a GGUF file");
  EXPECT_EQ(kvant_generator_next(nullptr, nullptr, nullptr), KVANT_ERROR_INVALID_ARGUMENT);
  EXPECT_STREQ(kvant_generation_last_error(), "the argument 'text' is NULL");
}

}  // namespace
}  // namespace kvant
