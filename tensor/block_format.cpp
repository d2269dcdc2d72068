#include "tensor/block_format.h"

#include <algorithm>

#include "tensor/elements.h"

namespace kvant::core {
namespace {

bool is_half_precision(float x) {
  return bit_cast<std::uint32_t>(widen_half(narrow_to_half(x))) == bit_cast<std::uint32_t>(x);
}

}  // namespace

BlockParameters::BlockParameters(std::span<const float> scales,
                                 std::span<const std::int32_t> zero_points) {
  if (!zero_points.empty()) lowest_zero_point_ = highest_zero_point_ = zero_points[0];
  for (const std::int32_t zero : zero_points) {
    lowest_zero_point_ = min(lowest_zero_point_, zero);
    highest_zero_point_ = max(highest_zero_point_, zero);
  }
  const bool are_halves = std::all_of(scales.begin(), scales.end(), is_half_precision);
  const auto holds_them = [&](const BlockFormat& format) {
    if (format.scales == DType::float16 && !are_halves) return false;
    if (!format.zero_points) return lowest_zero_point_ == highest_zero_point_;
    return lowest_zero_point_ >= lowest_code(*format.zero_points) &&
           highest_zero_point_ <= highest_code(*format.zero_points);
  };
  const BlockFormat format =
      *(format_ = std::find_if(std::begin(block_formats), std::end(block_formats), holds_them));

  const std::int64_t count = std::ssize(scales);
  scales_ = Tensor(format.scales, {count});
  void* stored = scales_.data();
  for (std::int64_t i = 0; i < count; ++i) store_float(format.scales, stored, i, scales[i]);
  if (!format.zero_points) return;
  zero_points_ = Tensor(*format.zero_points, {count});
  stored = zero_points_.data();
  for (std::int64_t i = 0; i < count; ++i)
    store_integer(*format.zero_points, stored, i, zero_points[i]);
}

float BlockParameters::scale(std::int64_t block) const {
  return load_float(scales_.dtype(), scales_.data(), block);
}

std::int32_t BlockParameters::zero_point(std::int64_t block) const {
  if (!format_->zero_points) return lowest_zero_point_;
  return static_cast<std::int32_t>(load_integer(zero_points_.dtype(), zero_points_.data(), block));
}

BlockParameters BlockParameters::transposed(const Shape& shape, const Ints& order) const {
  const auto moved = [&](const Tensor& list) {
    return list.reshaped(shape).transposed(order).reshaped(list.shape());
  };
  BlockParameters result = *this;
  result.scales_ = moved(scales_);
  if (format_->zero_points) result.zero_points_ = moved(zero_points_);
  return result;
}

}  // namespace kvant::core
