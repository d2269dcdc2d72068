#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>
#include <vector>

#include "backends/cpu/instruction_sets.h"

namespace kvant::core::testing {
namespace {

// On x86 the portable kernels have no fused multiply-add. Without KVANT_EVERY_FLOAT this takes the
// sizes from 2^-4 to 2^7, and samples of the rest. All other users of `quick_fma` call these.
TEST(QuickFma, GivesTheSameFunctionsWithAndWithoutTheInstruction) {
  const cpu::MicroKernels with = cpu::micro_kernels("");
  const cpu::MicroKernels without = cpu::micro_kernels("portable");
  if (!std::string_view(with.isa).starts_with("avx")) GTEST_SKIP() << "it needs x86 with AVX2";
  const bool tries_all = std::getenv("KVANT_EVERY_FLOAT") != nullptr;  // NOLINT(*-mt-unsafe)
  constexpr std::uint32_t block = 4096;
  std::vector<float> inputs(block + 16);
  std::vector<float> fused(block);
  std::vector<float> emulated(block);
  for (std::uint32_t index = 0; index < (1ULL << 32) / block; ++index) {
    const float size = magnitude(bit_cast<float>(index * block));
    if (!tries_all && (size < 0x1p-4F || !(size < 0x1p7F)) && index % 257 != 0) continue;
    for (std::uint32_t i = 0; i < block; ++i) inputs[i] = bit_cast<float>(index * block + i);
    for (const UnaryOp op : {UnaryOp::exp, UnaryOp::tanh, UnaryOp::erf, UnaryOp::gelu}) {
      with.unary({op}, inputs.data(), fused.data(), block);
      without.unary({op}, inputs.data(), emulated.data(), block);
      if (std::memcmp(fused.data(), emulated.data(), block * sizeof(float)) == 0) continue;
      for (std::uint32_t i = 0; i < block; ++i) {
        EXPECT_TRUE(bit_cast<int>(fused[i]) == bit_cast<int>(emulated[i]) ||
                    (is_nan(fused[i]) && is_nan(emulated[i])))
            << "function " << static_cast<int>(op) << " at " << std::hexfloat << inputs[i];
      }
    }
  }
}

}  // namespace
}  // namespace kvant::core::testing
