#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "backends/cpu/instruction_sets.h"
#include "backends/cpu/kernels/table.h"

namespace kvant::core::cpu {
namespace {

// Whatever the compiler makes of 16-byte vectors on the architecture's baseline.
struct Portable {
  using I32 = std::int32_t __attribute__((vector_size(16)));
  using U32 = std::uint32_t __attribute__((vector_size(16)));
  using F32 = float __attribute__((vector_size(16)));
  using U8 = std::uint8_t __attribute__((vector_size(16)));
  static constexpr bool keeps_small = true;
  static constexpr int lanes = 4;
  static constexpr DotFormat format{lanes, 2, 2};
  static constexpr int tile_rows[] = {8, 4, 0, 0};

  KVANT_FUNCTOR static I32 add_product(I32 sums, I32 a, I32 b) {
    return bit_cast<I32>(bit_cast<U32>(sums) + bit_cast<U32>(a) * bit_cast<U32>(b));
  }

  KVANT_FUNCTOR static I32 dot(I32 sums, I32 activations, I32 weights) {
#ifdef __SSE2__
    const auto pairs =
        bit_cast<U32>(_mm_madd_epi16(bit_cast<__m128i>(activations), bit_cast<__m128i>(weights)));
    return bit_cast<I32>(bit_cast<U32>(sums) + pairs);
#else
    const auto low = [](I32 pairs) { return bit_cast<I32>(bit_cast<U32>(pairs) << 16) >> 16; };
    return add_product(add_product(sums, low(activations), low(weights)), activations >> 16,
                       weights >> 16);
#endif
  }

  KVANT_FUNCTOR static F32 fma(F32 a, F32 b, F32 c) {
    for (int i = 0; i < lanes; ++i) c[i] = fused_multiply_add(a[i], b[i], c[i]);
    return c;
  }

  KVANT_FUNCTOR static I32 widen(const std::uint8_t* bytes) {
    return I32{bytes[0], bytes[1], bytes[2], bytes[3]};
  }

  KVANT_FUNCTOR static I32 widen_to_pairs(const std::uint8_t* bytes) {
    using Bytes8 = std::uint8_t __attribute__((vector_size(8)));
    using U16 = std::uint16_t __attribute__((vector_size(16)));
    return bit_cast<I32>(__builtin_convertvector(load<Bytes8>(bytes), U16));
  }

  KVANT_FUNCTOR static void interleave(const std::uint8_t* const* lines, Count at,
                                       std::uint8_t flip, std::uint32_t* words) {
    const U8 low = load<U8>(lines[0] + at) ^ flip;
    const U8 high = load<U8>(lines[1] + at) ^ flip;
    for (int i = 0; i < 4 * lanes; ++i) words[i] = low[i] | std::uint32_t{high[i]} << 16;
  }

  KVANT_FUNCTOR static std::int32_t largest(I32 x) { return max(max(x[0], x[1]), max(x[2], x[3])); }

  template <int Parts, int Part>
  KVANT_FUNCTOR static void store_part(void* to, U8 bytes, Count count) {
    store_part_by_pieces<Parts, Part>(to, bytes, count);
  }

  class Narrowing {
   public:
    KVANT_FUNCTOR explicit Narrowing(ByteCodes codes)
        : rounding_(NarrowRounding::of({codes.zero_point, codes.lowest, codes.highest})),
          flip_(codes.flip) {}

    KVANT_FUNCTOR U8 operator()(F32 a, F32 b, F32 c, F32 d) const {
      const I32 wide[] = {codes(a), codes(b), codes(c), codes(d)};
      std::int32_t words[4 * lanes];
      memcpy(words, wide, sizeof words);
      std::uint8_t bytes[4 * lanes];
      for (int i = 0; i < 4 * lanes; ++i) bytes[i] = static_cast<std::uint8_t>(words[i]);
      return load<U8>(bytes) ^ flip_;
    }

   private:
    // The low byte of the rounded float's bits is that of the integer.
    KVANT_FUNCTOR I32 codes(F32 steps) const {
      const F32 inside =
          clamped(steps, splat<F32>(rounding_.fewest_steps), splat<F32>(rounding_.most_steps));
      return (bit_cast<I32>(inside + 0x1.8p23F) & 255) + rounding_.zero_point;
    }

    NarrowRounding rounding_;
    std::uint8_t flip_;
  };
};

// Calls keep its many kernels small.
struct PortableBlocks : Portable {
  using Halves = std::uint16_t __attribute__((vector_size(8)));
  static constexpr int panel_vectors = 1;
  static constexpr int most_unsigned_bits = 0;
  static constexpr int half_sums = 2;

  template <int Bits, int Steps>
  KVANT_FUNCTOR static I32 add_group(I32 sums, const U8 (&weights)[Steps],
                                     const std::int8_t* codes) {
    return sums + group_sums(weights, codes, Steps);
  }
  [[gnu::noinline]] static I32 group_sums(const U8* weights, const std::int8_t* codes, int steps) {
    using I16 = std::int16_t __attribute__((vector_size(16)));
    const auto even = [](I16 x) {
      return bit_cast<I32>(bit_cast<I16>(bit_cast<U32>(x) << 8) >> 8);
    };
    const auto odd = [](I16 x) { return bit_cast<I32>(x >> 8); };
    I32 sums{};
    for (int step = 0; step < steps; ++step) {
      const auto w = bit_cast<I16>(weights[step]);
      const auto x = bit_cast<I16>(repeated_codes<Portable>(codes, step));
      sums = dot(dot(sums, even(x), even(w)), odd(x), odd(w));
    }
    return sums;
  }

  [[gnu::noinline]] static F32 fma(F32 a, F32 b, F32 c) { return Portable::fma(a, b, c); }
  [[gnu::noinline]] static U8 look_up(const std::uint8_t* sixteen, U8 indexes) {
    for (int i = 0; i < 4 * lanes; ++i) indexes[i] = sixteen[indexes[i]];
    return indexes;
  }
  [[gnu::noinline]] static F32 widen_halves(const void* halves) {
    F32 floats{};
    for (int i = 0; i < lanes; ++i) floats[i] = widen_half(load<Halves>(halves)[i]);
    return floats;
  }
  KVANT_FUNCTOR static F32 widen_bfloats(const void* halves) {
    return bit_cast<F32>(__builtin_convertvector(load<Halves>(halves), U32) << 16);
  }
};

constexpr BlockPairsFamily no_block_pairs;
constexpr LookupFamily portable_lookup{lookup_bytes<Portable>};

}  // namespace

constinit const KernelSet portable_kernels{.integer_gemm = &integer_gemm_family<Portable>,
                                           .matvec = &matvec_family<Portable>,
                                           .depthwise = &depthwise_family<Portable>,
                                           .float_gemm = &float_gemm_family<Portable>,
                                           .bytes = &byte_family<Portable>,
                                           .lookup = &portable_lookup,
                                           .word_lookup = &word_lookup_family<Portable>,
                                           .elementwise = &elementwise_family<Portable>,
                                           .blocks = &block_family<PortableBlocks>,
                                           .block_pairs = &no_block_pairs,
                                           .half_gemm = &half_gemm_family<PortableBlocks>};

}  // namespace kvant::core::cpu
