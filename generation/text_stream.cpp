#include "generation/text_stream.h"

#include <utf8.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "generation/limits.h"
#include "generation/tokenizer.h"

namespace kvant::core::generation {
namespace {

constexpr std::string_view replacement_character = "\ufffd";

// Where a character starts that more bytes may finish, or else the end.
std::size_t finished_size(std::string_view bytes) {
  for (std::size_t back = 1; back <= std::min<std::size_t>(3, bytes.size()); ++back) {
    const auto length = static_cast<std::size_t>(
        std::countl_one(static_cast<unsigned char>(bytes[bytes.size() - back])));
    if (length != 1) return bytes.size() - (length > back && length <= 4 ? back : 0);
  }
  return bytes.size();
}

}  // namespace

TextStream::TextStream(std::vector<std::string> stop_words) : stop_words_(std::move(stop_words)) {
  require(stop_words_.size() <= most_stop_words, "there are ", stop_words_.size(),
          " stop words; the limit is ", most_stop_words);
  for (const std::string& word : stop_words_) {
    require(!word.empty() && word.size() <= most_stop_word_bytes, "a stop word has ", word.size(),
            " bytes; expected 1 to ", most_stop_word_bytes);
    within([&] { check_text(word); }, "the stop word ", Quoted{word});
  }
}

bool TextStream::add(std::string_view bytes) {
  unfinished_ += bytes;
  const std::size_t size = finished_size(unfinished_);
  for (std::string_view rest(unfinished_.data(), size); !rest.empty();) {
    const auto* invalid = utf8::find_invalid(rest.begin(), rest.end());
    text_.append(rest.begin(), invalid).append(invalid != rest.end() ? replacement_character : "");
    rest = {invalid != rest.end() ? invalid + 1 : invalid, rest.end()};
  }
  unfinished_.erase(0, size);

  std::size_t stop = std::string::npos;
  for (const std::string& word : stop_words_) stop = std::min(stop, text_.find(word, released_));
  if (stop != std::string::npos) {
    text_.resize(released_ = stop);
    unfinished_.clear();
    return true;
  }
  const auto may_go_on_to = [&](const std::string& word) {
    return word.starts_with(std::string_view(text_).substr(released_));
  };
  while (released_ < text_.size() && std::ranges::none_of(stop_words_, may_go_on_to)) ++released_;
  return false;
}

void TextStream::finish() {
  if (!std::exchange(unfinished_, {}).empty()) text_ += replacement_character;
  released_ = text_.size();
}

std::string TextStream::take_new_text() {
  return std::string(text().substr(std::exchange(taken_, released_)));
}

}  // namespace kvant::core::generation
