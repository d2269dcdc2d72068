#include "backends/cpu/gemm/epilogue.h"

#include <algorithm>
#include <array>

#include "backends/cpu/gemm/integer_problem.h"

namespace kvant::core::cpu {
namespace {

// Calls `apply(floats, offset, count)` on all of them. Vector kernels read whole blocks, and
// another thread may be writing what follows, so the last few take a detour.
template <class Apply>
void apply_in_place(float* floats, std::int64_t count, const Apply& apply) {
  constexpr std::int64_t block = read_slack / sizeof(float);
  const std::int64_t whole = count / block * block;
  if (whole > 0) apply(floats, 0, as_count(whole));
  if (whole == count) return;
  std::array<float, block> tail{};
  std::copy(floats + whole, floats + count, tail.begin());
  apply(tail.data(), whole, as_count(count - whole));
  std::copy_n(tail.begin(), count - whole, floats + whole);
}

}  // namespace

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
    apply_in_place(buffers.output<float>() + first, count,
                   [&](float* floats, std::int64_t /*offset*/, Count length) {
                     kernels.unary(*function, floats, floats, length);
                   });
  } else if (const auto* on_floats = std::get_if<FloatArithmetic>(&action)) {
    apply_in_place(buffers.output<float>() + first, count,
                   [&](float* floats, std::int64_t offset, Count length) {
                     const float* left = floats;
                     const float* right = buffers.input<float>(*input) + first + offset;
                     if (on_floats->output_is_right) std::swap(left, right);
                     kernels.binary(on_floats->op, on_floats->clamp, left, right, floats, length);
                   });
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
