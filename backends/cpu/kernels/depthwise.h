#pragma once

#include "backends/cpu/kernels/vectors.h"

namespace kvant::core::cpu {

template <class V>
void interleave(const Interleaving& given) {
  using I32 = typename V::I32;
  const Interleaving task = given;
  const std::uint32_t word = task.fill * (V::format.group == 4 ? 0x01010101U : 0x00010001U);
  const auto padding = splat<I32>(static_cast<std::int32_t>(word));
  for (Count at = 0; at < task.before; at += V::lanes) store(task.output + at, padding);
  std::uint32_t* middle = task.output + task.before;
  if (task.flip == 0) {
    for (Count at = 0; at < task.length; at += 4 * V::lanes)
      V::interleave(task.lines, at, 0, middle + at);
  } else {
    for (Count at = 0; at < task.length; at += 4 * V::lanes)
      V::interleave(task.lines, at, 0x80, middle + at);
  }
  for (Count at = 0; at < task.after; at += V::lanes) store(middle + task.length + at, padding);
}

// `Height` places by one vector of channels.
template <class V, int Height, bool ToCodes>
struct DepthwiseTile {
  using I32 = typename V::I32;
  const Depthwise& task;
  const typename V::Narrowing& narrow;
  const std::uint32_t* lines[Height];
  const std::int32_t* output_offsets;

  KVANT_FUNCTOR void run(Count channel, Count count) const {
    const Count taps = task.taps;
    I32 sums[Height];
    KVANT_UNROLLED for (I32& sum : sums) sum = load<I32>(task.terms.start + channel);
    const std::byte* weights = task.weights + channel * taps * 4;
    for (Count tap = 0; tap < taps; ++tap) {
      const auto weight = load<I32>(weights + tap * sizeof(I32));
      const Count at = task.tap_offsets[tap] + channel;
      KVANT_UNROLLED for (int p = 0; p < Height; ++p) sums[p] =
          V::dot(sums[p], load<I32>(lines[p] + at), weight);
    }
    finish(sums, channel, count);
  }

  KVANT_FUNCTOR void finish(const I32* sums, Count channel, Count count) const {
    if constexpr (!ToCodes) {
      KVANT_UNROLLED for (int p = 0; p < Height; ++p) {
        store_up_to<V>(task.output + (output_offsets[p] + channel) * 4, sums[p], count * 4);
      }
    } else {
      const auto steps = [&](int p) KVANT_INLINE_LAMBDA {
        return scaled_sums<V, true>(sums[p], task.terms, channel);
      };
      std::byte* output = task.output + channel;
      KVANT_UNROLLED for (int p = 0; p < Height; p += 4) {
        const auto codes = narrow(steps(p), steps(p + 1), steps(p + 2), steps(p + 3));
        V::template store_part<4, 0>(output + output_offsets[p], codes, count);
        V::template store_part<4, 1>(output + output_offsets[p + 1], codes, count);
        V::template store_part<4, 2>(output + output_offsets[p + 2], codes, count);
        V::template store_part<4, 3>(output + output_offsets[p + 3], codes, count);
      }
    }
  }
};

template <class V, int Height, bool ToCodes>
KVANT_FUNCTOR void depthwise_places(const Depthwise& task, const typename V::Narrowing& narrow,
                                    const std::int32_t* input_offsets,
                                    const std::int32_t* output_offsets) {
  DepthwiseTile<V, Height, ToCodes> tile{task, narrow, {}, output_offsets};
  KVANT_UNROLLED for (int p = 0; p < Height; ++p) tile.lines[p] = task.words + input_offsets[p];
  Count channel = 0;
  for (; channel + V::lanes <= task.channels; channel += V::lanes) tile.run(channel, V::lanes);
  if (channel < task.channels) tile.run(channel, task.channels - channel);
}

template <class V, bool ToCodes>
[[gnu::noinline]] void depthwise_variant(const Depthwise& given) {
  const Depthwise task = given;
  const typename V::Narrowing narrow(task.terms.codes);
  Count place = 0;
  for (; place + 8 <= task.places; place += 8) {
    depthwise_places<V, 8, ToCodes>(task, narrow, task.input_offsets + place,
                                    task.output_offsets + place);
  }
  // The last tile does its last place several times over.
  for (; place < task.places; place += 4) {
    std::int32_t input_offsets[4];
    std::int32_t output_offsets[4];
    KVANT_UNROLLED for (int p = 0; p < 4; ++p) {
      input_offsets[p] = task.input_offsets[min(place + p, task.places - 1)];
      output_offsets[p] = task.output_offsets[min(place + p, task.places - 1)];
    }
    depthwise_places<V, 4, ToCodes>(task, narrow, input_offsets, output_offsets);
  }
}

template <class V>
void depthwise(const Depthwise& task) {
  if (task.terms.multiplier == nullptr) {
    depthwise_variant<V, false>(task);
  } else {
    depthwise_variant<V, true>(task);
  }
}

}  // namespace kvant::core::cpu
