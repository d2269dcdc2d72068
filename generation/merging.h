#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

namespace kvant::core::generation {

// How soon two neighbours are joined, the lowest first; nothing if they never are. In the text,
// `right` follows `left` at once.
using MergeRank =
    std::function<std::optional<float>(std::string_view left, std::string_view right)>;

// Starts from the characters of valid UTF-8, and joins neighbours for as long as it can. Of equal
// ranks the leftmost goes first.
std::vector<std::string_view> merge_characters(std::string_view text, const MergeRank& rank_of);

}  // namespace kvant::core::generation
