#pragma once

#include "tensor/scalar.h"

// Winograd's convolution of floats, along one axis: from six inputs, four outputs of three taps or
// two of five, with six products. The points are 0, +-5/8, +-3/2 and infinity, which lose less than
// whole numbers do. `F` is a float or a vector of them.
namespace kvant::core::winograd {

inline constexpr int points = 6;
inline constexpr float a = 0.625F;
inline constexpr float b = 1.5F;

KVANT_FUNCTOR constexpr int outputs_of(int taps) { return taps == 1 ? 1 : points + 1 - taps; }

template <class F>
KVANT_FUNCTOR void transform_inputs(const F (&d)[points], F (&t)[points]) {
  const F even_a = d[4] - d[2] * (b * b);
  const F odd_a = (d[3] - d[1] * (b * b)) * a;
  const F even_b = d[4] - d[2] * (a * a);
  const F odd_b = (d[3] - d[1] * (a * a)) * b;
  t[0] = (d[4] - d[2] * (a * a + b * b)) + d[0] * (a * a * b * b);
  t[1] = even_a + odd_a;
  t[2] = even_a - odd_a;
  t[3] = even_b + odd_b;
  t[4] = even_b - odd_b;
  t[5] = (d[5] - d[3] * (a * a + b * b)) + d[1] * (a * a * b * b);
}

// What each tap adds to a point's weight. Those are summed in the order of the taps.
struct WeightFactors {
  float values[2][points][5] = {};

  constexpr WeightFactors() {
    for (int kind = 0; kind < 2; ++kind) {
      values[kind][0][0] = static_cast<float>(1.0 / (a * a * b * b));
      values[kind][points - 1][2 + 2 * kind] = 1;
      for (int point = 1; point < points - 1; ++point) {
        const double size = point < 3 ? a : b;
        const double other = point < 3 ? b : a;
        double factor = 1 / (2 * size * size * (size * size - other * other));
        for (float& value : values[kind][point]) {
          value = static_cast<float>(factor);
          factor *= point % 2 == 1 ? size : -size;
        }
      }
    }
  }
  KVANT_FUNCTOR const float* of(int taps, int point) const { return values[taps / 5][point]; }
};
inline constexpr WeightFactors weight_factors;

// With two outputs, the last two of `y` mean nothing.
template <class F>
KVANT_FUNCTOR void transform_outputs(const F (&m)[points], int outputs, F (&y)[4]) {
  const F sum_a = m[1] + m[2];
  const F rest_a = m[1] - m[2];
  const F sum_b = m[3] + m[4];
  const F rest_b = m[3] - m[4];
  y[0] = (sum_a + sum_b) + m[0];
  y[1] = rest_a * a + rest_b * b;
  y[2] = sum_a * (a * a) + sum_b * (b * b);
  y[3] = (rest_a * (a * a * a) + rest_b * (b * b * b)) + m[5];
  if (outputs == 2) y[1] += m[5];
}

}  // namespace kvant::core::winograd
