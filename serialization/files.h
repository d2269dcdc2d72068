#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace kvant::core {

using ByteSpans = std::vector<std::span<const std::byte>>;

// All of a regular file or a pipe, up to `max_bytes`. Errors name the file.
Bytes read_file(const std::string& path);

// Writes the pieces one after another. Whatever happens, `path` holds either all of them or what it
// held before. A symbolic link is followed, and an existing file keeps its owner and permissions; a
// read-only one is refused. A pipe, a device or standard output is simply written to.
void write_file(const std::string& path, const ByteSpans& pieces);

// The folder that holds `path`; "." if it names none.
std::string folder_of(const std::string& path);

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}
inline std::span<const std::byte> bytes_in(std::string_view characters) {
  return {reinterpret_cast<const std::byte*>(characters.data()), characters.size()};
}

}  // namespace kvant::core
