#include "backends/cpu/ops/byte_table.h"

namespace kvant::core::cpu {
namespace {

// The least slope that gives each entry on one side of the corner. `way` is 1 or -1.
std::optional<std::int32_t> fit_slope(const PiecewiseLinear& line, const std::uint8_t* table,
                                      int way) {
  constexpr std::int32_t one = PiecewiseLinear::unit_slope;
  const int farthest = way > 0 ? 255 - line.corner : line.corner;
  const int saturated = way > 0 ? 255 : 0;
  const auto entry = [&](int distance) {
    return table[(line.corner + way * distance) ^ line.input_flip] ^ line.output_flip;
  };
  std::int32_t slope = 0;
  for (int distance = 1; distance <= farthest; ++distance) {
    const std::int32_t least = way * (entry(distance) - line.level) * one - one / 2;
    if (slope * distance < least) slope = (least + distance - 1) / distance;
  }
  if (slope >= 128 * one) return std::nullopt;
  for (int distance = 1; distance <= farthest; ++distance) {
    const std::int32_t change = (slope * distance + one / 2) / one;
    if (entry(distance) != saturated && entry(distance) != line.level + way * change)
      return std::nullopt;
  }
  return slope;
}

}  // namespace

std::optional<PiecewiseLinear> fit_piecewise_linear(const Operands& lookup) {
  const Operand& input = lookup.input(0);
  if (!input.is_byte_codes() || !is_8_bit(lookup.output().dtype)) return std::nullopt;
  const auto* table = static_cast<const std::uint8_t*>(lookup.input(1).constant_data());
  PiecewiseLinear line{.input_flip = flip_to_unsigned(input.dtype),
                       .output_flip = flip_to_unsigned(lookup.output().dtype),
                       .corner = byte_codes(input).zero_point};
  line.level = table[line.corner ^ line.input_flip] ^ line.output_flip;
  const auto above = fit_slope(line, table, 1);
  const auto below = fit_slope(line, table, -1);
  if (!above || !below) return std::nullopt;
  line.slope_above = *above;
  line.slope_below = *below;
  return line;
}

}  // namespace kvant::core::cpu
