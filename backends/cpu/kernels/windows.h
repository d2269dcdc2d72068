#pragma once

#include "backends/cpu/kernels/vectors.h"
#include "tensor/summation.h"

// Pooling and resizing.
namespace kvant::core::cpu {

// Calls `visit(pixel)` for each pixel of the window that starts at `first`.
template <class Element, class Visit>
KVANT_FUNCTOR void for_each_pixel(const Windows& task, const Element* first, const Visit& visit) {
  for (Count z = 0; z < task.slices; ++z, first += task.slice_stride) {
    for (Count y = 0; y < task.rows; ++y) {
      for (Count x = 0; x < task.columns; ++x)
        visit(first + y * task.row_stride + x * task.column_stride);
    }
  }
}

// Calls `fold(first element, results)` for four vectors of a window's channels at once, and then
// for single ones, and stores the results.
template <class V, class Element, class Vector, class Fold>
KVANT_FUNCTOR void fold_windows(const Windows& task, const Fold& fold) {
  constexpr Count lanes = sizeof(Vector) / sizeof(Element);
  for (Count place = 0; place < task.count; ++place) {
    const Element* input = static_cast<const Element*>(task.input) + place * task.step;
    Element* output = static_cast<Element*>(task.output) + place * task.channels;
    Count channel = 0;
    if constexpr (!requires { V::keeps_small; }) {
      for (; channel + 4 * lanes <= task.channels; channel += 4 * lanes) {
        Vector four[4];
        fold(input + channel, four);
        KVANT_UNROLLED for (Count i = 0; i < 4; ++i) store(output + channel + i * lanes, four[i]);
      }
    }
    for (; channel < task.channels; channel += lanes) {
      Vector one[1];
      fold(input + channel, one);
      store_up_to<V>(output + channel, one[0], (task.channels - channel) * Count{sizeof(Element)});
    }
  }
}

template <class V>
void max_of_bytes(const Windows& given, ByteCodes codes) {
  using U8 = typename V::U8;
  const Windows task = given;
  fold_windows<V, std::uint8_t, U8>(task, [&]<int Size>(const std::uint8_t* first,
                                                        U8(&largest)[Size]) KVANT_INLINE_LAMBDA {
    KVANT_UNROLLED for (U8& one : largest) one = splat<U8>(codes.lowest);
    for_each_pixel(task, first, [&](const std::uint8_t* at) KVANT_INLINE_LAMBDA {
      KVANT_UNROLLED for (int i = 0; i < Size; ++i) largest[i] =
          max<U8>(largest[i], load<U8>(at + i * sizeof(U8)) ^ codes.flip);
    });
    KVANT_UNROLLED for (U8& one : largest) one = min(one, splat<U8>(codes.highest)) ^ codes.flip;
  });
}

template <class V>
void mean_of_bytes(const Windows& given, ByteCodes input, float multiplier, ByteCodes output) {
  using I32 = typename V::I32;
  constexpr Count lanes = V::lanes;
  const Windows task = given;
  const typename V::Narrowing narrow(output);
  const auto start = splat<I32>(
      static_cast<std::int32_t>(-task.slices * task.rows * task.columns * input.zero_point));
  for (Count place = 0; place < task.count; ++place) {
    const std::uint8_t* first = static_cast<const std::uint8_t*>(task.input) + place * task.step;
    std::uint8_t* codes = static_cast<std::uint8_t*>(task.output) + place * task.channels;
    for (Count channel = 0; channel < task.channels; channel += 4 * lanes) {
      I32 sums[4] = {start, start, start, start};
      for_each_pixel(task, first + channel, [&](const std::uint8_t* at) KVANT_INLINE_LAMBDA {
        KVANT_UNROLLED for (Count i = 0; i < 4; ++i) sums[i] +=
            V::widen(at + i * lanes) ^ input.flip;
      });
      const auto steps = [&](int i)
                             KVANT_INLINE_LAMBDA { return to_floats<V>(sums[i]) * multiplier; };
      store_up_to<V>(codes + channel, narrow(steps(0), steps(1), steps(2), steps(3)),
                     task.channels - channel);
    }
  }
}

template <class V>
void max_of_floats(const Windows& given, FloatRange clamp) {
  using F32 = typename V::F32;
  const Windows task = given;
  fold_windows<V, float, F32>(task, [&]<int Size>(const float* first,
                                                  F32(&largest)[Size]) KVANT_INLINE_LAMBDA {
    KVANT_UNROLLED for (F32& one : largest) one = splat<F32>(-infinity);
    for_each_pixel(task, first, [&](const float* at) KVANT_INLINE_LAMBDA {
      KVANT_UNROLLED for (Count i = 0; i < Size; ++i) largest[i] =
          max(largest[i], load<F32>(at + i * V::lanes));
    });
    KVANT_UNROLLED for (F32& one : largest) one = clamp_floats<V>(one, clamp.lowest, clamp.highest);
  });
}

template <class V>
void mean_of_floats(const Windows& given, float divisor, FloatRange clamp) {
  using F32 = typename V::F32;
  const Windows task = given;
  fold_windows<V, float, F32>(task, [&]<int Size>(const float* first,
                                                  F32(&means)[Size]) KVANT_INLINE_LAMBDA {
    const auto sums = blocked_sum<SideBySide<F32, Size>>([&](const auto& add) KVANT_INLINE_LAMBDA {
      for_each_pixel(task, first, [&](const float* at) KVANT_INLINE_LAMBDA {
        SideBySide<F32, Size> terms;
        KVANT_UNROLLED for (Count i = 0; i < Size; ++i) terms.at[i] = load<F32>(at + i * V::lanes);
        add(terms);
      });
    });
    KVANT_UNROLLED for (int i = 0; i < Size; ++i) means[i] =
        clamp_floats<V>(sums.at[i] / divisor, clamp.lowest, clamp.highest);
  });
}

template <class V>
KVANT_FUNCTOR typename V::F32 interpolate_vectors(const float* a, const float* b, float share) {
  using F32 = typename V::F32;
  return load<F32>(a) + (load<F32>(b) - load<F32>(a)) * share;
}

template <class V>
void interpolate_pixels(const float* input, const std::int32_t* low, const std::int32_t* high,
                        const float* shares, Count pixels, Count channels, float* output) {
  for (Count pixel = 0; pixel < pixels; ++pixel, output += channels) {
    const float* a = input + low[pixel];
    const float* b = input + high[pixel];
    const float share = shares[pixel];
    for (Count at = 0; at < channels; at += V::lanes)
      store(output + at, interpolate_vectors<V>(a + at, b + at, share));
  }
}

template <class V>
void interpolate_floats(const float* a, const float* b, float share, float* output, Count count) {
  for (Count at = 0; at < count; at += V::lanes) {
    store_up_to<V>(output + at, interpolate_vectors<V>(a + at, b + at, share), (count - at) * 4);
  }
}

template <class V>
void interpolate_to_bytes(const float* a, const float* b, float share, float multiplier,
                          ByteCodes codes, std::uint8_t* output, Count count) {
  write_codes<V>(typename V::Narrowing(codes), output, count, [&](Count at) KVANT_INLINE_LAMBDA {
    return interpolate_vectors<V>(a + at, b + at, share) * multiplier;
  });
}

}  // namespace kvant::core::cpu
