#include "Applications/command/input/text_samples.h"

#include "generation/tokenizer.h"
#include "serialization/encoding.h"
#include "serialization/files.h"

namespace kvant::core::command {
namespace {

constexpr std::int64_t window_tokens = 256;
constexpr std::int64_t shortest_window = 16;
constexpr std::int64_t most_windows = 128;

}  // namespace

Samples samples_from_text(const std::string& path, const Graph& graph) {
  const generation::Tokenizer tokenizer(
      generation::Metadata({graph.metadata.begin(), graph.metadata.end()}));
  const Bytes bytes = read_file(path);
  std::string words = within([&] { return text_as_utf8(as_text(bytes.span())); }, printable(path));
  within([&] { generation::check_text(words); }, printable(path));
  std::erase(words, '\r');
  const generation::Tokens tokens = tokenizer.encode(words, false);
  const std::int64_t total = std::ssize(tokens);
  require(total >= shortest_window, printable(path), ": it has ", total,
          " token(s); give some ten thousand words of the kind that the model will see");
  const std::int64_t length =
      clamped(total / fewest_samples_to_judge, shortest_window, window_tokens);
  const std::int64_t count = min(total / length, most_windows);
  // The start token, if the model expects one.
  generation::Tokens start = tokenizer.encode_prompt("a", false);
  start.resize(start.size() - tokenizer.encode("a", false).size());
  const auto first_of = [=](std::int64_t index) { return index * (total / count); };
  const auto read = [=](std::int64_t index) {
    Ints ids(start.begin(), start.end());
    std::copy_n(tokens.begin() + first_of(index), length, std::back_inserter(ids));
    return std::vector{Tensor::of_ints(DType::int64, {1, std::ssize(ids)}, ids)};
  };
  return {count, read,
          [=](std::int64_t index) { return text(printable(path), ", token ", first_of(index)); }};
}

}  // namespace kvant::core::command
