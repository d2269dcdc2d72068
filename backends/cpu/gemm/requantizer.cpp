#include "backends/cpu/gemm/requantizer.h"

namespace kvant::core::cpu {

Requantizer::Requantizer(const MicroKernels& kernels, const GemmSpec& product,
                         const std::vector<Requantization>& requantizations,
                         std::vector<std::int32_t> column_sums)
    : kernels_(kernels),
      dtype_(product.output().dtype),
      columns_(std::ssize(requantizations)),
      clamp_(is_float(dtype_) ? product.options().clamp : Clamp{}),
      rounding_{1, product.options().clamp.rounding(product.output())},
      column_sums_(std::move(column_sums)) {
  for (const Requantization& ending : requantizations) {
    multipliers_.push_back(ending.multiplier);
    biases_.push_back(ending.bias);
  }
  const std::size_t padded = requantizations.size() + read_slack / 4;
  column_sums_.resize(padded);
  multipliers_.resize(padded);
  biases_.resize(padded);
}

void Requantizer::run(std::int32_t* sums, void* output, const Region& region,
                      Dequantize left) const {
  if (dtype_ == DType::int32) return;
  const std::int64_t column = region.first_column;
  const SumScaling scaling{left.zero_point,       left.scale,       &column_sums_[column],
                           &multipliers_[column], &biases_[column], clamp_.lowest,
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
