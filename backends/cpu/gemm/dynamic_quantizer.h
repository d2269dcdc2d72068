#pragma once

#include "backends/cpu/context.h"

namespace kvant::core::cpu {

// Quantizes floats to uint8 in scratch memory, each of `runs` equal runs by its own range.
class DynamicQuantizer {
 public:
  DynamicQuantizer(Context& context, Kernel& kernel, std::int64_t count, std::int64_t runs)
      : kernels_(context.kernels),
        parallel_(context, static_cast<double>(count) / 2),
        runs_(runs),
        length_(count / runs),
        codes_(kernel.reserve<std::uint8_t>(count)),
        parameters_(kernel.reserve<Dequantize>(runs)),
        ranges_(parallel_.reserve<FloatRange>(kernel, 1)) {}

  const std::uint8_t* codes(const Buffers& buffers) const { return codes_.in(buffers); }
  const Dequantize* parameters(const Buffers& buffers) const { return parameters_.in(buffers); }
  void run(const Buffers& buffers, const float* floats) const;

 private:
  const MicroKernels& kernels_;
  ParallelFor parallel_;
  std::int64_t runs_;
  std::int64_t length_;
  Scratch<std::uint8_t> codes_;
  Scratch<Dequantize> parameters_;
  ThreadScratch<FloatRange> ranges_;
};

}  // namespace kvant::core::cpu
