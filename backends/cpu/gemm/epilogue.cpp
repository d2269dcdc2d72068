#include "backends/cpu/gemm/epilogue.h"

#include <algorithm>
#include <array>

#include "backends/cpu/gemm/integer_problem.h"
#include "base/sanitizer.h"

namespace kvant::core::cpu {
namespace {

// Calls `apply(codes, offset, count)` on all of them; for the sanitizer, the last few in a copy.
template <class Apply>
void apply_in_place(std::uint8_t* codes, std::int64_t count, const Apply& apply) {
  constexpr std::int64_t block = read_slack;
  const std::int64_t whole = under_thread_sanitizer ? count / block * block : count;
  if (whole > 0) apply(codes, 0, as_count(whole));
  if (whole == count) return;
  std::array<std::uint8_t, block> tail{};
  std::copy(codes + whole, codes + count, tail.begin());
  apply(tail.data(), whole, as_count(count - whole));
  std::copy_n(tail.begin(), count - whole, codes + whole);
}

}  // namespace

void EpilogueStep::run(const MicroKernels& kernels, const Buffers& buffers, std::int64_t first,
                       std::int64_t count) const {
  if (const auto* table = std::get_if<Table>(&action)) {
    apply_in_place(buffers.output<std::uint8_t>() + first, count,
                   [&](std::uint8_t* codes, std::int64_t /*offset*/, Count length) {
                     look_up(kernels, table->line, buffers.input<std::uint8_t>(*input), codes,
                             codes, length);
                   });
  } else if (const auto* on_bytes = std::get_if<ByteArithmetic>(&action)) {
    apply_in_place(buffers.output<std::uint8_t>() + first, count,
                   [&](std::uint8_t* codes, std::int64_t offset, Count length) {
                     const auto* other = buffers.input<std::uint8_t>(*input) + first + offset;
                     kernels.byte_arithmetic(*on_bytes, codes, other, codes, length);
                   });
  } else if (const auto* function = std::get_if<UnaryFunction>(&action)) {
    float* floats = buffers.output<float>() + first;
    kernels.unary(*function, floats, floats, as_count(count));
  } else if (const auto* on_floats = std::get_if<FloatArithmetic>(&action)) {
    float* floats = buffers.output<float>() + first;
    const float* left = floats;
    const float* right = buffers.input<float>(*input) + first;
    if (on_floats->output_is_right) std::swap(left, right);
    kernels.binary(on_floats->op, on_floats->clamp, left, right, floats, as_count(count));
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
