#pragma once

#include "tensor/scalar.h"

// The order of float sums, which is the same on every backend.
//
// One running sum loses accuracy as it grows, and stops growing at 2^24 times its terms. So terms
// are added one by one only within a block, and blocks are added in pairs, the pairs in pairs, and
// so on. Zeros at the end change no result.
namespace kvant::core {

inline constexpr int sum_block = 64;

// `for_each(add)` calls `add(term)` for each term, of at most 2^31. `T` is a float, or several that
// are summed side by side.
template <class T, class ForEach>
KVANT_FUNCTOR T blocked_sum(const ForEach& for_each) {
  // As in a binary counter: if bit i of the count of whole blocks is set, this sums 2^i of them.
  T waiting[26];
  T block{};
  std::uint32_t terms = 0;
  for_each([&](const T& term) KVANT_INLINE_LAMBDA {
    block = block + term;
    if (++terms % sum_block != 0) return;
    int level = 0;
    for (std::uint32_t earlier = terms / sum_block - 1; earlier % 2 != 0; earlier /= 2) {
      block = waiting[level++] + block;
    }
    waiting[level] = block;
    block = T{};
  });
  for (std::uint32_t blocks = terms / sum_block, level = 0; blocks != 0; blocks /= 2, ++level) {
    if (blocks % 2 != 0) block = waiting[level] + block;
  }
  return block;
}

// No order saves a product from one rounding for each factor, so a long one is kept in float64.
template <class ForEach>
KVANT_FUNCTOR float long_product(std::int64_t factors, const ForEach& for_each) {
  double product = 1;
  for_each([&](float factor) KVANT_INLINE_LAMBDA {
    product = factors > sum_block ? product * factor : static_cast<float>(product) * factor;
  });
  return static_cast<float>(product);
}

// `Count` numbers or vectors that are summed side by side.
template <class T, int Count>
struct SideBySide {
  T at[Count];

  KVANT_FUNCTOR SideBySide operator+(const SideBySide& other) const {
    SideBySide sum = *this;
    for (int i = 0; i < Count; ++i) sum.at[i] += other.at[i];
    return sum;
  }
};

inline constexpr int sum_lanes = 16;

KVANT_FUNCTOR float fold_lanes(float* lanes) {
  for (int half = sum_lanes / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) lanes[i] += lanes[i + half];
  }
  return lanes[0];
}

// A sum along a row, in a form that vectorizes: element i goes to lane i % 16, each lane is a
// `blocked_sum`, and the lanes are then folded by halves.
template <class Term>
KVANT_FUNCTOR float ordered_sum(std::int64_t count, const Term& term) {
  using Lanes = SideBySide<float, sum_lanes>;
  auto lanes = blocked_sum<Lanes>([&](const auto& add) {
    for (std::int64_t first = 0; first < count; first += sum_lanes) {
      Lanes terms{};
      for (int i = 0; i < sum_lanes && first + i < count; ++i) terms.at[i] = term(first + i);
      add(terms);
    }
  });
  return fold_lanes(lanes.at);
}

}  // namespace kvant::core
