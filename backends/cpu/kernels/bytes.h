#pragma once

#include "backends/cpu/kernels/vectors.h"

// Element-wise work on 8-bit codes.
namespace kvant::core::cpu {

template <class V, bool Flips>
KVANT_FUNCTOR typename V::F32 centred_codes(const std::uint8_t* input, ByteCodes codes) {
  auto wide = V::widen(input);
  if constexpr (Flips) wide ^= codes.flip;
  return to_floats<V>(wide - codes.zero_point);
}

template <class V, bool Multiplies, bool Flips>
void byte_arithmetic_variant(const ByteArithmetic& given, const std::uint8_t* a,
                             const std::uint8_t* b, std::uint8_t* output, Count count) {
  const ByteArithmetic task = given;
  write_codes<V>(typename V::Narrowing(task.output), output, count,
                 [&](Count at) KVANT_INLINE_LAMBDA {
                   const auto x = centred_codes<V, Flips>(a + at, task.a);
                   const auto y = centred_codes<V, Flips>(b + at, task.b);
                   if constexpr (Multiplies) return x * y * task.a_multiplier;
                   return x * task.a_multiplier + y * task.b_multiplier;
                 });
}

template <class V>
void byte_arithmetic(const ByteArithmetic& task, const std::uint8_t* a, const std::uint8_t* b,
                     std::uint8_t* output, Count count) {
  const bool flips = (task.a.flip | task.b.flip) != 0;
  const auto add =
      flips ? byte_arithmetic_variant<V, false, true> : byte_arithmetic_variant<V, false, false>;
  const auto multiply =
      flips ? byte_arithmetic_variant<V, true, true> : byte_arithmetic_variant<V, true, false>;
  (task.multiplies ? multiply : add)(task, a, b, output, count);
}

template <class V>
void lookup_bytes(const std::uint8_t* table, const std::uint8_t* input, std::uint8_t* output,
                  Count count) {
  for (Count i = 0; i < count; ++i) output[i] = table[input[i]];
}

template <class V>
void lookup_words(const std::uint32_t* table, const std::uint8_t* /*planes*/,
                  const std::uint8_t* input, std::uint32_t* output, Count count) {
  for (Count i = 0; i < count; ++i) memcpy(output + i, table + input[i], sizeof *output);
}

template <class V>
void copy_runs(const std::byte* from, Count from_stride, std::byte* to, Count to_stride,
               Count bytes, Count runs) {
  using U8 = typename V::U8;
  constexpr Count vector = sizeof(U8);
  // Short runs are two pieces that may overlap.
  const auto copy_ends = [&]<Count Size>() KVANT_INLINE_LAMBDA {
    for (Count run = 0; run < runs; ++run, from += from_stride, to += to_stride) {
      memcpy(to, from, Size);
      memcpy(to + bytes - Size, from + bytes - Size, Size);
    }
  };
  if (bytes >= 16 && bytes <= 32) return copy_ends.template operator()<16>();
  if (bytes >= 8 && bytes < 16) return copy_ends.template operator()<8>();
  if (bytes >= 4 && bytes < 8) return copy_ends.template operator()<4>();
  for (Count run = 0; run < runs; ++run) {
    const std::byte* source = from + run * from_stride;
    std::byte* target = to + run * to_stride;
    if (bytes < vector) {
      V::template store_part<1, 0>(target, load<U8>(source), bytes);
      continue;
    }
    for (Count at = 0; at < bytes - vector; at += vector) store(target + at, load<U8>(source + at));
    store(target + bytes - vector, load<U8>(source + bytes - vector));
  }
}

template <class V>
void arg_max_of_bytes(const std::uint8_t* input, Count lines, Count length, std::uint8_t flip,
                      std::int32_t* places) {
  using I32 = typename V::I32;
  // A key is the code above the place counted backwards, so that the first of equals is largest.
  constexpr std::int32_t place_mask = (1 << 23) - 1;
  const auto last = static_cast<std::int32_t>((length - 1) / V::lanes * V::lanes);
  I32 lane{};
  for (int i = 0; i < V::lanes; ++i) lane[i] = i;
  const I32 first_tags = (place_mask - lane) | (flip << 23);
  const I32 inside = lane + last < static_cast<std::int32_t>(length);
  for (Count line = 0; line < lines; ++line, input += length) {
    I32 best = ((V::widen(input + last) << 23) ^ (first_tags - last)) & inside;
    for (std::int32_t at = 0; at < last; at += V::lanes)
      best = max(best, (V::widen(input + at) << 23) ^ (first_tags - at));
    places[line] = ~V::largest(best) & place_mask;
  }
}

}  // namespace kvant::core::cpu
