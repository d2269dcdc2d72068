#pragma once

#include <map>
#include <string>

#include "base/bytes.h"

namespace kvant::core::tflite {

inline constexpr std::uint64_t max_appended_bytes = 64 << 20;

// The files, such as labels, in a zip archive at the end of a model, by name. A build without
// minizip finds none.
std::map<std::string, std::string> read_appended_files(const Bytes& file);

}  // namespace kvant::core::tflite
