#pragma once

#include "layers/core/layer.h"

// Discrete Fourier transforms, by `fft_kernel`. The last axis of a signal has 1 element for real
// numbers, or 2 for complex ones. Spectra are complex.
namespace kvant::core {

inline constexpr std::int64_t max_fourier_length = 1 << 22;

// Along `axis`, which is cut or padded with zeros to `length`. Optional inputs 1 and 2 give
// `length` and `axis`.
struct Fourier {
  static constexpr std::string_view name = "fourier";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;
  static constexpr std::int64_t whole_axis = -1;

  std::int64_t axis = -2;
  std::int64_t length = whole_axis;
  bool inverse = false;  // also divides by the length
  // The signal is real, and its spectrum has only the first `length / 2 + 1` bins.
  bool one_sided = false;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  std::int64_t steps(const Operands& operands) const;
};

// From a signal [batch, samples] or [batch, samples, 1 or 2] to [batch, frames, bins, 2]. Frames of
// `length` samples start every `hop`, and are multiplied by optional input 2, the window. Optional
// inputs 1 and 3 give `hop` and `length`, which is by default the window's.
struct ShortTimeFourier {
  static constexpr std::string_view name = "short_time_fourier";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;

  std::int64_t hop = 1;
  std::int64_t length = Fourier::whole_axis;
  bool one_sided = true;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  std::int64_t steps(const Operands& operands) const;
};

}  // namespace kvant::core
