#include "layers/nn/sampling.h"

#include "backends/cpu/ops/operators.h"
#include "layers/core/float_kernel.h"

namespace kvant::core::cpu {

KernelFactory sampling_operator(const Layer& layer, const Operands& operands) {
  const auto* grid = layer.as<GridSample>();
  const auto* boxes = layer.as<RoiAlign>();
  if ((grid == nullptr && boxes == nullptr) || operands.output().count() == 0) return {};
  return [grid, boxes, &operands](Context& context) {
    const PixelSampler sampler =
        grid != nullptr ? grid->sampler(operands) : boxes->sampler(operands);
    const std::int64_t cycles = 2 * operands.output().count() + 60 * sampler.pixels;
    const ParallelFor parallel(context, static_cast<double>(cycles) * (grid != nullptr ? 1 : 4));
    const std::int64_t piece = parallel.piece(sampler.pixels, grid != nullptr ? 4096 : 256);
    const auto run = [=](const Buffers& buffers) {
      if (sampler.check) sampler.check(buffers);
      parallel.run_pieces(sampler.pixels, piece,
                          [&](std::int64_t first, std::int64_t count, int /*thread*/) {
                            sampler.run(buffers, first, count);
                          });
    };
    Kernel kernel = float_kernel(operands, {.run = run});
    kernel.name = grid != nullptr ? "float grid sample" : "float roi align";
    return kernel;
  };
}

}  // namespace kvant::core::cpu
