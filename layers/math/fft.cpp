#include "layers/math/fft.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <utility>

#include "tensor/math.h"

namespace kvant::core {
namespace {

constexpr int fft_lanes = 4;
constexpr std::int64_t largest_radix = 31;

using FftLanes = float __attribute__((vector_size(fft_lanes * sizeof(float))));

template <class T>
struct ComplexOf {
  T re;
  T im;

  ComplexOf operator+(const ComplexOf& other) const { return {re + other.re, im + other.im}; }
  ComplexOf operator-(const ComplexOf& other) const { return {re - other.re, im - other.im}; }
  ComplexOf operator*(float factor) const { return {re * factor, im * factor}; }
  ComplexOf operator*(const ComplexOf<float>& w) const {
    return {re * w.re - im * w.im, re * w.im + im * w.re};
  }
  ComplexOf conjugate() const { return {re, -im}; }
  ComplexOf times_minus_i() const { return {im, -re}; }
};
using Phasor = ComplexOf<float>;
using Points = ComplexOf<FftLanes>;

// e^(-2 pi i k / n)
Phasor root_of_unity(std::int64_t k, std::int64_t n) {
  const double turns = static_cast<double>(k) / static_cast<double>(n);
  return {static_cast<float>(math::cos_of_turns(turns)),
          static_cast<float>(-math::sin_of_turns(turns))};
}

// The first `count` of them.
Bytes roots_of_unity(std::int64_t count, std::int64_t n) {
  Bytes table = Bytes::allocate(count * static_cast<std::int64_t>(sizeof(Phasor)));
  for (std::int64_t k = 0; k < count; ++k) table.as<Phasor>()[k] = root_of_unity(k, n);
  return table;
}

// Of the passes; none if a factor is too large. With the odd ones first, the middle bin comes of
// sums alone, and so is as real as the signal.
Ints radices_of(std::int64_t length) {
  Ints radices;
  const auto take = [&](std::int64_t radix) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  };
  for (std::int64_t radix = 3; radix <= largest_radix; radix += 2) take(radix);
  take(4);
  take(2);
  return length == 1 ? radices : Ints{};
}

// The length of the passes that a transform of `length` takes.
std::int64_t pass_length(std::int64_t length) {
  if (!radices_of(length).empty()) return length;
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(2 * length - 1)));
}

// Each of these does `run` butterflies. Their inputs are `gap` apart, and their outputs `run`.
// Output j is then turned by `roots[j * turn]`.
struct Butterflies {
  const Points* from;
  Points* to;
  std::int64_t run;
  std::int64_t gap;
  const Phasor* roots;
  std::int64_t turn;

  void of_two() const {
    const Phasor w = roots[turn];
    for (std::int64_t i = 0; i < run; ++i) {
      const Points a = from[i];
      const Points b = from[i + gap];
      to[i] = a + b;
      to[i + run] = (a - b) * w;
    }
  }

  void of_four() const {
    const Phasor w1 = roots[turn];
    const Phasor w2 = roots[2 * turn];
    const Phasor w3 = roots[3 * turn];
    for (std::int64_t i = 0; i < run; ++i) {
      const Points even_sum = from[i] + from[i + 2 * gap];
      const Points even_rest = from[i] - from[i + 2 * gap];
      const Points odd_sum = from[i + gap] + from[i + 3 * gap];
      const Points odd_rest = (from[i + gap] - from[i + 3 * gap]).times_minus_i();
      to[i] = even_sum + odd_sum;
      to[i + run] = (even_rest + odd_rest) * w1;
      to[i + 2 * run] = (even_sum - odd_sum) * w2;
      to[i + 3 * run] = (even_rest - odd_rest) * w3;
    }
  }

  // Outputs j and radix - j share their cosine terms, and have opposite sine terms.
  void of_odd(std::int64_t radix) const {
    for (std::int64_t i = 0; i < run; ++i) {
      Points total = from[i];
      for (std::int64_t j = 1; 2 * j < radix; ++j) {
        Points cosines = from[i];
        Points sines{};
        for (std::int64_t k = 1, power = j; 2 * k < radix; ++k) {
          const Points a = from[i + k * gap];
          const Points b = from[i + (radix - k) * gap];
          cosines = cosines + (a + b) * roots[power * gap].re;
          sines = sines - (a - b) * roots[power * gap].im;
          power += power + j < radix ? j : j - radix;
        }
        total = total + (from[i + j * gap] + from[i + (radix - j) * gap]);
        to[i + j * run] = (cosines + sines.times_minus_i()) * roots[j * turn];
        to[i + (radix - j) * run] = (cosines - sines.times_minus_i()) * roots[(radix - j) * turn];
      }
      to[i] = total;
    }
  }
};

// The forward transform of complex numbers.
class ComplexFft {
 public:
  explicit ComplexFft(std::int64_t length)
      : length_(length),
        size_(pass_length(length)),
        radices_(radices_of(size_)),
        roots_(roots_of_unity(size_, size_)) {
    if (size_ != length_) prepare_convolution();
  }

  // Of each of the two buffers.
  std::int64_t size() const { return size_; }

  // The result is in `data`, which may have changed places with `spare`.
  void transform(Points*& data, Points*& spare) const {
    if (size_ == length_) return run_passes(data, spare);
    const Phasor* chirp = chirp_.as<Phasor>();
    for (std::int64_t i = 0; i < size_; ++i) data[i] = i < length_ ? data[i] * chirp[i] : Points{};
    run_passes(data, spare);
    // The inverse is the conjugate of the conjugate's transform.
    for (std::int64_t i = 0; i < size_; ++i)
      data[i] = (data[i] * filter_.as<Phasor>()[i]).conjugate();
    run_passes(data, spare);
    for (std::int64_t i = 0; i < length_; ++i) data[i] = data[i].conjugate() * chirp[i];
  }

 private:
  void run_passes(Points*& data, Points*& spare) const {
    std::int64_t run = 1;
    for (const std::int64_t radix : radices_) {
      const std::int64_t gap = size_ / radix;
      for (std::int64_t first = 0; first < gap; first += run) {
        const Butterflies group{data + first, spare + first * radix, run,
                                gap,          roots_.as<Phasor>(),   first};
        if (radix == 4) {
          group.of_four();
        } else {
          radix == 2 ? group.of_two() : group.of_odd(radix);
        }
      }
      std::swap(data, spare);
      run *= radix;
    }
  }

  void prepare_convolution() {
    chirp_ = Bytes::allocate(length_ * static_cast<std::int64_t>(sizeof(Phasor)));
    filter_ = Bytes::allocate(size_ * static_cast<std::int64_t>(sizeof(Phasor)));
    const Bytes buffers = Bytes::allocate(2 * size_ * static_cast<std::int64_t>(sizeof(Points)));
    auto* data = buffers.as<Points>();
    Points* spare = data + size_;
    std::fill_n(data, size_, Points{});
    for (std::int64_t i = 0; i < length_; ++i) {
      const Phasor w = chirp_.as<Phasor>()[i] = root_of_unity(i * i % (2 * length_), 2 * length_);
      data[i] = data[(size_ - i) % size_] = {FftLanes{w.re}, FftLanes{-w.im}};
    }
    run_passes(data, spare);
    for (std::int64_t i = 0; i < size_; ++i)
      filter_.as<Phasor>()[i] =
          Phasor{data[i].re[0], data[i].im[0]} * (1 / static_cast<float>(size_));
  }

  std::int64_t length_;
  std::int64_t size_;  // of the passes
  Ints radices_;
  Bytes roots_;
  Bytes chirp_;   // e^(-pi i k^2 / length)
  Bytes filter_;  // the transform of its conjugate, over `size_`
};

class RowTransforms {
 public:
  explicit RowTransforms(const FftProblem& problem)
      : problem_(problem),
        is_paired_(!problem.from.is_complex && problem.to.is_complex && problem.length % 2 == 0),
        fft_(is_paired_ ? problem.length / 2 : problem.length),
        roots_(roots_of_unity(is_paired_ ? problem.length / 2 + 1 : 0, problem.length)) {}

  std::int64_t buffer_size() const { return fft_.size() + 1; }

  void run(const Buffers& buffers, Points* data) const {
    Points* spare = data + buffer_size();
    const std::int64_t rows = problem_.outer * problem_.inner;
    for (std::int64_t first = 0; first < rows && !is_cancelled(); first += fft_lanes) {
      const float* from[fft_lanes];
      float* to[fft_lanes];
      for (int lane = 0; lane < fft_lanes; ++lane) {
        const std::int64_t row = min(first + lane, rows - 1);  // spare lanes repeat the last
        const std::int64_t outer = row / problem_.inner;
        const std::int64_t inner = row % problem_.inner;
        from[lane] = buffers.input<float>(0) + outer * problem_.from.outer_stride +
                     inner * problem_.from.inner_stride;
        to[lane] = buffers.output<float>() + outer * problem_.to.outer_stride +
                   inner * problem_.to.inner_stride;
      }
      load(from, problem_.has_window ? buffers.input<float>(2) : nullptr, data);
      fft_.transform(data, spare);
      if (is_paired_) separate_pairs(data, spare);
      store(is_paired_ ? spare : data, to);
    }
  }

 private:
  void load(const float* const* rows, const float* window, Points* data) const {
    const FftRows from = problem_.from;
    const std::int64_t length = problem_.length;
    const auto part = [&](std::int64_t i, int index) KVANT_INLINE_LAMBDA {
      if (i >= from.count) return FftLanes{};
      const std::int64_t at = i * from.step + index;
      const FftLanes parts{rows[0][at], rows[1][at], rows[2][at], rows[3][at]};
      return window != nullptr ? parts * window[i] : parts;
    };
    if (is_paired_) {
      for (std::int64_t i = 0; 2 * i < length; ++i) data[i] = {part(2 * i, 0), part(2 * i + 1, 0)};
      return;
    }
    for (std::int64_t i = 0; i < length; ++i) {
      if (!problem_.to.is_complex && 2 * i > length) {
        data[i] = data[length - i].conjugate();
        continue;
      }
      const Points number{part(i, 0), from.is_complex ? part(i, 1) : FftLanes{}};
      data[i] = problem_.inverse ? number.conjugate() : number;
    }
  }

  // From the transform of pairs to the first `length / 2 + 1` bins of the samples' own.
  void separate_pairs(const Points* pairs, Points* bins) const {
    const std::int64_t half = problem_.length / 2;
    bins[0] = {pairs[0].re + pairs[0].im, FftLanes{}};
    bins[half] = {pairs[0].re - pairs[0].im, FftLanes{}};
    for (std::int64_t k = 1; 2 * k <= half; ++k) {
      const Points mirrored = pairs[half - k].conjugate();
      const Points even = (pairs[k] + mirrored) * 0.5F;
      const Points odd = ((pairs[k] - mirrored) * 0.5F).times_minus_i() * roots_.as<Phasor>()[k];
      bins[half - k] = (even - odd).conjugate();
      bins[k] = even + odd;
    }
  }

  void store(const Points* bins, float* const* rows) const {
    const FftRows to = problem_.to;
    const std::int64_t length = problem_.length;
    for (std::int64_t i = 0; i < to.count; ++i) {
      Points bin = is_paired_ && 2 * i > length ? bins[length - i].conjugate() : bins[i];
      if (problem_.inverse)
        bin = {bin.re / static_cast<float>(length), -bin.im / static_cast<float>(length)};
      // The sign of a zero would be an accident of the algorithm, and could turn a phase around.
      bin = bin + Points{};
      for (int lane = 0; lane < fft_lanes; ++lane) {
        rows[lane][i * to.step] = bin.re[lane];
        if (to.is_complex) rows[lane][i * to.step + 1] = bin.im[lane];
      }
    }
  }

  FftProblem problem_;
  bool is_paired_;
  ComplexFft fft_;
  Bytes roots_;  // of the whole length, for pairs
};

}  // namespace

KVANT_SETUP Kernel fft_kernel(const FftProblem& problem) {
  const auto transforms = std::make_shared<const RowTransforms>(problem);
  Kernel kernel;
  const auto scratch = kernel.reserve<Points>(2 * transforms->buffer_size());
  kernel.run = [=](const Buffers& buffers) { transforms->run(buffers, scratch.in(buffers)); };
  return kernel;
}

}  // namespace kvant::core
