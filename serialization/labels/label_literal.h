#pragma once

#include "serialization/labels/label_entries.h"

namespace kvant::core {

// If `content` starts with a JSON or Python list of strings, or dictionary from indexes to strings.
std::optional<LabelEntries> label_literal(std::string_view content);

}  // namespace kvant::core
