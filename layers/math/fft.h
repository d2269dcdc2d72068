#pragma once

#include "layers/core/kernel.h"

// The fast Fourier transform, at any length, in O(n log n) steps of float32.
//
// It is Stockham's form of Cooley and Tukey's algorithm, which needs no reordering: one pass for
// each factor of the length, from one buffer to the other. A length with a large prime factor
// becomes a convolution whose length is a power of two (Bluestein). Real samples go in pairs, as
// half as many complex ones.
//
// Four rows go through together, one in each lane of a vector. Lanes never mix, so a row's bits
// depend on neither its neighbours nor the processor.
namespace kvant::core {

// Where rows lie, in floats. An imaginary part follows its real one.
struct FftRows {
  std::int64_t outer_stride = 0;
  std::int64_t inner_stride = 0;
  std::int64_t step = 0;   // between the numbers of a row
  std::int64_t count = 0;  // of them
  bool is_complex = false;
};

// Transforms of `outer * inner` rows of input 0. If the results are real, the input is one side of
// a spectrum.
struct FftProblem {
  std::int64_t length = 1;
  std::int64_t outer = 0;
  std::int64_t inner = 0;
  FftRows from;
  FftRows to;
  bool inverse = false;
  bool has_window = false;  // input 2, with a factor for each sample
};

Kernel fft_kernel(const FftProblem& problem);

}  // namespace kvant::core
