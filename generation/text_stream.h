#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kvant::core::generation {

// Turns tokens' bytes into text that can be shown. It holds back an unfinished character, and what
// may be the beginning of a stop word. Bytes that are no UTF-8 become U+FFFD.
class TextStream {
 public:
  explicit TextStream(std::vector<std::string> stop_words = {});

  // Returns whether a stop word has come. The text then ends before it.
  bool add(std::string_view bytes);
  // Lets go of what was held back.
  void finish();

  std::string_view text() const { return std::string_view(text_).substr(0, released_); }
  // What was released since the last call.
  std::string take_new_text();

 private:
  std::vector<std::string> stop_words_;
  std::string unfinished_;
  std::string text_;
  std::size_t released_ = 0;
  std::size_t taken_ = 0;
};

}  // namespace kvant::core::generation
