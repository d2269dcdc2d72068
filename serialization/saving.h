#pragma once

#include <functional>

#include "serialization/open_file.h"

// How `write_file` replaces a file, and what it refuses.
namespace kvant::core {

// `write_file` for content that is not all in memory: `write` appends it.
void write_file_with(const std::string& path, const std::function<void(const OpenFile&)>& write);

// Fails now for what would stop `write_file` later, as far as that can be foreseen.
void check_writable(const std::string& path);

// Whether the ending of `path` promises a model, an array or a picture that is no .kvant file.
bool names_foreign_format(std::string_view path);
// Fails if that holds for `path`, or for the file that it links to.
void refuse_foreign_name(const std::string& path);

}  // namespace kvant::core
