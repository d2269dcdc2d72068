#include "backends/cpu/kernels/table.h"
#include "backends/cpu/x86/avx2_vectors.h"
#include "backends/cpu/x86/kernel_sets.h"

namespace kvant::core::cpu {
namespace {

// Multiplies int16 pairs, since the byte instruction (vpmaddubsw) saturates.
struct Avx2 : Avx2Vectors {
  static constexpr DotFormat format{lanes, 2, 2};

  KVANT_FUNCTOR static I32 dot(I32 sums, I32 activations, I32 weights) {
    using U32 = std::uint32_t __attribute__((vector_size(32)));
    const __m256i products = _mm256_madd_epi16(raw(activations), raw(weights));
    return same_bits<I32>(same_bits<U32>(sums) + same_bits<U32>(products));
  }

  KVANT_FUNCTOR static I32 widen_to_pairs(const std::uint8_t* bytes) {
    return same_bits<I32>(_mm256_cvtepu8_epi16(load<__m128i>(bytes)));
  }

  KVANT_FUNCTOR static void interleave(const std::uint8_t* const* lines, Count at,
                                       std::uint8_t flip, std::uint32_t* words) {
    KVANT_UNROLLED for (Count i = 0; i < Count{4} * lanes; i += lanes) {
      store(words + i,
            (widen(lines[0] + at + i) | widen(lines[1] + at + i) << 16) ^ (flip * 0x10001));
    }
  }
};

// Shuffles look up 16 entries and give zero for a negative index. So a code's entry is the XOR of
// the differences between the table's sixteenths, up to the one that holds it.
void lookup_by_shuffles(const std::uint8_t* table, const std::uint8_t* input, std::uint8_t* output,
                        Count count) {
  __m256i differences[16];
  const auto sixteenth = [&](Count i) {
    return _mm256_broadcastsi128_si256(load<__m128i>(table + 16 * i));
  };
  for (Count i = 0; i < 16; ++i)
    differences[i] = i % 8 == 0 ? sixteenth(i) : sixteenth(i) ^ sixteenth(i - 1);
  for (Count at = 0; at < count; at += 32) {
    const auto codes = load<__m256i>(input + at);
    __m256i index = codes & _mm256_set1_epi8(0x7f);
    __m256i low{};
    __m256i high{};
    KVANT_UNROLLED for (int i = 0; i < 8; ++i) {
      low ^= _mm256_shuffle_epi8(differences[i], index);
      high ^= _mm256_shuffle_epi8(differences[i + 8], index);
      index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
    }
    store_up_to<Avx2>(output + at, _mm256_blendv_epi8(low, high, codes), count - at);
  }
}

}  // namespace

void add_avx2_kernels(MicroKernels& kernels) {
  add_all_kernels<Avx2>(kernels);
  kernels.lookup_bytes = lookup_by_shuffles;
}

}  // namespace kvant::core::cpu
