#pragma once

#include "backends/cpu/micro_kernels.h"

// The kernels in this folder are templates over an instruction set `V`. Each set's source file
// defines its `V` in an anonymous namespace and is compiled with that set's flags, so no code for
// a wider set can be shared with a narrower one. For the same reason they call nothing from the
// standard library but memcpy. `V` has:
//
//   I32, F32, U8                      GCC vector types of one size; `lanes` 32-bit lanes
//   F32 fma(F32 a, F32 b, F32 c)      a * b + c, rounded once
//   I32 widen(const uint8_t*)         `lanes` bytes, zero-extended
//   Narrowing(ByteCodes)              with U8 operator()(F32, F32, F32, F32): steps to codes
//   store_part<parts, part>(void*, U8, count)   the first `count` bytes of one of `parts` parts
//   int32_t largest(I32)
//
// and for integer products:
//
//   format                            a DotFormat whose group fills 32 bits
//   I32 dot(I32 sums, I32 activations, I32 weights)
//   I32 add_product(I32 sums, I32 a, I32 b)     wraps around
//   store_totals(const I32* four, int32_t* totals)   byte formats: the sum of each one's lanes
//   I32 widen_to_pairs(const uint8_t*)          int16 formats: 2 * `lanes` bytes, zero-extended
//   tile_rows[]                       rows of a tile, by its vectors less one; 0 if too wide
//   interleave(const uint8_t* const* lines, at, flip, uint32_t* words)   4 * `lanes` words
//
// and, if it has inner loops of its own for tiles of products:
//
//   IntegerLoop, FloatLoop            with add(sums[height][width], Rows, first row, weights)
//   WindowLoop                        with an add<columns, step> like `add_sliding_line`
//
// or, for the long functions of activations.h:
//
//   interleaved_activation, interleaved_exps
//
// A set that few processors are left with declares `keeps_small`, and gets only general kernels.
#define KVANT_UNROLLED _Pragma("GCC unroll 32")

namespace kvant::core::cpu {

template <class Vector>
KVANT_FUNCTOR Vector load(const void* from) {
  Vector vector;
  memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class Vector>
KVANT_FUNCTOR void store(void* to, Vector vector) {
  memcpy(to, &vector, sizeof vector);
}

// Subtracting zero keeps the sign of a zero, which adding it would not.
template <class Vector, class Element>
KVANT_FUNCTOR Vector splat(Element element) {
  return element - Vector{};
}

template <class V>
KVANT_FUNCTOR typename V::F32 to_floats(typename V::I32 integers) {
  return __builtin_convertvector(integers, typename V::F32);
}

template <class V>
KVANT_FUNCTOR typename V::F32 clamp_floats(typename V::F32 x, float lowest, float highest) {
  return clamped(x, splat<typename V::F32>(lowest), splat<typename V::F32>(highest));
}

// Stores a whole vector, or its first `bytes` bytes if those are fewer.
template <class V, class Vector>
KVANT_FUNCTOR void store_up_to(void* to, Vector vector, Count bytes) {
  if (bytes >= Count{sizeof vector}) {
    store(to, vector);
  } else {
    V::template store_part<1, 0>(to, bit_cast<typename V::U8>(vector), bytes);
  }
}

// Static, so that each instruction set has its own; and not inlined, since it is rare and long.
template <Count First, Count Size, class Vector>
[[gnu::noinline]] static void store_some(void* to, Vector vector, Count count) {
  const char* bytes = reinterpret_cast<const char*>(&vector) + First;
  Count done = 0;
  KVANT_UNROLLED for (Count piece = Size / 2; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    memcpy(static_cast<char*>(to) + done, bytes + done, piece);
    done += piece;
  }
}

// `store_part` for instruction sets that have no masked stores.
template <int Parts, int Part, class Vector>
KVANT_FUNCTOR void store_part_by_pieces(void* to, Vector vector, Count count) {
  constexpr Count size = sizeof vector / Parts;
  if (__builtin_expect(count == size, 1)) {
    memcpy(to, reinterpret_cast<const char*>(&vector) + Part * size, size);
  } else {
    store_some<Part * size, size>(to, vector, count);
  }
}

// Exact sums to steps of the output, for the vector of columns that starts at `column`.
template <class V, bool HasBias>
KVANT_FUNCTOR typename V::F32 scaled_sums(typename V::I32 sums, const ColumnTerms& terms,
                                          Count column) {
  using F32 = typename V::F32;
  const F32 scaled = to_floats<V>(sums) * load<F32>(terms.multiplier + column);
  if constexpr (HasBias) return scaled + load<F32>(terms.bias + column);
  return scaled;
}

// Writes `count` codes, given `steps(at)` for the vector of them that starts at `at`.
template <class V, class Steps>
KVANT_FUNCTOR void write_codes(const typename V::Narrowing& narrow, std::uint8_t* output,
                               Count count, const Steps& steps) {
  constexpr Count lanes = V::lanes;
  Count at = 0;
  for (; at + 4 * lanes <= count; at += 4 * lanes) {
    store(output + at,
          narrow(steps(at), steps(at + lanes), steps(at + 2 * lanes), steps(at + 3 * lanes)));
  }
  for (; at < count; at += lanes) {
    const auto last = steps(at);
    V::template store_part<4, 0>(output + at, narrow(last, last, last, last),
                                 min(count - at, lanes));
  }
}

}  // namespace kvant::core::cpu
