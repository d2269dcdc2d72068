#include "layers/math/fourier.h"

#include <complex>
#include <numbers>

#include "test/support/values.h"

namespace kvant::core::testing {
namespace {

using Spectrum = std::vector<std::complex<double>>;

// By the definition.
Spectrum exact_transform(const Spectrum& signal, bool inverse) {
  const std::size_t length = signal.size();
  const double step = (inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
  Spectrum roots;
  for (std::size_t k = 0; k < length; ++k)
    roots.push_back(
        std::polar(inverse ? 1 / static_cast<double>(length) : 1.0, step * static_cast<double>(k)));
  Spectrum bins(length);
  for (std::size_t k = 0; k < length; ++k) {
    for (std::size_t i = 0; i < length; ++i) bins[k] += signal[i] * roots[k * i % length];
  }
  return bins;
}

// For x [outer, samples, inner, parts].
Doubles exact_fourier(const Tensor& x, const Fourier& layer) {
  const Shape& from = x.shape();
  const Shape to = {from[0], layer.one_sided ? layer.length / 2 + 1 : layer.length, from[2], 2};
  Doubles result(to.count());
  for (std::int64_t row = 0; row < from[0] * from[2]; ++row) {
    const auto at = [&](const Shape& shape, std::int64_t i) {
      return element_at(shape, {row / from[2], i, row % from[2], 0});
    };
    Spectrum signal(layer.length);
    for (std::int64_t i = 0; i < min(layer.length, from[1]); ++i) {
      const float* parts = x.data<float>() + at(from, i);
      signal[i] = {parts[0], from[3] == 2 ? parts[1] : 0};
    }
    const Spectrum bins = exact_transform(signal, layer.inverse);
    for (std::int64_t i = 0; i < to[1]; ++i) {
      result[at(to, i)] = bins[i].real();
      result[at(to, i) + 1] = bins[i].imag();
    }
  }
  return result;
}

// In units of the largest element.
::testing::AssertionResult nearly(const QuantizedTensor& actual, const Doubles& expected) {
  double largest = 0;
  for (const double x : expected) largest = max(largest, std::abs(x));
  return close_to(actual, expected, 1e-6 * largest);
}

TEST(Fourier, MatchesTheDefinitionAtEveryKindOfLength) {
  Random random(1);
  Ints lengths = {256, 400, 441, 509, 514, 961};
  for (std::int64_t length = 1; length <= 76; ++length) lengths.push_back(length);
  for (const std::int64_t length : lengths) {
    for (const std::int64_t parts : {1, 2}) {
      const bool inverse = random.flip();
      const Fourier layer{1, length, inverse, parts == 1 && !inverse && random.flip()};
      const std::int64_t samples = random.flip() ? length : random.integer(1, 2 * length);
      const Tensor x = random.tensor(DType::float32,
                                     {random.integer(1, 2), samples, length > 76 ? 1 : 3, parts});
      EXPECT_TRUE(nearly(compute(layer, {x}), exact_fourier(x, layer)))
          << length << " of " << parts;
    }
  }
}

TEST(Fourier, GetsASignalBackFromOneSideOfItsSpectrum) {
  Random random(2);
  for (const std::int64_t length : {1, 2, 9, 20, 74, 4096, 10007}) {
    const Tensor x = random.tensor(DType::float32, {2, length, 1});
    const auto spectrum = compute(Fourier{.one_sided = true}, {x});
    const Fourier back{1, length % 2 == 0 ? Fourier::whole_axis : length, true, true};
    EXPECT_TRUE(nearly(compute(back, {spectrum}), doubles(x))) << length;
  }
}

TEST(ShortTimeFourier, GivesEachFrameTheBitsThatItHasAlone) {
  Random random(3);
  for (const std::int64_t parts : {1, 2}) {
    const Tensor x = random.tensor(DType::float32, {2, 50, parts});
    const Tensor window = random.tensor(DType::float32, {20});
    const auto all =
        compute(ShortTimeFourier{.one_sided = parts == 1}, {x, int32_list({7}), window}).codes();
    ASSERT_EQ(all.shape(), (Shape{2, 5, parts == 1 ? 11 : 20, 2}));
    std::vector<float> expected;
    for (std::int64_t frame = 0; frame < 10; ++frame) {
      const Tensor alone(DType::float32, {20, parts});
      const float* start = x.data<float>() + (frame / 5 * 50 + frame % 5 * 7) * parts;
      for (std::int64_t i = 0; i < 20 * parts; ++i)
        alone.data<float>()[i] = start[i] * window.data<float>()[i / parts];
      const auto bins = compute(Fourier{.one_sided = parts == 1}, {alone}).codes().to_floats();
      expected.insert(expected.end(), bins.begin(), bins.end());
    }
    EXPECT_EQ(all.to_floats(), expected);
  }
}

TEST(Fourier, RefusesWhatItCannotTransform) {
  const auto refuses = [](const Layer& layer, const Shape& shape, std::string_view words) {
    return fails_with([&] { compute(layer, {Tensor(DType::float32, shape)}); }, words);
  };
  EXPECT_TRUE(refuses(Fourier{}, {4, 3}, "a last axis of 1 or 2"));
  EXPECT_TRUE(refuses(Fourier{.one_sided = true}, {4, 2}, "one-sided"));
  EXPECT_TRUE(refuses(Fourier{.axis = -1}, {4, 2}, "its axis is the last"));
  EXPECT_TRUE(refuses(Fourier{}, {0, 2}, "its length is 0"));
  EXPECT_TRUE(refuses(Fourier{.length = INT64_MIN}, {4, 2}, "expected 1 or more"));
  EXPECT_TRUE(refuses(Fourier{.length = max_fourier_length + 1}, {4, 2}, "the limit is"));
  EXPECT_TRUE(refuses(ShortTimeFourier{0, 4}, {1, 8}, "its hop is 0"));
  EXPECT_TRUE(refuses(ShortTimeFourier{1, 9}, {1, 8}, "a frame needs 9"));
}

}  // namespace
}  // namespace kvant::core::testing
