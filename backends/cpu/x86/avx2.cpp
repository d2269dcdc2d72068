#include "backends/cpu/kernels/table.h"
#include "backends/cpu/x86/avx2_checked_gemm.h"
#include "backends/cpu/x86/avx2_checked_weights.h"
#include "backends/cpu/x86/avx2_lookup.h"
#include "backends/cpu/x86/avx2_saturation_check.h"
#include "backends/cpu/x86/avx2_unchecked_row.h"
#include "backends/cpu/x86/avx2_vectors.h"
#include "backends/cpu/x86/kernel_sets.h"

namespace kvant::core::cpu {
namespace {

// Multiplies pairs of int16, which is exact for any codes.
struct Avx2 : Avx2Vectors {
  static constexpr DotFormat format{lanes, 2, 2};
  static constexpr auto interleaved_activation = avx2_activation;
  static constexpr auto interleaved_exps = avx2_exps;

  KVANT_FUNCTOR static I32 dot(I32 sums, I32 activations, I32 weights) {
    return add_pairs(sums, raw(activations), raw(weights));
  }

  KVANT_FUNCTOR static I32 widen_to_pairs(const std::uint8_t* bytes) {
    return bit_cast<I32>(_mm256_cvtepu8_epi16(load<__m128i>(bytes)));
  }

  KVANT_FUNCTOR static void interleave(const std::uint8_t* const* lines, Count at,
                                       std::uint8_t flip, std::uint32_t* words) {
    KVANT_UNROLLED for (Count i = 0; i < Count{4} * lanes; i += Count{2} * lanes) {
      const __m128i flips = _mm_set1_epi8(static_cast<char>(flip));
      const __m128i upper = load<__m128i>(lines[0] + at + i) ^ flips;
      const __m128i lower = load<__m128i>(lines[1] + at + i) ^ flips;
      store(words + i, _mm256_cvtepu8_epi16(_mm_unpacklo_epi8(upper, lower)));
      store(words + i + lanes, _mm256_cvtepu8_epi16(_mm_unpackhi_epi8(upper, lower)));
    }
  }
};

// The instructions of checked products. It is exact for sums of codes too.
struct Avx2Pairs : Avx2Vectors {
  static constexpr DotFormat format{lanes, 4, 1};

  KVANT_FUNCTOR static I32 dot(I32 sums, I32 unsigned_bytes, I32 signed_bytes) {
    return add_pairs(sums, _mm256_maddubs_epi16(raw(unsigned_bytes), raw(signed_bytes)),
                     _mm256_set1_epi16(1));
  }
};

// For weights that are read once: widens the even bytes and the odd ones in registers.
struct Avx2Bytes : Avx2Vectors {
  KVANT_FUNCTOR static I32 dot(I32 sums, I32 activations, I32 weights) {
    const __m256i a = raw(activations);
    const __m256i w = raw(weights);
    sums =
        add_pairs(sums, a & _mm256_set1_epi16(0xff), _mm256_srai_epi16(_mm256_slli_epi16(w, 8), 8));
    return add_pairs(sums, _mm256_srli_epi16(a, 8), _mm256_srai_epi16(w, 8));
  }
};

// Adds as many steps in 16 bits as can never saturate. 8-bit weights give their signs to the codes.
struct Avx2Blocks : Avx2Vectors {
  static constexpr int most_unsigned_bits = 6;

  template <int Bits, int Steps>
  KVANT_FUNCTOR static I32 add_group(I32 sums, const U8 (&weights)[Steps],
                                     const std::int8_t* codes) {
    constexpr int together = Bits == 8 ? 1 : (Bits > 4 ? 128 >> Bits : Steps);
    KVANT_UNROLLED for (int first = 0; first < Steps; first += together) {
      __m256i pairs{};
      KVANT_UNROLLED for (int step = first; step < first + together; ++step) {
        const __m256i w = raw(weights[step]);
        const __m256i x = raw(repeated_codes<Avx2Vectors>(codes, step));
        pairs = _mm256_add_epi16(
            pairs, Bits == 8 ? _mm256_maddubs_epi16(_mm256_abs_epi8(w), _mm256_sign_epi8(x, w))
                             : _mm256_maddubs_epi16(w, x));
      }
      sums = add_pairs(sums, pairs, _mm256_set1_epi16(1));
    }
    return sums;
  }
};

constexpr CheckedKernels checked_kernels = {
    stage<Avx2Pairs>,        row_sums<Avx2Pairs>,         gather_rows<Avx2Pairs>,
    survey<Avx2Pairs>,       check_saturation<Avx2Pairs>, checked_gemm<Avx2Pairs>,
    multiply_row<Avx2Pairs>, pack_panel<Avx2Pairs>,       weigh<Avx2Pairs>,
    widen_panel<Avx2Pairs>};

constexpr WinogradFamily avx2_winograd{gemm_kernels<Avx2>(),
                                       6,
                                       stage<Avx2Pairs>,
                                       winograd_transforms<Avx2, 2>,
                                       winograd_transforms<Avx2, 4>,
                                       1,
                                       0.75F};
constexpr IntegerGemmFamily avx2_gemm{gemm_kernels<Avx2>(), &checked_kernels, &avx2_winograd,
                                      integer_peak<Avx2Pairs>};
constexpr MatVecFamily avx2_matvec{matvec<Avx2Bytes>, Avx2Pairs::format};
constexpr LookupFamily avx2_lookup{lookup_by_shuffles<Avx2>, apply_piecewise_linear<Avx2>};

}  // namespace

constinit const KernelSet avx2_kernels{.integer_gemm = &avx2_gemm,
                                       .matvec = &avx2_matvec,
                                       .depthwise = &depthwise_family<Avx2>,
                                       .float_gemm = &float_gemm_family<Avx2>,
                                       .bytes = &byte_family<Avx2>,
                                       .lookup = &avx2_lookup,
                                       .word_lookup = &word_lookup_family<Avx2>,
                                       .elementwise = &elementwise_family<Avx2>,
                                       .blocks = &block_family<Avx2Blocks>,
                                       .half_gemm = &half_gemm_family<Avx2>};

}  // namespace kvant::core::cpu
