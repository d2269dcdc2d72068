#pragma once

#include <cstdio>
#include <string>

#include "../picture/picture.h"

// Throws unless `path` is new, a stream, or a writable PNG file other than `input`.
void check_png_target(const std::string& path, const std::string& input);

// Whatever happens, a file at `path` holds either the whole picture or what it held before.
void save_png(const std::string& path, const picture& canvas);

bool is_same_file(const std::string& path, std::FILE* stream);
