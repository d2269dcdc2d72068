#include "tensor/elements.h"

#include <cmath>
#include <limits>

namespace kvant::core {

double load_double(DType dtype, const void* data, std::int64_t index) {
  if (dtype == DType::float64) return static_cast<const double*>(data)[index];
  if (is_float(dtype)) return load_float(dtype, data, index);
  const std::int64_t whole = load_integer(dtype, data, index);
  return dtype == DType::uint64 ? static_cast<double>(static_cast<std::uint64_t>(whole))
                                : static_cast<double>(whole);
}

void store_double(DType dtype, void* data, std::int64_t index, double value) {
  // Processors differ in the NaN that they make.
  if (std::isnan(value)) value = std::numeric_limits<double>::quiet_NaN();
  if (dtype == DType::float64) {
    static_cast<double*>(data)[index] = value;
  } else if (is_float(dtype)) {
    store_float(dtype, data, index, static_cast<float>(value));
  } else if (dtype == DType::boolean || std::isnan(value)) {
    store_integer(dtype, data, index, dtype == DType::boolean && value != 0 ? 1 : 0);
  } else if (dtype == DType::uint64 && value > 0) {
    static_cast<std::uint64_t*>(data)[index] =
        value < 0x1p64 ? static_cast<std::uint64_t>(value) : UINT64_MAX;
  } else {
    const std::int64_t whole = std::fabs(value) < 0x1p63 ? static_cast<std::int64_t>(value)
                                                         : (value < 0 ? INT64_MIN : INT64_MAX);
    store_integer(dtype, data, index, clamped(whole, lowest_code(dtype), highest_code(dtype)));
  }
}

}  // namespace kvant::core
