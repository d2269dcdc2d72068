#include "backends/cpu/gemm/epilogue.h"

#include "backends/cpu/gemm/integer_problem.h"

namespace kvant::core::cpu {

void EpilogueStep::run(const MicroKernels& kernels, const Buffers& buffers, std::int64_t first,
                       std::int64_t count) const {
  const Count size = as_count(count);
  if (const auto* table = std::get_if<Table>(&action)) {
    std::uint8_t* codes = buffers.output<std::uint8_t>() + first;
    look_up(kernels, table->line, buffers.input<std::uint8_t>(*input), codes, codes, size);
  } else if (const auto* on_bytes = std::get_if<ByteArithmetic>(&action)) {
    std::uint8_t* codes = buffers.output<std::uint8_t>() + first;
    kernels.byte_arithmetic(*on_bytes, codes, buffers.input<std::uint8_t>(*input) + first, codes,
                            size);
  } else if (const auto* function = std::get_if<UnaryFunction>(&action)) {
    float* floats = buffers.output<float>() + first;
    kernels.unary(*function, floats, floats, size);
  } else if (const auto* on_floats = std::get_if<FloatArithmetic>(&action)) {
    float* floats = buffers.output<float>() + first;
    const float* left = floats;
    const float* right = buffers.input<float>(*input) + first;
    if (on_floats->output_is_right) std::swap(left, right);
    kernels.binary(on_floats->op, on_floats->clamp, left, right, floats, size);
  }
}

AfterRegion run_epilogue(const MicroKernels& kernels, const std::vector<EpilogueStep>& epilogue,
                         std::int64_t columns) {
  if (epilogue.empty()) return {};
  return [&kernels, epilogue, columns](const Buffers& buffers, const Region& region) {
    const std::int64_t together = region.columns == columns ? region.pixels : 1;
    for (const EpilogueStep& step : epilogue) {
      for (std::int64_t i = 0; i < region.pixels; i += together) {
        step.run(kernels, buffers, (region.first_pixel + i) * columns + region.first_column,
                 together * region.columns);
      }
    }
  };
}

std::string epilogue_name(const std::vector<EpilogueStep>& epilogue) {
  std::string name;
  for (const EpilogueStep& step : epilogue)
    name += step.is_arithmetic() ? "+arithmetic" : step.input ? "+table" : "+function";
  return name;
}

}  // namespace kvant::core::cpu
