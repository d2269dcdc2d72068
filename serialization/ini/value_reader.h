#pragma once

#include <span>

#include "serialization/ini/ini_file.h"

namespace kvant::core::ini {

// Whether every version of iniparser reads this text after an equals sign in the same way. It
// has a line limit, and 4.2 gave backslashes a meaning.
bool suits_iniparser(std::string_view raw_value);

// Has iniparser turn each entry's raw text, with its quotes and comment, into its value.
void read_values(std::span<Entry* const> entries);

}  // namespace kvant::core::ini
