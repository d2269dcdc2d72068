#include "generation/splitting.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>

namespace kvant::core::generation {
namespace {

// Unicode's White_Space. PCRE2's own \s also has U+180E.
#define KVANT_SPACE R"(\t-\r\x{85}\p{Z})"
#define KVANT_RUN_OF_SPACES "[" KVANT_SPACE "]+(?![^" KVANT_SPACE "])"
#define KVANT_SYMBOLS " ?[^" KVANT_SPACE R"(\p{L}\p{N}]+)"
#define KVANT_WORD                       \
  "'(?:[sStTmMdD]|[rRvV][eE]|[lL][lL])|" \
  R"([^\r\n\p{L}\p{N}]?\p{L}+)"
#define KVANT_LINES_AND_SPACES \
  "[" KVANT_SPACE R"(]*[\r\n]+|)" KVANT_RUN_OF_SPACES "|[" KVANT_SPACE "]+"

constexpr const char* gpt2_words =
    R"('(?:[stmd]|[rv]e|ll)| ?\p{L}+| ?\p{N}+|)" KVANT_SYMBOLS "|" KVANT_RUN_OF_SPACES;
constexpr const char* llama3_words =
    KVANT_WORD R"(|\p{N}{1,3}|)" KVANT_SYMBOLS R"([\r\n]*|)" KVANT_LINES_AND_SPACES;
constexpr const char* qwen2_words =
    KVANT_WORD R"(|\p{N}|)" KVANT_SYMBOLS R"([\r\n]*|)" KVANT_LINES_AND_SPACES;

struct Rule {
  std::string_view name;
  const char* patterns[2];
  bool prefers_whole_words = false;
};
constexpr Rule rules[] = {
    {"gpt-2", {gpt2_words}},
    {"smollm", {R"(\p{N})", gpt2_words}},
    {"starcoder", {R"(\p{N})", gpt2_words}},
    {"llama-bpe", {llama3_words}, true},
    {"llama3", {llama3_words}, true},
    {"llama-v3", {llama3_words}, true},
    {"falcon3", {llama3_words}, true},
    {"smaug-bpe", {llama3_words}},
    {"qwen2", {qwen2_words}},
    {"deepseek-r1-qwen", {qwen2_words}},
};

PCRE2_SPTR code_units(const char* text) { return reinterpret_cast<PCRE2_SPTR>(text); }

// What lies between matches is a word too.
void split_by(const pcre2_code* pattern, pcre2_match_data* match, std::string_view text,
              std::vector<std::string_view>& words) {
  for (std::size_t done = 0; done < text.size();) {
    const int status = pcre2_match(pattern, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                                   done, PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match, nullptr);
    if (status == PCRE2_ERROR_NOMATCH) return words.push_back(text.substr(done));
    if (status < 0)
      fail(Fault::limit, "the text cannot be split at byte ", done, ": PCRE2 gives ", status);
    const PCRE2_SIZE* found = pcre2_get_ovector_pointer(match);
    if (found[0] > done) words.push_back(text.substr(done, found[0] - done));
    words.push_back(text.substr(found[0], found[1] - found[0]));
    done = found[1];
  }
}

}  // namespace

SplittingRule::SplittingRule(std::string_view name) {
  const Rule* rule = std::ranges::find(rules, name, &Rule::name);
  if (rule == std::end(rules)) {
    std::string known;
    for (const Rule& one : rules) known += text(known.empty() ? "" : ", ", one.name);
    fail(Fault::unsupported, "its splitting rule (tokenizer.ggml.pre) is ",
         name.empty() ? "not given" : quote(name), " (supported: ", known, ")");
  }
  prefers_whole_words = rule->prefers_whole_words;
  for (const char* pattern : rule->patterns) {
    if (pattern == nullptr) break;
    int failure = 0;
    PCRE2_SIZE place = 0;
    patterns_.emplace_back(pcre2_compile(code_units(pattern), PCRE2_ZERO_TERMINATED, PCRE2_UTF,
                                         &failure, &place, nullptr),
                           pcre2_code_free);
    if (!patterns_.back()) throw std::bad_alloc();
  }
}

std::vector<std::string_view> SplittingRule::split(std::string_view text) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  if (!match) throw std::bad_alloc();
  std::vector<std::string_view> words = {text};
  for (const auto& pattern : patterns_) {
    std::vector<std::string_view> finer;
    for (const std::string_view word : words) split_by(pattern.get(), match.get(), word, finer);
    words = std::move(finer);
  }
  return words;
}

}  // namespace kvant::core::generation
