#include "tensor/real_range.h"

#include "base/error.h"
#include "tensor/quantize.h"

namespace kvant::core {

void RealRange::include(const RealRange& other) {
  lowest = min(lowest, other.lowest);
  highest = max(highest, other.highest);
}

QuantParams params_for_range(RealRange range, DType dtype, bool symmetric) {
  require(is_integer(dtype) && bits_of(dtype) <= 32,
          "a range needs integer codes of up to 32 bits, not ", dtype);
  require(range.lowest <= range.highest && is_finite(range.lowest) && is_finite(range.highest),
          "min is ", range.lowest, " and max is ", range.highest,
          "; expected a finite range with min <= max");
  range.include({0, 0});
  const std::int64_t first = lowest_code(dtype);
  const std::int64_t last = highest_code(dtype);
  const std::int64_t middle = (first + last + 1) / 2;
  const double span = symmetric ? max(-range.lowest, range.highest)
                                : static_cast<double>(range.highest) - range.lowest;
  const auto steps = static_cast<double>(last - (symmetric ? middle : first));
  // Never subnormal: such a scale has too few bits to reach the range's ends.
  const float scale = span == 0 ? 1.0F : max(static_cast<float>(span / steps), 0x1p-126F);
  const Rounding zero_code{static_cast<std::int32_t>(first), first, last};
  return QuantParams::per_tensor(
      scale, static_cast<std::int32_t>(symmetric ? middle : zero_code(-range.lowest / scale)));
}

}  // namespace kvant::core
