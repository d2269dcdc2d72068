#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

// Class names, from the files and metadata that they come in.
namespace kvant::core {

// One for each class, and safe to print.
using Labels = std::vector<std::string>;

// Empty for a model whose outputs do not tell how many classes it has.
using ClassCount = std::optional<std::size_t>;

// One name a line, with or without leading indexes; a CSV table; or a JSON or Python list or
// dictionary. Fails unless it names `class_count` classes.
Labels parse_labels(std::string_view content, ClassCount class_count);
Labels load_labels(const std::string& path, ClassCount class_count);

// The first entry of a model's metadata that names this many classes.
std::optional<Labels> labels_in_metadata(const std::map<std::string, std::string>& metadata,
                                         ClassCount class_count);

// "class 0", "class 1" and so on.
Labels numbered_labels(std::size_t class_count);

}  // namespace kvant::core
