#include "backends/cpu/kernels/table.h"
#include "backends/cpu/x86/avx512_vectors.h"
#include "backends/cpu/x86/kernel_sets.h"

namespace kvant::core::cpu {
namespace {

struct Avx512Vnni : Avx512Vectors {
  static constexpr DotFormat format{lanes, 4, 1};
  static constexpr int tile_rows[] = {8, 8, 8, 6};
  static constexpr int panel_vectors = 2;
  static constexpr int most_unsigned_bits = 8;
  static constexpr int half_sums = 12;

  // Around the intrinsic's casts, and around assembly, GCC 11 and 12 copy or spill the sums.
  KVANT_FUNCTOR static I32 dot(I32 sums, I32 activations, I32 weights) {
#ifdef __clang__
    return bit_cast<I32>(_mm512_dpbusd_epi32(raw(sums), raw(activations), raw(weights)));
#else
    return __builtin_ia32_vpdpbusd_v16si(sums, activations, weights);
#endif
  }

  template <int Bits, int Steps>
  KVANT_FUNCTOR static I32 add_group(I32 sums, const U8 (&weights)[Steps],
                                     const std::int8_t* codes) {
    KVANT_UNROLLED for (int step = 0; step < Steps; ++step) sums =
        dot(sums, bit_cast<I32>(weights[step]), repeated_codes<Avx512Vectors>(codes, step));
    return sums;
  }

  KVANT_FUNCTOR static void store_totals(const I32* four, std::int32_t* totals) {
    const auto pair = [](I32 a, I32 b) KVANT_INLINE_LAMBDA {
      return _mm512_add_epi32(_mm512_unpacklo_epi32(raw(a), raw(b)),
                              _mm512_unpackhi_epi32(raw(a), raw(b)));
    };
    const __m512i first = pair(four[0], four[1]);
    const __m512i second = pair(four[2], four[3]);
    const __m512i quarters = _mm512_add_epi32(_mm512_unpacklo_epi64(first, second),
                                              _mm512_unpackhi_epi64(first, second));
    const __m256i halves =
        _mm256_add_epi32(_mm512_castsi512_si256(quarters), _mm512_extracti64x4_epi64(quarters, 1));
    store(totals,
          _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
  }

  KVANT_FUNCTOR static void interleave(const std::uint8_t* const* lines, Count at,
                                       std::uint8_t flip, std::uint32_t* words) {
    __m512i four[4];
    __m512i zipped[4];
    KVANT_UNROLLED for (int i = 0; i < 4; ++i) four[i] =
        transpose_words(raw(load<U8>(lines[i] + at) ^ flip));
    zip_bytes(four, zipped);
    KVANT_UNROLLED for (Count i = 0; i < 4; ++i) store(words + i * lanes, zipped[i]);
  }
};

// For Winograd tiles.
struct Avx512VnniWords : Avx512Vectors {
  using U16 = std::uint16_t __attribute__((vector_size(64)));
  static constexpr int tile_rows[] = {8, 8, 0, 0};
  static constexpr DotFormat format{lanes, 2, 2};
  static constexpr bool gives_only_sums = true;

  KVANT_FUNCTOR static I32 dot(I32 sums, I32 terms, I32 weights) {
#ifdef __clang__
    return bit_cast<I32>(_mm512_dpwssd_epi32(raw(sums), raw(terms), raw(weights)));
#else
    return __builtin_ia32_vpdpwssd_v16si(sums, terms, weights);
#endif
  }
  KVANT_FUNCTOR static I32 widen_to_pairs(const std::uint8_t* bytes) {
    return bit_cast<I32>(_mm512_cvtepu8_epi16(load<__m256i>(bytes)));
  }
};

constexpr IntegerGemmFamily vnni_gemm{
    .gemm = gemm_kernels<Avx512Vnni>(),
    .winograd = &large_winograd_family<Avx512Vnni, Avx512VnniWords>,
    .integer_peak = integer_peak<Avx512Vnni>};

}  // namespace

// Without VBMI there is no better way to look up bytes than AVX2's shuffles.
constinit const KernelSet avx512vnni_kernels{.integer_gemm = &vnni_gemm,
                                             .matvec = &matvec_family<Avx512Vnni>,
                                             .depthwise = &depthwise_family<Avx512Vnni>,
                                             .float_gemm = &float_gemm_family<Avx512Vnni>,
                                             .bytes = &byte_family<Avx512Vnni>,
                                             .word_lookup = &word_lookup_family<Avx512Vnni>,
                                             .elementwise = &elementwise_family<Avx512Vnni>,
                                             .blocks = &block_family<Avx512Vnni>,
                                             .half_gemm = &half_gemm_family<Avx512Vnni>};

}  // namespace kvant::core::cpu
