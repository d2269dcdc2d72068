#pragma once

#include "backends/cpu/kernels/vectors.h"
#include "tensor/summation.h"

// Pooling and resizing.
namespace kvant::core::cpu {

// `fold(total, element)` over one window, from `first`.
template <class Total, class Element, class Fold>
KVANT_FUNCTOR Total fold_window(const Windows& task, const Element* first, Total total,
                                const Fold& fold) {
  for (Count y = 0; y < task.rows; ++y) {
    for (Count x = 0; x < task.columns; ++x)
      total = fold(total, first + y * task.row_stride + x * task.column_stride);
  }
  return total;
}

// Stores `result(first element)` for each whole or last vector of each window's channels.
template <class V, class Element, class Result>
KVANT_FUNCTOR void for_each_window_vector(const Windows& task, const Result& result) {
  constexpr Count size = sizeof(Element);
  for (Count place = 0; place < task.count; ++place) {
    const Element* input = static_cast<const Element*>(task.input) + place * task.step;
    Element* output = static_cast<Element*>(task.output) + place * task.channels;
    for (Count channel = 0; channel < task.channels; channel += V::lanes * 4 / size) {
      store_up_to<V>(output + channel, result(input + channel), (task.channels - channel) * size);
    }
  }
}

template <class V>
void max_of_bytes(const Windows& given, ByteCodes codes) {
  using U8 = typename V::U8;
  const Windows task = given;
  for_each_window_vector<V, std::uint8_t>(task, [&](const std::uint8_t* first) KVANT_INLINE_LAMBDA {
    const U8 largest = fold_window(task, first, splat<U8>(codes.lowest),
                                   [&](U8 total, const std::uint8_t* at) KVANT_INLINE_LAMBDA {
                                     return max<U8>(total, load<U8>(at) ^ codes.flip);
                                   });
    return min(largest, splat<U8>(codes.highest)) ^ codes.flip;
  });
}

template <class V>
void mean_of_bytes(const Windows& given, ByteCodes input, float multiplier, ByteCodes output) {
  using I32 = typename V::I32;
  const Windows task = given;
  const typename V::Narrowing narrow(output);
  const auto start =
      splat<I32>(static_cast<std::int32_t>(-task.rows * task.columns * input.zero_point));
  for (Count place = 0; place < task.count; ++place) {
    const std::uint8_t* first = static_cast<const std::uint8_t*>(task.input) + place * task.step;
    write_codes<V>(narrow, static_cast<std::uint8_t*>(task.output) + place * task.channels,
                   task.channels, [&](Count channel) KVANT_INLINE_LAMBDA {
                     const I32 sum = fold_window(
                         task, first + channel, start,
                         [&](I32 total, const std::uint8_t* at)
                             KVANT_INLINE_LAMBDA { return total + (V::widen(at) ^ input.flip); });
                     return to_floats<V>(sum) * multiplier;
                   });
  }
}

template <class V>
void max_of_floats(const Windows& given, FloatRange clamp) {
  using F32 = typename V::F32;
  const Windows task = given;
  for_each_window_vector<V, float>(task, [&](const float* first) KVANT_INLINE_LAMBDA {
    const F32 largest = fold_window(task, first, splat<F32>(-infinity),
                                    [](F32 total, const float* at)
                                        KVANT_INLINE_LAMBDA { return max(total, load<F32>(at)); });
    return clamp_floats<V>(largest, clamp.lowest, clamp.highest);
  });
}

template <class V>
void mean_of_floats(const Windows& given, float divisor, FloatRange clamp) {
  using F32 = typename V::F32;
  const Windows task = given;
  for_each_window_vector<V, float>(task, [&](const float* first) KVANT_INLINE_LAMBDA {
    const F32 sum = blocked_sum<F32>([&](const auto& add) KVANT_INLINE_LAMBDA {
      for (Count y = 0; y < task.rows; ++y) {
        for (Count x = 0; x < task.columns; ++x)
          add(load<F32>(first + y * task.row_stride + x * task.column_stride));
      }
    });
    return clamp_floats<V>(sum / divisor, clamp.lowest, clamp.highest);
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
