#include "serialization/encoding.h"

#include <iconv.h>

#include <cstdint>
#include <memory>

#include "base/error.h"
#include "serialization/open_file.h"

namespace kvant::core {

std::string text_as_utf8(std::string_view content) {
  if (content.starts_with("\xef\xbb\xbf")) return std::string(content.substr(3));
  if (!content.starts_with("\xff\xfe") && !content.starts_with("\xfe\xff")) {
    return std::string(content);
  }
  std::string utf8(content.size() / 2 * 3, '\0');
  iconv_t opened = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(opened) == -1) fail_from_errno("convert UTF-16 with iconv");
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  char* from = const_cast<char*>(content.data());
  char* to = utf8.data();
  std::size_t left = content.size();
  std::size_t room = utf8.size();
  iconv(converter.get(), &from, &left, &to, &room);
  if (left > 0) fail(Fault::bad_file, "its UTF-16 is damaged at byte ", content.size() - left);
  utf8.resize(utf8.size() - room);
  return utf8;
}

}  // namespace kvant::core
