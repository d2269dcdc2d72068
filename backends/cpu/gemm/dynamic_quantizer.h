#pragma once

#include "backends/cpu/context.h"

namespace kvant::core::cpu {

// Floats as uint8, each of `runs` equal runs by its own range: their parameters, and then the
// codes. As a layer it makes them once for several products. Only this backend makes one, after
// shape inference.
struct DynamicCodes {
  static constexpr std::string_view name = "dynamic_codes";
  static constexpr Role role = Role::opaque;

  std::int64_t count = 0;
  std::int64_t runs = 1;

  std::int64_t codes_offset() const {
    return round_up(runs * std::int64_t{sizeof(Dequantize)}, byte_alignment);
  }
  std::int64_t bytes() const { return codes_offset() + count; }

  void fields(Fields& /*fields*/) {}
  void infer(Operands& operands) const { operands.outputs[0].shape = {bytes()}; }
  Kernel reference(const Operands& /*operands*/) const {
    fail(Fault::unsupported, "only the cpu backend runs it");
  }
  bool operator==(const DynamicCodes&) const = default;
};

class DynamicQuantizer {
 public:
  DynamicQuantizer(Context& context, Kernel& kernel, const DynamicCodes& form)
      : kernels_(context.kernels),
        parallel_(context, static_cast<double>(form.count) / 2),
        runs_(form.runs),
        length_(form.count / form.runs),
        codes_offset_(form.codes_offset()),
        ranges_(parallel_.reserve<FloatRange>(kernel, 1)) {}

  // From input 0.
  void run(const Buffers& buffers, std::uint8_t* target) const;

 private:
  const MicroKernels& kernels_;
  ParallelFor parallel_;
  std::int64_t runs_;
  std::int64_t length_;
  std::int64_t codes_offset_;
  ThreadScratch<FloatRange> ranges_;
};

}  // namespace kvant::core::cpu
