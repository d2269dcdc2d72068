#pragma once

#include "backends/cpu/kernels/float_gemm.h"

namespace kvant::core::cpu {

// Each input is loaded once for all the outputs of a tile that it reaches.
template <class V, int Size, int Stride>
void sliding_floats(const SlidingFloats& given) {
  using F32 = typename V::F32;
  constexpr int together = 7;
  constexpr int reach = (together - 1) * Stride + Size;
  const SlidingFloats task = given;
  const Count channels = task.channels;
  for (Count x = 0; x < task.pixels; x += together) {
    const Count first = x * Stride - task.pad_before;
    const auto below = [](Count count) { return (1U << clamped<Count>(count, 0, reach)) - 1; };
    const unsigned inside = below(task.width - first) & ~below(-first);
    for (Count channel = 0; channel < channels; channel += V::lanes) {
      F32 sums[together] = {};
      const auto add_rows = [&](unsigned present) KVANT_INLINE_LAMBDA {
        const float* weight = task.weights + channel;
        for (Count y = 0; y < task.rows; ++y) {
          F32 weights[Size];
          KVANT_UNROLLED for (int k = 0; k < Size; ++k, weight += channels) weights[k] =
              load<F32>(weight);
          Count at = y * task.row_stride + first * channels + channel;
          KVANT_UNROLLED for (int i = 0; i < reach; ++i, at += channels) {
            // Or the compiler keeps an address for each column, and runs out of registers.
            asm("" : "+r"(at));
            if (__builtin_expect((present >> i & 1) == 0, 0)) continue;
            const auto input = load<F32>(task.input + at);
            KVANT_UNROLLED for (int p = 0; p < together; ++p) {
              const int tap = i - p * Stride;
              if (tap >= 0 && tap < Size) sums[p] = V::fma(input, weights[tap], sums[p]);
            }
          }
        }
      };
      // Wider windows have enough work to hide the tests behind.
      Size == 3 && inside == below(reach) ? add_rows(~0U) : add_rows(inside);
      const auto bias = load<F32>(task.bias + channel);
      float* output = task.output + x * channels + channel;
      if (channels - channel >= V::lanes) {
        const Count pixels = task.pixels - x;
        KVANT_UNROLLED for (int p = 0; p < together; ++p, output += channels) {
          if (p >= pixels) break;
          store(output, clamp_floats<V>(sums[p] + bias, task.clamp.lowest, task.clamp.highest));
          asm("" : "+r"(output));
        }
        continue;
      }
      F32 copy[together];
      KVANT_UNROLLED for (int p = 0; p < together; ++p) copy[p] = sums[p];
      end_partial_tile<V>({{.count = task.pixels - x},
                           nullptr,
                           channels - channel,
                           task.bias + channel,
                           task.clamp.lowest,
                           task.clamp.highest,
                           output,
                           channels},
                          0, together, 1, copy);
    }
  }
}

template <class V, int Height>
KVANT_FUNCTOR void float_depthwise_tile(const Windows& task, Count place, const float* weights,
                                        const float* bias, FloatRange clamp) {
  using F32 = typename V::F32;
  for (Count channel = 0; channel < task.channels; channel += V::lanes) {
    F32 sums[Height] = {};
    const float* weight = weights + channel;
    for (Count y = 0; y < task.rows; ++y) {
      const float* input =
          static_cast<const float*>(task.input) + place * task.step + y * task.row_stride + channel;
      for (Count x = 0; x < task.columns;
           ++x, input += task.column_stride, weight += task.channels) {
        KVANT_UNROLLED for (int p = 0; p < Height; ++p) {
          sums[p] = V::fma(load<F32>(input + p * task.step), load<F32>(weight), sums[p]);
        }
      }
    }
    KVANT_UNROLLED for (int p = 0; p < Height; ++p) {
      store_up_to<V>(
          static_cast<float*>(task.output) + (place + p) * task.channels + channel,
          clamp_floats<V>(sums[p] + load<F32>(bias + channel), clamp.lowest, clamp.highest),
          (task.channels - channel) * 4);
    }
  }
}

template <class V>
void float_depthwise(const Windows& given, const float* weights, const float* bias,
                     FloatRange clamp) {
  constexpr int height = 5;
  const Windows task = given;
  if (task.count < height) {
    for (Count place = 0; place < task.count; ++place)
      float_depthwise_tile<V, 1>(task, place, weights, bias, clamp);
    return;
  }
  for (Count place = 0; place < task.count; place += height) {
    float_depthwise_tile<V, height>(task, min(place, task.count - height), weights, bias, clamp);
  }
}

}  // namespace kvant::core::cpu
