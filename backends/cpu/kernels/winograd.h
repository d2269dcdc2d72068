#pragma once

#include "backends/cpu/kernels/vectors.h"

// Winograd's F(2x2, 3x3) and F(4x4, 3x3) in integers, for a `V` of an int16 format that also has
// the vector types U16 and U32. The weights' transform is scaled to whole numbers, so each sum
// comes out times 4 or 576, modulo 2^32: exact, as long as the sum itself fits 30 or 26 bits.
namespace kvant::core::cpu {

// Terms stay within 100 * 255, and so within int16.
template <int Tile, class Vector>
KVANT_FUNCTOR void transform_terms(const Vector (&d)[Tile + 2], Vector (&terms)[Tile + 2]) {
  if constexpr (Tile == 2) {
    terms[0] = d[0] - d[2];
    terms[1] = d[1] + d[2];
    terms[2] = d[2] - d[1];
    terms[3] = d[1] - d[3];
  } else {
    const Vector even = d[4] - d[2];
    const Vector odd = d[3] - d[1];
    const Vector wide_even = d[4] - (d[2] << 2);
    const Vector wide_odd = d[3] - (d[1] << 2);
    terms[0] = even + ((d[0] - d[2]) << 2);
    terms[1] = wide_even + wide_odd;
    terms[2] = wide_even - wide_odd;
    terms[3] = even + (odd << 1);
    terms[4] = even - (odd << 1);
    terms[5] = d[5] - d[3] - (odd << 2);
  }
}

template <int Tile, class Vector>
KVANT_FUNCTOR void transform_sums(const Vector (&m)[Tile + 2], Vector (&sums)[Tile]) {
  const Vector near_sum = m[1] + m[2];
  const Vector near_difference = m[1] - m[2];
  if constexpr (Tile == 2) {
    sums[0] = m[0] + near_sum;
    sums[1] = near_difference - m[3];
  } else {
    const Vector far_sum = m[3] + m[4];
    const Vector far_difference = (m[3] - m[4]) << 1;
    sums[0] = m[0] + near_sum + far_sum;
    sums[1] = near_difference + far_difference;
    sums[2] = near_sum + (far_sum << 2);
    // The last weights are a quarter of their due, to fit int16.
    sums[3] = near_difference + ((far_difference + m[5]) << 2);
  }
}

template <class V, int Tile>
void winograd_input(const WinogradInput& given) {
  using U16 = typename V::U16;
  constexpr int side = Tile + 2;
  const WinogradInput task = given;
  for (Count channel = 0; channel < task.channels; channel += 2 * V::lanes) {
    U16 across[side][side];
    const std::uint8_t* input = task.input + channel;
    _Pragma("GCC unroll 1") for (int y = 0; y < side; ++y, input += task.row_stride) {
      U16 codes[side];
      KVANT_UNROLLED for (int x = 0; x < side; ++x) codes[x] =
          bit_cast<U16>(V::widen_to_pairs(input + x * task.channels));
      transform_terms<Tile>(codes, across[y]);
    }
    _Pragma("GCC unroll 1") for (int x = 0; x < side; ++x) {
      U16 column[side];
      U16 terms[side];
      KVANT_UNROLLED for (int y = 0; y < side; ++y) column[y] = across[y][x];
      transform_terms<Tile>(column, terms);
      KVANT_UNROLLED for (int y = 0; y < side; ++y)
          store(task.output + (y * side + x) * task.plane + channel, terms[y]);
    }
  }
}

// One row of a tile, by one vector of columns.
template <class V, int Tile>
KVANT_FUNCTOR void store_tile_row(const WinogradOutput& task, const typename V::Narrowing& narrow,
                                  const typename V::U32 (&scaled)[Tile], Count column, int pixels,
                                  std::byte* output) {
  using I32 = typename V::I32;
  constexpr std::uint32_t inverse_of_9 = 0x38e38e39;
  const Count count = min<Count>(task.columns - column, V::lanes);
  I32 sums[Tile];
  KVANT_UNROLLED for (int x = 0; x < Tile; ++x) {
    const I32 sum =
        Tile == 2 ? bit_cast<I32>(scaled[x]) >> 2 : bit_cast<I32>(scaled[x] * inverse_of_9) >> 6;
    sums[x] = bit_cast<I32>(bit_cast<typename V::U32>(sum) +
                            load<typename V::U32>(task.terms.start + column));
  }
  if (task.terms.multiplier == nullptr) {
    KVANT_UNROLLED for (int x = 0; x < Tile; ++x) {
      if (x < pixels)
        store_up_to<V>(output + x * task.pixel_bytes + column * 4, sums[x], count * 4);
    }
    return;
  }
  const auto steps = [&](int x) KVANT_INLINE_LAMBDA {
    return scaled_sums<V, true>(sums[x % Tile], task.terms, column);
  };
  const auto codes = narrow(steps(0), steps(1), steps(2), steps(3));
  output += column;
  V::template store_part<4, 0>(output, codes, count);
  if (pixels > 1) V::template store_part<4, 1>(output + task.pixel_bytes, codes, count);
  if (Tile > 2 && pixels > 2)
    V::template store_part<4, 2>(output + 2 * task.pixel_bytes, codes, count);
  if (Tile > 2 && pixels > 3)
    V::template store_part<4, 3>(output + 3 * task.pixel_bytes, codes, count);
}

template <class V, int Tile>
void winograd_output(const WinogradOutput& given) {
  using U32 = typename V::U32;
  constexpr int side = Tile + 2;
  const WinogradOutput task = given;
  const typename V::Narrowing narrow(task.terms.codes);
  for (Count tile = 0; tile < task.tiles; ++tile) {
    const TilePlace place = task.places[tile];
    for (Count column = 0; column < task.columns; column += V::lanes) {
      U32 down[Tile][side];
      const std::int32_t* from = task.sums + tile * task.tile_stride + column;
      _Pragma("GCC unroll 1") for (int x = 0; x < side; ++x, from += task.plane) {
        U32 products[side];
        U32 sums[Tile];
        KVANT_UNROLLED for (int y = 0; y < side; ++y) products[y] =
            load<U32>(from + y * side * task.plane);
        transform_sums<Tile>(products, sums);
        KVANT_UNROLLED for (int y = 0; y < Tile; ++y) down[y][x] = sums[y];
      }
      std::byte* output = task.output + place.pixel * task.pixel_bytes;
      _Pragma("GCC unroll 1") for (int y = 0; y < place.rows; ++y, output += task.row_bytes) {
        U32 scaled[Tile];
        transform_sums<Tile>(down[y], scaled);
        store_tile_row<V, Tile>(task, narrow, scaled, column, place.columns, output);
      }
    }
  }
}

}  // namespace kvant::core::cpu
