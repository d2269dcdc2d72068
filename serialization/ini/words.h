#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Reading what people type, whatever the host's locale.
namespace kvant::core::ini {

using Words = std::vector<std::string_view>;

std::string lowercase(std::string_view word);
// Without the blanks around it, no-break spaces included.
std::string_view trimmed(std::string_view word);
// The trimmed parts between separators.
Words split(std::string_view list, char separator);

// The known word with the closest spelling; `known` is not empty.
std::string_view nearest(std::string_view word, const Words& known);
// "unknown WHAT 'word'; the nearest is 'other'", with all known words if there are few.
[[noreturn]] void fail_unknown(std::string_view what, std::string_view word, const Words& known);
// The place of `word` among `known`, in any letter case, or else `fail_unknown`.
std::size_t choose(std::string_view what, std::string_view word, const Words& known);

std::int64_t parse_integer(std::string_view word, std::int64_t lowest, std::int64_t highest);
float parse_real(std::string_view word);  // finite
bool parse_truth(std::string_view word);

}  // namespace kvant::core::ini
