#include "test/fuzz/language.h"

#include <utf8.h>

#include "generation/chat_format.h"
#include "generation/jinja/interpreter.h"
#include "generation/text_stream.h"
#include "serialization/gguf/gguf_file.h"
#include "test/fuzz/exercise.h"
#include "test/fuzz/mutators.h"

namespace kvant::core::fuzz {
namespace {

void exercise_tokenizer(const generation::Metadata& metadata, std::string_view file) {
  std::mt19937 dice(std::hash<std::string_view>()(file));
  const generation::Tokenizer tokenizer(metadata);
  const generation::Vocabulary& vocabulary = tokenizer.vocabulary();
  std::string bytes(file.substr(dice() % file.size(), 40));
  generation::TextStream stream({"ab", "\n\n"});
  for (int i = 0; i < 12; ++i) {
    const auto token = static_cast<generation::Token>(vocabulary.size() - 1 -
                                                      dice() % std::min(vocabulary.size(), 24));
    bytes += vocabulary.spelling(token);
    stream.add(tokenizer.decode(token));
  }
  if (!utf8::is_valid(stream.text().begin(), stream.text().end()))
    throw std::logic_error("the text is no UTF-8");
  std::string words;
  for (const char byte : bytes)
    words += utf8::is_valid(bytes.begin(), bytes.end()) || (byte & 0x80) == 0 ? byte : ' ';
  for (const generation::Token token :
       tokenizer.encode(tokenizer.special_tokens().guarded(words), true)) {
    if (vocabulary.kind(token) == generation::Vocabulary::Kind::control &&
        token != vocabulary.unknown_token && !vocabulary.spelling(token).starts_with("<0x"))
      throw std::logic_error("text became a control token");
  }
  tokenizer.encode_prompt(words, true);
  const generation::Message message{"user", words};
  generation::ChatFormat(metadata.word(generation::ChatFormat::key), tokenizer)
      .encode({&message, 1});
}

}  // namespace

void read_tokenizer(std::string_view file) {
  read_strictly(file, [&](const Bytes& bytes) {
    const gguf::GgufFile parsed(bytes);
    exercise_tokenizer(generation::Metadata({parsed.metadata.begin(), parsed.metadata.end()}),
                       file);
  });
}

void read_jinja(std::string_view source) {
  using generation::jinja::Value;
  const Value message = Value::dictionary({"role", "content"}, {Value("user"), Value(" é\n")});
  render(generation::jinja::parse(source), {{"messages", Value::list({message, message})}});
}

void mutate_gguf(std::string& file, std::mt19937& dice) {
  if (file.empty()) return;
  constexpr unsigned char numbers[] = {0,  1,  2,  3,  4,  6,   8,   9,  12,
                                       16, 20, 30, 32, 64, 127, 128, 255};
  // Mostly in the header, and there at the low byte of a number.
  const std::size_t header = std::min(file.find("token_embd"), file.size()) + 50;
  std::size_t place = dice() % (dice() % 8 == 0 ? file.size() : std::min(header, file.size()));
  if (dice() % 2 == 0)
    place = std::min(file.find(std::string_view("\0\0\0", 3), place + 1), file.size()) - 1;
  file[place] = static_cast<char>(dice() % 2 == 0 ? numbers[dice() % std::size(numbers)] : dice());
}

void mutate_jinja(std::string& source, std::mt19937& dice) {
  constexpr const char* parts[] = {" messages ",
                                   "[0]",
                                   "[1:]",
                                   "[::-1]",
                                   ".content",
                                   "|trim",
                                   "|length",
                                   "|list",
                                   "|last",
                                   "|join('a')",
                                   "|map('trim')",
                                   "|selectattr('role')",
                                   "|tojson",
                                   "|default(1)",
                                   "|reverse",
                                   ".split('a')",
                                   ".replace('a', 'bb')",
                                   ".strip('é')",
                                   ".get(1)",
                                   ".items()",
                                   " is none",
                                   " in ",
                                   " if ",
                                   " + ",
                                   " ~ ",
                                   " % ",
                                   " == ",
                                   " < ",
                                   " not ",
                                   " loop ",
                                   "{{ 1 }}",
                                   "{% continue %}",
                                   "{% else %}",
                                   "-",
                                   "(",
                                   ")"};
  if (dice() % 2 == 0) return mutate_bytes(source, dice);
  const std::size_t place = source.find_first_of(" )]", dice() % (source.size() + 1));
  source.insert(std::min(place, source.size()), parts[dice() % std::size(parts)]);
}

}  // namespace kvant::core::fuzz
