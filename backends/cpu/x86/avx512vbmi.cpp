#include "backends/cpu/x86/avx512_vectors.h"
#include "backends/cpu/x86/kernel_sets.h"

// Tables held in registers.
namespace kvant::core::cpu {
namespace {

struct RegisterTable {
  __m512i quarters[4];

  KVANT_FUNCTOR void load_from(const std::uint8_t* table) {
    KVANT_UNROLLED for (Count i = 0; i < 4; ++i) quarters[i] = load<__m512i>(table + 64 * i);
  }
  KVANT_FUNCTOR __m512i operator[](__m512i codes) const {
    return _mm512_mask_blend_epi8(_mm512_movepi8_mask(codes),
                                  _mm512_permutex2var_epi8(quarters[0], codes, quarters[1]),
                                  _mm512_permutex2var_epi8(quarters[2], codes, quarters[3]));
  }
};

void lookup_bytes_in_registers(const std::uint8_t* bytes, const std::uint8_t* input,
                               std::uint8_t* output, Count count) {
  RegisterTable table;
  table.load_from(bytes);
  for (Count at = 0; at < count; at += 64)
    store_up_to<Avx512Vectors>(output + at, table[load<__m512i>(input + at)], count - at);
}

void lookup_words_in_registers(const std::uint32_t* /*table*/, const std::uint8_t* planes,
                               const std::uint8_t* input, std::uint32_t* output, Count count) {
  RegisterTable tables[4];
  KVANT_UNROLLED for (Count i = 0; i < 4; ++i) tables[i].load_from(planes + 256 * i);
  for (Count at = 0; at < count; at += 64) {
    const __m512i codes = Avx512Vectors::transpose_words(load<__m512i>(input + at));
    const __m512i bytes[] = {tables[0][codes], tables[1][codes], tables[2][codes],
                             tables[3][codes]};
    __m512i words[4];
    Avx512Vectors::zip_bytes(bytes, words);
    KVANT_UNROLLED for (Count i = 0; i < 4; ++i) {
      if (const Count first = at + 16 * i; first < count)
        store_up_to<Avx512Vectors>(output + first, words[i], (count - first) * 4);
    }
  }
}

constexpr LookupFamily register_lookup{lookup_bytes_in_registers};
constexpr WordLookupFamily register_word_lookup{lookup_words_in_registers};

}  // namespace

constinit const KernelSet avx512vbmi_kernels{.lookup = &register_lookup,
                                             .word_lookup = &register_word_lookup};

}  // namespace kvant::core::cpu
