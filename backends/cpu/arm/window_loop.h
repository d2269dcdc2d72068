#pragma once

#include "backends/cpu/arm/widening.h"

namespace kvant::core::cpu {

// The products of a line of sliding windows. Four places take turns, so that none waits for its
// sum.
template <int Columns, int Step, int Height>
struct WindowOrder {
  static constexpr int size = Columns * Height;
  static constexpr int together = Height < 4 ? Height : 4;

  static constexpr int place(int turn) {
    return turn / (together * Columns) * together + turn % together;
  }
  static constexpr int tap(int turn) { return turn / together % Columns; }
  static constexpr int column(int turn) { return place(turn) * Step + tap(turn); }
  // How many columns the first `turns` products read.
  static constexpr int reach(int turns) {
    int columns = 0;
    for (int turn = 0; turn < turns && turn < size; ++turn)
      columns = column(turn) < columns ? columns : column(turn) + 1;
    return columns;
  }
};

// One line of a depthwise tile, with each column loaded well before its use. `Dots<size>` takes a
// product in each `turn`, and adds the one of `lag` turns before to the sum that it is given.
template <template <int> class Dots>
struct OrderedWindowLoop {
  template <int Columns, int Step, int Height>
  KVANT_FUNCTOR static void add(int32x4_t (&sums)[Height], const std::uint32_t* first,
                                Count column_pitch, const std::byte* weights) {
    using Order = WindowOrder<Columns, Step, Height>;
    constexpr int ahead = 4;
    constexpr int columns = Order::reach(Order::size);
    constexpr int lag = Dots<Order::size>::lag;
    const auto* line = reinterpret_cast<const std::byte*>(first);
    int8x16_t taps[Columns];
    int8x16_t words[columns];
    const auto fetch = [&](int c) KVANT_INLINE_LAMBDA {
      words[c] = load_terms<16>(line, c % 4 * column_pitch * 4);
      if (c % 4 == 3 && c + 1 < columns) move_on(line, column_pitch * 16);
    };
    for_constants<Columns>([&](auto x) KVANT_INLINE_LAMBDA { taps[x] = load_weights<x>(weights); });
    Dots<Order::size> dots;
    for_constants<Order::size + lag>([&](auto turn) KVANT_INLINE_LAMBDA {
      constexpr int fetched = turn == 0 ? 0 : Order::reach(turn + ahead - 1);
      for_constants<Order::reach(turn + ahead) - fetched>(
          [&](auto c) KVANT_INLINE_LAMBDA { fetch(fetched + c); });
      constexpr int i = turn < Order::size ? turn : Order::size - 1;
      constexpr int column = Order::column(i);
      constexpr int tap = Order::tap(i);
      constexpr int earlier = Order::place(turn < lag ? 0 : turn - lag);
      dots.template turn<turn>(words[column], taps[tap], sums[earlier]);
    });
  }
};

template <int Size>
struct DirectDots {
  static constexpr int lag = 0;

  template <int Turn>
  KVANT_FUNCTOR void turn(int8x16_t word, int8x16_t tap, int32x4_t& sum) {
    asm volatile("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(word), "w"(tap));
  }
};

// `WideningProducts::dot` in three stages, each a turn after the one before.
template <int Size>
struct WideningDots {
  static constexpr int lag = 2;
  int16x8_t low[Size];
  int16x8_t high[Size];
  int16x8_t pairs[Size];

  template <int Turn>
  KVANT_FUNCTOR void turn(int8x16_t word, int8x16_t tap, int32x4_t& earlier_sum) {
    if constexpr (Turn < Size) {
      low[Turn] = WideningLoop::multiply<0>(word, tap);
      high[Turn] = WideningLoop::multiply<1>(word, tap);
    }
    if constexpr (Turn >= 1 && Turn <= Size)
      asm volatile("addp %0.8h, %1.8h, %2.8h"
                   : "=w"(pairs[Turn - 1])
                   : "w"(low[Turn - 1]), "w"(high[Turn - 1]));
    if constexpr (Turn >= lag) WideningLoop::add_pairs(earlier_sum, pairs[Turn - lag]);
  }
};

}  // namespace kvant::core::cpu
