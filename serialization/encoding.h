#pragma once

#include <string>
#include <string_view>

namespace kvant::core {

// A text file's content without its byte order mark, and converted if that announces UTF-16.
std::string text_as_utf8(std::string_view content);

}  // namespace kvant::core
