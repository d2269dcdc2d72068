#pragma once

#include "backends/cpu/context.h"

// Float kernels on operands that may be codes, converted piece by piece while in L1.
namespace kvant::core::cpu {

inline constexpr std::int64_t stream_piece = 2048;  // elements

inline bool is_streamable(const TensorType& type) {
  return type.dtype == DType::float32 || type.is_narrow_codes();
}

// The same codes with a scale of 1, so that their reals count steps.
inline TensorType in_steps(TensorType codes) {
  codes.quant = QuantParams::per_tensor(1, codes.quant.zero_point());
  return codes;
}

// One streamable operand.
class FloatStream {
 public:
  FloatStream(const MicroKernels& kernels, const TensorType& type)
      : kernels_(kernels),
        dtype_(type.dtype),
        size_(bits_of(type.dtype) / 8),
        quantize_(type.quantizer()) {}

  bool is_floats() const { return dtype_ == DType::float32; }

  // Returns the reals, which are in `buffer` unless they were floats already.
  const float* read(const void* data, std::int64_t first, std::int64_t count, float* buffer) const {
    if (is_floats()) return static_cast<const float*>(data) + first;
    kernels_.dequantize(dtype_, {quantize_.scale, quantize_.rounding.zero_point},
                        static_cast<const std::byte*>(data) + first * size_, buffer,
                        as_count(count));
    return buffer;
  }

  // Where to compute reals that `write` will take.
  float* target(void* data, std::int64_t first, float* buffer) const {
    return is_floats() ? static_cast<float*>(data) + first : buffer;
  }

  // Floats must be at their `target` already.
  void write(const float* floats, void* data, std::int64_t first, std::int64_t count) const {
    if (is_floats()) return;
    kernels_.quantize(dtype_, quantize_, floats, static_cast<std::byte*>(data) + first * size_,
                      as_count(count));
  }

 private:
  const MicroKernels& kernels_;
  DType dtype_;
  std::int64_t size_;
  Quantize quantize_;
};

// Wraps a kernel on whole float tensors, for at most two streamable inputs and one such output.
Kernel through_floats(Context& context, const std::vector<TensorType>& inputs,
                      const TensorType& output, Kernel on_floats);

// A constant operand's reals, broadcast to `shape`.
Tensor constant_floats(const Operand& operand, const Shape& shape);

}  // namespace kvant::core::cpu
