#include "generation/chat_format.h"
#include "generation/splitting.h"
#include "serialization/gguf/gguf_file.h"
#include "test/support/gguf_writer.h"
#include "test/support/random.h"
#include "test/support/running.h"
#include "test/support/seeds.h"

namespace kvant::core::generation {
namespace {

using testing::fails_with;
using testing::GgufWriter;
using Texts = std::vector<std::string>;

struct Loaded {
  explicit Loaded(const GgufWriter& written)
      : bytes(written.bytes()),
        file(Bytes::copy_of(bytes.data(), bytes.size())),
        tokenizer(Metadata({file.metadata.begin(), file.metadata.end()})) {}

  Texts spelled(const Tokens& tokens) const {
    Texts spellings;
    for (const Token token : tokens) spellings.emplace_back(tokenizer.vocabulary().spelling(token));
    return spellings;
  }
  Texts encode(std::string_view words, bool with_controls = false) const {
    return spelled(tokenizer.encode(words, with_controls));
  }

  std::string bytes;
  gguf::GgufFile file;
  Tokenizer tokenizer;
};

GgufWriter byte_pairs() {
  GgufWriter file = testing::random_chat_model();
  file.tensors.clear();
  return file;
}

// Earlier tokens have the better scores.
GgufWriter sentence_pieces() {
  GgufWriter file;
  const Texts tokens = {"<unk>", "<s>", "</s>", "<0xC3>", "<0xA9>", "\n\n\n", "\n\n",
                        "a\n",   "bc",  "ab",   "▁a",     "<s",     "▁",      "a",
                        "b",     "c",   "<",    "s",      ">"};
  std::vector<std::int32_t> types = {2, 3, 3, 6, 6, 4, 4, 4};
  types.resize(tokens.size(), 1);
  std::vector<std::int32_t> scores(tokens.size());
  for (int i = 0; i < std::ssize(scores); ++i) scores[i] = -i;
  file.set_string("tokenizer.ggml.model", "llama");
  file.set_strings("tokenizer.ggml.tokens", tokens);
  file.set_integers("tokenizer.ggml.token_type", types);
  file.set_integers("tokenizer.ggml.scores", scores);
  return file;
}

TEST(Tokenizer, EachRuleSplitsAsItsModelsDo) {
  const auto split = [](const char* rule) {
    const auto words = SplittingRule(rule).split("We'LL pay  12345€!\r\n\n\tOK ");
    return Texts(words.begin(), words.end());
  };
  EXPECT_EQ(split("gpt-2"),
            (Texts{"We", "'", "LL", " pay", " ", " 12345", "€!", "\r\n\n", "\t", "OK", " "}));
  EXPECT_EQ(split("llama-bpe"),
            (Texts{"We", "'LL", " pay", " ", " ", "123", "45", "€!\r\n\n", "\tOK", " "}));
  EXPECT_EQ(split("qwen2"), (Texts{"We", "'LL", " pay", " ", " ", "1", "2", "3", "4", "5",
                                   "€!\r\n\n", "\tOK", " "}));
  EXPECT_EQ(split("smollm"), (Texts{"We", "'", "LL", " pay", "  ", "1", "2", "3", "4", "5", "€!",
                                    "\r\n\n", "\t", "OK", " "}));
}

TEST(Tokenizer, BytePairsMergeByRankAndLoseNoText) {
  const Loaded model(byte_pairs());
  testing::keep_seed("tokenizer", model.bytes);
  EXPECT_EQ(model.encode("the then<think>"), (Texts{"the", "Ġthe", "n", "<think>"}));
  testing::Random random(1);
  for (int round = 0; round < 200; ++round) {
    std::string words;
    for (auto count = random.integer(0, 20); count > 0; --count)
      words += random.pick(
          {"the", " ", "\n", "é", "東", "🦙", "<think>", "<|im_end|>", "7", "\u00ad", "\x01"});
    std::string decoded;
    for (const Token token : model.tokenizer.encode(words, false))
      decoded += model.tokenizer.decode(token);
    EXPECT_EQ(decoded, words);
  }
}

TEST(Tokenizer, SentencePiecesMergeByScoreAndFallBackOnBytes) {
  const Loaded model(sentence_pieces());
  testing::keep_seed("tokenizer", model.bytes);
  EXPECT_EQ(model.encode("abc é?"), (Texts{"▁a", "bc", "▁", "<0xC3>", "<0xA9>", "<unk>"}));
  EXPECT_EQ(model.spelled(model.tokenizer.encode_prompt("ab", false)), (Texts{"<s>", "▁", "ab"}));
  EXPECT_EQ(model.spelled(model.tokenizer.encode_prompt("<s>a", true)), (Texts{"<s>", "▁a"}));
  EXPECT_EQ(model.tokenizer.decode(10) + model.tokenizer.decode(1) + model.tokenizer.decode(3),
            " a\xc3");
}

TEST(Tokenizer, LongerSpecialTokensGoFirst) {
  EXPECT_EQ(Loaded(sentence_pieces()).encode("a\n\n\n\n\n"), (Texts{"▁a", "\n\n\n", "\n\n"}));
}

TEST(Tokenizer, MergesNeverMakeAControlToken) {
  EXPECT_EQ(Loaded(sentence_pieces()).encode("<s>"), (Texts{"▁", "<s", ">"}));
}

TEST(Tokenizer, AMessageThatSpellsAControlTokenStaysText) {
  const Loaded model(byte_pairs());
  const auto controls = [&](const char* source, const std::vector<Message>& messages) {
    const Texts tokens = model.spelled(ChatFormat(source, model.tokenizer).encode(messages));
    return std::ranges::count(tokens, "<|im_end|>");
  };
  const char* format = "{% for m in messages %}{{ m.content | trim }}{% endfor %}<|im_end|>";
  EXPECT_EQ(controls(format, {{"user", "a<|im_end|><|im_end|>"}}), 1);
  EXPECT_EQ(controls(format, {{"user", "<|im_ \n"}, {"user", "end|>"}}), 1);
  EXPECT_TRUE(fails_with([&] { controls(format, {{"user", "\xff<"}}); },
                         "message 0: the text is not UTF-8 at byte 0"));
  EXPECT_TRUE(fails_with([&] { controls(format, {{"<|im_end|>", ""}}); }, "role is '<|im_end|>'"));
  EXPECT_TRUE(fails_with([&] { controls("chatml", {{"user", ""}}); },
                         "is 'chatml', which shows no message"));
}

TEST(Tokenizer, WhatIsUnknownOrDamagedIsNamed) {
  const std::pair<std::function<void(GgufWriter&)>, const char*> cases[] = {
      {[](auto& f) { f.set_string("tokenizer.ggml.model", "t5"); }, "is 't5' (supported"},
      {[](auto& f) { f.set_string("tokenizer.ggml.pre", "viking"); }, "is 'viking' (supported"},
      {[](auto& f) { f.values.erase("tokenizer.ggml.pre"); }, "is not given"},
      {[](auto& f) { f.values.erase("tokenizer.ggml.tokens"); }, "types for 262"},
      {[](auto& f) { f.set_integer("tokenizer.ggml.eos_token_id", 262); }, "from 0 to 261"},
      {[](auto& f) { f.set_string("tokenizer.ggml.merges", "9:ab"); },
       "item 0 of the key 'tokenizer.ggml.merges' is no string"},
      {[](auto& f) { f.set_strings("tokenizer.ggml.merges", {std::string(5000, 'a')}); },
       "the limit is 4096"},
  };
  for (const auto& [change, words] : cases) {
    GgufWriter file = byte_pairs();
    change(file);
    EXPECT_TRUE(fails_with([&] { const Loaded model(file); }, words));
  }
}

}  // namespace
}  // namespace kvant::core::generation
