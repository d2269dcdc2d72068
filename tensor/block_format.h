#pragma once

#include <optional>
#include <span>

#include "tensor/tensor.h"

namespace kvant::core {

// How the scale and zero point of each block lie in memory. Blocks are short, so these can take
// half as much as 4-bit codes do.
struct BlockFormat {
  DType scales;
  std::optional<DType> zero_points;  // nothing: all blocks share one

  bool operator==(const BlockFormat&) const = default;
};

// The smallest first. The last holds anything.
inline constexpr BlockFormat block_formats[] = {
    {DType::float16, std::nullopt},  // TFLite's blockwise weights; MatMulNBits in half precision,
    {DType::float16, DType::uint4},  // with zero points,
    {DType::float16, DType::uint8},  // and with 8 bits
    {DType::float16, DType::int8},   // DequantizeLinear's signed codes
    {DType::float32, std::nullopt},  // the same four in single precision
    {DType::float32, DType::uint4},  //
    {DType::float32, DType::uint8},  //
    {DType::float32, DType::int8},   //
    {DType::float32, DType::int32},
};

// The parameters of blocks, in the first format that holds them bit for bit. So equal parameters
// have equal bytes.
class BlockParameters {
 public:
  // There is a zero point for each scale, or one for all.
  BlockParameters(std::span<const float> scales, std::span<const std::int32_t> zero_points);

  const BlockFormat& format() const { return *format_; }
  std::int64_t count() const { return scales_.count(); }
  const Tensor& scales() const { return scales_; }
  float scale(std::int64_t block) const;
  std::int32_t zero_point(std::int64_t block) const;
  std::int32_t lowest_zero_point() const { return lowest_zero_point_; }
  std::int32_t highest_zero_point() const { return highest_zero_point_; }

  // Where they are laid out in `shape`.
  BlockParameters transposed(const Shape& shape, const Ints& order) const;

  bool operator==(const BlockParameters&) const = default;

 private:
  const BlockFormat* format_ = nullptr;
  Tensor scales_;
  Tensor zero_points_;  // empty if they share one
  std::int32_t lowest_zero_point_ = 0;
  std::int32_t highest_zero_point_ = 0;
};

}  // namespace kvant::core
