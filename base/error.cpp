#include "base/error.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace kvant::core {
namespace {

// The length of the printable UTF-8 character at the start of `rest`, or 0.
std::size_t printable_length(std::string_view rest) {
  const auto lead = static_cast<unsigned char>(rest[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const std::size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (rest.size() < length) return 0;
  std::uint32_t point = lead & (0x7fU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(rest[i]);
    if ((next & 0xc0) != 0x80) return 0;
    point = point << 6 | (next & 0x3fU);
  }
  const std::uint32_t least = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  const bool surrogate = point >= 0xd800 && point <= 0xdfff;
  return point >= least && point <= 0x10ffff && !surrogate ? length : 0;
}

}  // namespace

std::string to_text(double number) {
  std::array<char, 32> digits{};
  auto* end =
      std::to_chars(digits.begin(), digits.end(), number, std::chars_format::general, 7).ptr;
  return {digits.begin(), end};
}

std::string to_text(const std::vector<std::int64_t>& numbers) {
  std::string shown = "[";
  for (const std::int64_t number : numbers) shown += text(shown.size() > 1 ? ", " : "", number);
  return shown + "]";
}

void Piece::append_literal(std::string& text, const void* pointer) {
  text += static_cast<const char*>(pointer);
}

std::string join_pieces(std::initializer_list<Piece> pieces) {
  std::string joined;
  for (const Piece& piece : pieces) piece.append_to(joined);
  return joined;
}

void throw_pieces(Fault fault, std::initializer_list<Piece> pieces) {
  throw Error(fault, join_pieces(pieces));
}

std::string printable(std::string_view name) {
  constexpr std::string_view hex = "0123456789abcdef";
  if (std::all_of(name.begin(), name.end(), [](char c) { return c >= 0x20 && c < 0x7f; }))
    return std::string(name);
  std::string shown;
  while (!name.empty()) {
    const std::size_t length = printable_length(name);
    if (length > 0) {
      shown += name.substr(0, length);
    } else {
      const auto byte = static_cast<unsigned char>(name[0]);
      shown += {'\\', 'x', hex[byte >> 4], hex[byte & 15]};
    }
    name.remove_prefix(length > 0 ? length : 1);
  }
  return shown;
}

std::string quote(std::string_view name) {
  constexpr std::size_t longest = 120;
  return "'" + printable(name.substr(0, longest)) + (name.size() > longest ? "...'" : "'");
}

}  // namespace kvant::core
