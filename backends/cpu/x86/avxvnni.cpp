#include "backends/cpu/kernels/table.h"
#include "backends/cpu/x86/avx2_vectors.h"
#include "backends/cpu/x86/kernel_sets.h"

namespace kvant::core::cpu {
namespace {

struct AvxVnni : Avx2Vectors {
  static constexpr DotFormat format{lanes, 4, 1};
  static constexpr int most_unsigned_bits = 8;

  // Around the intrinsic's casts, and around assembly, GCC 11 and 12 copy or spill the sums.
  KVANT_FUNCTOR static I32 dot(I32 sums, I32 activations, I32 weights) {
#ifdef __clang__
    return bit_cast<I32>(_mm256_dpbusd_avx_epi32(raw(sums), raw(activations), raw(weights)));
#else
    return __builtin_ia32_vpdpbusd_v8si(sums, activations, weights);
#endif
  }

  template <int Bits, int Steps>
  KVANT_FUNCTOR static I32 add_group(I32 sums, const U8 (&weights)[Steps],
                                     const std::int8_t* codes) {
    KVANT_UNROLLED for (int step = 0; step < Steps; ++step) sums =
        dot(sums, bit_cast<I32>(weights[step]), repeated_codes<Avx2Vectors>(codes, step));
    return sums;
  }

  // Unpacking works within 128-bit halves, so the words are first dealt out to them.
  KVANT_FUNCTOR static void interleave(const std::uint8_t* const* lines, Count at,
                                       std::uint8_t flip, std::uint32_t* words) {
    const auto line = [&](int i) KVANT_INLINE_LAMBDA {
      return _mm256_permutevar8x32_epi32(raw(load<U8>(lines[i] + at) ^ flip),
                                         _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
    };
    const __m256i upper[] = {_mm256_unpacklo_epi8(line(0), line(1)),
                             _mm256_unpackhi_epi8(line(0), line(1))};
    const __m256i lower[] = {_mm256_unpacklo_epi8(line(2), line(3)),
                             _mm256_unpackhi_epi8(line(2), line(3))};
    KVANT_UNROLLED for (Count i = 0; i < 2; ++i) {
      store(words + 2 * i * lanes, _mm256_unpacklo_epi16(upper[i], lower[i]));
      store(words + (2 * i + 1) * lanes, _mm256_unpackhi_epi16(upper[i], lower[i]));
    }
  }
};

// For Winograd tiles.
struct AvxVnniWords : Avx2Vectors {
  static constexpr DotFormat format{lanes, 2, 2};
  static constexpr bool gives_only_sums = true;

  KVANT_FUNCTOR static I32 dot(I32 sums, I32 terms, I32 weights) {
#ifdef __clang__
    return bit_cast<I32>(_mm256_dpwssd_avx_epi32(raw(sums), raw(terms), raw(weights)));
#else
    return __builtin_ia32_vpdpwssd_v8si(sums, terms, weights);
#endif
  }
  KVANT_FUNCTOR static I32 widen_to_pairs(const std::uint8_t* bytes) {
    return bit_cast<I32>(_mm256_cvtepu8_epi16(load<__m128i>(bytes)));
  }
};

constexpr IntegerGemmFamily vnni_gemm{.gemm = gemm_kernels<AvxVnni>(),
                                      .winograd = &large_winograd_family<AvxVnni, AvxVnniWords>,
                                      .integer_peak = integer_peak<AvxVnni>};

}  // namespace

constinit const KernelSet avxvnni_kernels{.integer_gemm = &vnni_gemm,
                                          .matvec = &matvec_family<AvxVnni>,
                                          .depthwise = &depthwise_family<AvxVnni>,
                                          .blocks = &block_family<AvxVnni>};

}  // namespace kvant::core::cpu
