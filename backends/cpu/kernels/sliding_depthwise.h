#pragma once

#include "backends/cpu/kernels/vectors.h"

namespace kvant::core::cpu {

// Each word is loaded once, and serves every window that holds it.
template <class V, int Columns, int Step, int Height>
KVANT_FUNCTOR void add_sliding_line(typename V::I32 (&sums)[Height], const std::uint32_t* place,
                                    Count column_pitch, const std::byte* weights) {
  using I32 = typename V::I32;
  I32 taps[Columns];
  KVANT_UNROLLED for (int x = 0; x < Columns; ++x) taps[x] = load<I32>(weights + x * sizeof(I32));
  KVANT_UNROLLED for (int column = 0; column < (Height - 1) * Step + Columns; ++column) {
    const auto word = load<I32>(place);
    place += column_pitch;
    // Or the compiler keeps an address for each column, and runs out of registers.
    asm("" : "+r"(place));
    KVANT_UNROLLED for (int p = 0; p < Height; ++p) {
      if (const int x = column - p * Step; x >= 0 && x < Columns)
        sums[p] = V::dot(sums[p], word, taps[x]);
    }
  }
}

// `Height` neighbouring places by one vector of channels.
template <class V, int Columns, int Step, int Height>
KVANT_FUNCTOR void sliding_vector(const SlidingDepthwise& task, const typename V::Narrowing& narrow,
                                  const std::uint32_t* words, std::byte* output, Count channel,
                                  Count count) {
  using I32 = typename V::I32;
  I32 sums[Height];
  KVANT_UNROLLED for (I32& sum : sums) sum = load<I32>(task.terms.start + channel);
  const std::byte* weights = task.weights + channel * task.lines * Columns * 4;
  const std::int32_t* line = task.line_offsets;
  do {
    const std::uint32_t* first = words + *line + channel;
    if constexpr (requires { typename V::WindowLoop; }) {
      V::WindowLoop::template add<Columns, Step>(sums, first, task.column_pitch, weights);
    } else {
      add_sliding_line<V, Columns, Step>(sums, first, task.column_pitch, weights);
    }
    weights += Columns * sizeof(I32);
  } while (++line != task.line_offsets + task.lines);

  const auto steps = [&](int p) KVANT_INLINE_LAMBDA {
    return scaled_sums<V, false>(sums[p % Height], task.terms, channel);
  };
  const Count stride = task.channels;
  output += channel;
  KVANT_UNROLLED for (int p = 0; p < Height; p += 4) {
    const auto codes = narrow(steps(p), steps(p + 1), steps(p + 2), steps(p + 3));
    if (Height > 1 && count == V::lanes && stride == V::lanes) {
      store(output + p * stride, codes);
      continue;
    }
    V::template store_part<4, 0>(output, codes, count);
    if constexpr (Height > 1) {
      V::template store_part<4, 1>(output + stride, codes, count);
      V::template store_part<4, 2>(output + 2 * stride, codes, count);
      V::template store_part<4, 3>(output + 3 * stride, codes, count);
      output += 4 * stride;
    }
  }
}

// Tiles from pixel `first` to pixel `end` of every row. The last may overlap the one before.
template <class V, int Columns, int Step, int Height>
[[gnu::noinline]] void sliding_tiles(const SlidingDepthwise& given, Count first, Count end) {
  const SlidingDepthwise task = given;
  const typename V::Narrowing narrow(task.terms.codes);
  const Count tile_pixels = Height * task.place_pixels;
  const Count pixel_bytes = task.channels / task.place_pixels;
  for (Count row = 0; row < task.rows; ++row) {
    for (Count pixel = first; pixel < end; pixel += tile_pixels) {
      const Count x = min(pixel, end - tile_pixels);
      const std::uint32_t* words = task.words + row * task.row_words + x * task.pixel_words;
      std::byte* output = task.output + row * task.row_bytes + x * pixel_bytes;
      Count channel = 0;
      // Whole vectors get code of their own, except in the rare single places.
      for (; Height > 1 && channel + V::lanes <= task.channels; channel += V::lanes) {
        sliding_vector<V, Columns, Step, Height>(task, narrow, words, output, channel, V::lanes);
      }
      for (; channel < task.channels; channel += V::lanes) {
        sliding_vector<V, Columns, Step, Height>(task, narrow, words, output, channel,
                                                 min<Count>(task.channels - channel, V::lanes));
      }
    }
  }
}

template <class V, int Columns, int Step>
void sliding_depthwise(const SlidingDepthwise& task) {
  const Count place = task.place_pixels;
  const Count rest = task.pixels % (8 * place);
  Count done = rest > 4 * place && task.pixels > rest ? task.pixels : task.pixels - rest;
  if (done > 0) sliding_tiles<V, Columns, Step, 8>(task, 0, done);
  if (task.pixels >= 4 * place && task.pixels - done > place) {
    const Count end =
        task.pixels % (4 * place) > place ? task.pixels : task.pixels - task.pixels % (4 * place);
    sliding_tiles<V, Columns, Step, 4>(task, done, end);
    done = end;
  }
  if (done < task.pixels) sliding_tiles<V, Columns, Step, 1>(task, done, task.pixels);
}

}  // namespace kvant::core::cpu
