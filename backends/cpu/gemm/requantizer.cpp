#include "backends/cpu/gemm/requantizer.h"

#include <algorithm>

namespace kvant::core::cpu {

Requantizer::Requantizer(const MicroKernels& kernels, const GemmSpec& product,
                         const ColumnConstants& columns,
                         const std::vector<std::int32_t>& column_sums)
    : kernels_(kernels),
      dtype_(product.output().dtype),
      columns_(std::ssize(columns.requantizations)),
      clamp_(is_float(dtype_) ? product.options().clamp : Clamp{}),
      rounding_{1, product.options().clamp.rounding(product.output())},
      padded_columns_(round_up(columns_, 16) + std::int64_t{read_slack} / 4) {
  table_ = columns.table({ColumnConstants::TableKey::Kind::scaling}, column_sums, [&] {
    const Bytes table = Bytes::allocate(3 * padded_columns_ * 4);
    std::copy_n(column_sums.begin(), min<std::int64_t>(std::ssize(column_sums), columns_),
                table.as<std::int32_t>());
    float* multipliers = table.as<float>() + padded_columns_;
    for (std::int64_t c = 0; c < columns_; ++c) {
      multipliers[c] = columns.requantizations[c].multiplier;
      multipliers[padded_columns_ + c] = columns.requantizations[c].bias;
    }
    return table;
  });
}

void Requantizer::run(std::int32_t* sums, void* output, const Region& region,
                      Dequantize left) const {
  if (dtype_ == DType::int32) return;
  const std::int64_t column = region.first_column;
  const float* multipliers = table_.as<float>() + padded_columns_ + column;
  const SumScaling scaling{left.zero_point,
                           left.scale,
                           table_.as<std::int32_t>() + column,
                           multipliers,
                           multipliers + padded_columns_,
                           clamp_.lowest,
                           clamp_.highest};
  for (std::int64_t pixel = region.first_pixel; pixel < region.first_pixel + region.pixels;
       ++pixel) {
    const std::int64_t first = pixel * columns_ + column;
    kernels_.scale_sums(scaling, sums + first, as_count(region.columns));
    if (dtype_ != DType::float32)
      store(reinterpret_cast<const float*>(sums + first), output, first, region.columns);
  }
}

void Requantizer::store(const float* steps, void* output, std::int64_t first,
                        std::int64_t count) const {
  void* place = static_cast<std::byte*>(output) + bytes_of(dtype_, first);
  if (dtype_ == DType::float32) {
    kernels_.unary({UnaryOp::clamp, clamp_.lowest, clamp_.highest}, steps,
                   static_cast<float*>(place), as_count(count));
  } else {
    kernels_.quantize(dtype_, rounding_, steps, place, as_count(count));
  }
}

}  // namespace kvant::core::cpu
