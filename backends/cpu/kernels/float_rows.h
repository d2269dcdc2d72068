#pragma once

#include "backends/cpu/kernels/floats.h"

// Softmax and normalization.
namespace kvant::core::cpu {

template <class V>
[[gnu::noinline]] void shifted_exps(float largest, float beta, const float* input, float* output,
                                    Count count) {
  Count done = 0;
  if constexpr (requires { V::interleaved_exps; })
    done = V::interleaved_exps(largest, beta, input, output, count);
  map_blocks<V>(
      output + done, count - done,
      [=](float x) KVANT_INLINE_LAMBDA { return math::exp_of_negative((x - largest) * beta); },
      input + done);
}

// Each stage does many lines before the next begins, so that one line's latency hides another's.
template <class V>
void softmax_rows(float beta, const float* input, float* scratch, float* output, Count lines,
                  Count length) {
  using F32 = typename V::F32;
  constexpr Count together = 16;
  for (; lines > 0; lines -= together, input += together * length, scratch += together * length,
                    output += together * length) {
    const Count count = min(lines, together);
    float by_line[together];
    const auto for_each_vector = [&](const float* from, float* to,
                                     const auto& function) KVANT_INLINE_LAMBDA {
      for (Count i = 0; i < count; ++i) {
        const float* line = from + i * length;
        float* target = to + i * length;
        const float own = by_line[i];
        Count at = 0;
        for (; at + 2 * V::lanes <= length; at += 2 * V::lanes) {
          const F32 both[] = {load<F32>(line + at), load<F32>(line + at + V::lanes)};
          store(target + at, function(both[0], own));
          store(target + at + V::lanes, function(both[1], own));
        }
        for (; at < length; at += V::lanes)
          store_up_to<V>(target + at, function(load<F32>(line + at), own), (length - at) * 4);
      }
    };
    for (Count i = 0; i < count; ++i)
      by_line[i] = largest_real<V>(input + i * length, length) + 0.0F;
    if (length >= 256) {
      for (Count i = 0; i < count; ++i)
        shifted_exps<V>(by_line[i], beta, input + i * length, scratch + i * length, length);
    } else {
      for_each_vector(input, scratch,
                      [](F32 x, float largest) KVANT_INLINE_LAMBDA { return x - largest; });
      shifted_exps<V>(0, beta, scratch, scratch, count * length);
    }
    for (Count i = 0; i < count; ++i) by_line[i] = 1 / sum_floats<V>(scratch + i * length, length);
    for_each_vector(scratch, output,
                    [](F32 e, float factor) KVANT_INLINE_LAMBDA { return e * factor; });
  }
}

template <class V>
void normalize_floats(const float* input, float mean, float factor, const float* gain,
                      const float* shift, float* output, Count count) {
  using F32 = typename V::F32;
  for (Count at = 0; at < count; at += V::lanes) {
    F32 y = (load<F32>(input + at) - mean) * factor;
    if (gain != nullptr) y *= load<F32>(gain + at);
    if (shift != nullptr) y += load<F32>(shift + at);
    store_up_to<V>(output + at, y, (count - at) * 4);
  }
}

template <class V>
void log_softmax(float beta, const float* input, float* scratch, float* output, Count length) {
  const float largest = largest_real<V>(input, length) + 0.0F;
  shifted_exps<V>(largest, beta, input, scratch, length);
  const float log_of_sum = math::log(sum_floats<V>(scratch, length));
  map_blocks<V>(
      output, length,
      [=](float x) KVANT_INLINE_LAMBDA { return (x - largest) * beta - log_of_sum; }, input);
}

}  // namespace kvant::core::cpu
