#include "backends/cpu/context.h"
#include "backends/cpu/ops/operators.h"
#include "layers/core/float_kernel.h"
#include "layers/math/reduce.h"
#include "tensor/binary_function.h"

// The maximum or minimum of floats over neighbouring axes. Unlike pooling, it passes NaN on.
namespace kvant::core::cpu {

KVANT_SETUP KernelFactory extreme_operator(const Layer& layer, const Operands& operands) {
  const auto* reduce = layer.as<Reduce>();
  if (reduce == nullptr ||
      (reduce->kind != Reduce::Kind::max && reduce->kind != Reduce::Kind::min) ||
      reduce->axes.empty() ||
      reduce->axes.back() - reduce->axes.front() + 1 != std::ssize(reduce->axes))
    return {};
  const Operand& input = operands.input(0);
  if (input.dtype != DType::float32 || operands.output().dtype != DType::float32 ||
      input.count() == 0)
    return {};
  const AxisRows lines(input.shape, reduce->axes.front(), reduce->axes.back() + 1);
  const bool is_max = reduce->kind == Reduce::Kind::max;
  return [=](Context& context) {
    const ParallelFor parallel(context, static_cast<double>(lines.count() * lines.length) / 4);
    const auto fold = [=, &kernels = context.kernels](const float* x, float* y) {
      const BinaryOp op = is_max ? BinaryOp::maximum : BinaryOp::minimum;
      std::fill_n(y, lines.inner, is_max ? -infinity : infinity);
      if (lines.inner > 1) {
        for (std::int64_t k = 0; k < lines.length; ++k)
          kernels.binary(op, {-infinity, infinity}, y, x + k * lines.inner, y,
                         as_count(lines.inner));
        return;
      }
      float extreme = *y;
      for (std::int64_t k = 0; k < lines.length; ++k)
        extreme = is_max ? apply(BinaryOp::maximum, extreme, x[k])
                         : apply(BinaryOp::minimum, extreme, x[k]);
      *y = extreme;
    };
    return Kernel{is_max ? "float max" : "float min", [=](const Buffers& buffers) {
                    parallel.run_pieces(
                        lines.outer, parallel.piece(lines.outer, lines.outer),
                        [&](std::int64_t first, std::int64_t count, int /*thread*/) {
                          for (std::int64_t i = first; i < first + count; ++i)
                            fold(buffers.input<float>(0) + i * lines.length * lines.inner,
                                 buffers.output<float>() + i * lines.inner);
                        });
                  }};
  };
}

}  // namespace kvant::core::cpu
