#include "backends/cpu/gemm/dynamic_quantizer.h"

#include "backends/cpu/ops/operators.h"
#include "layers/quant/linear_quantization.h"

namespace kvant::core::cpu {

void DynamicQuantizer::run(const Buffers& buffers, std::uint8_t* target) const {
  const auto* floats = buffers.input<float>(0);
  const auto choose = [&](std::int64_t run, FloatRange range) {
    const Quantize function = dynamic_quantizer(range.lowest, range.highest);
    reinterpret_cast<Dequantize*>(target)[run] = {function.scale, function.rounding.zero_point};
    return function;
  };
  const auto quantize = [&](const Quantize& function, std::int64_t first, std::int64_t count) {
    kernels_.quantize(DType::uint8, function, floats + first, target + codes_offset_ + first,
                      as_count(count));
  };
  if (runs_ > 1 || parallel_.size() == 1) {
    parallel_.run_pieces(runs_, parallel_.piece(runs_, runs_),
                         [&](std::int64_t first, std::int64_t count, int /*thread*/) {
                           for (std::int64_t run = first; run < first + count; ++run) {
                             const FloatRange range = kernels_.widen_range(
                                 {}, floats + run * length_, as_count(length_));
                             quantize(choose(run, range), run * length_, length_);
                           }
                         });
    return;
  }

  const std::int64_t piece = round_up(divide_up(length_, parallel_.size()), byte_alignment);
  parallel_.run_pieces(length_, piece, [&](std::int64_t first, std::int64_t count, int /*thread*/) {
    *ranges_.in(buffers, static_cast<int>(first / piece)) =
        kernels_.widen_range({}, floats + first, as_count(count));
  });
  FloatRange range;
  for (int i = 0; i * piece < length_; ++i) {
    range = {min(range.lowest, ranges_.in(buffers, i)->lowest),
             max(range.highest, ranges_.in(buffers, i)->highest)};
  }
  const Quantize function = choose(0, range);
  parallel_.run_pieces(length_, piece, [&](std::int64_t first, std::int64_t count, int /*thread*/) {
    quantize(function, first, count);
  });
}

KVANT_SETUP KernelFactory dynamic_quantize_operator(const Layer& layer, const Operands& operands) {
  if (const auto* form = layer.as<DynamicCodes>()) {
    return [form](Context& context) {
      Kernel kernel{.name = "dynamic quantize"};
      kernel.run = [quantizer = DynamicQuantizer(context, kernel, *form)](const Buffers& buffers) {
        quantizer.run(buffers, buffers.output<std::uint8_t>());
      };
      return kernel;
    };
  }
  if (layer.as<DynamicQuantize>() == nullptr || operands.input(0).count() == 0) return {};
  return [count = as_count(operands.input(0).count())](Context& context) {
    return Kernel{"dynamic quantize", [count, &kernels = context.kernels](const Buffers& buffers) {
                    const FloatRange range =
                        kernels.widen_range({}, buffers.input<float>(0), count);
                    const Quantize function = dynamic_quantizer(range.lowest, range.highest);
                    kernels.quantize(DType::uint8, function, buffers.input<float>(0),
                                     buffers.output(0), count);
                    *buffers.output<float>(1) = function.scale;
                    *buffers.output<std::uint8_t>(2) =
                        static_cast<std::uint8_t>(function.rounding.zero_point);
                  }};
  };
}

}  // namespace kvant::core::cpu
