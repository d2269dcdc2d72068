#pragma once

#include "layers/core/layer.h"
#include "layers/nn/gemm.h"
#include "layers/nn/window.h"

namespace kvant::core {

// Inputs: x [batch, spatial..., channels]; weights [output channels, window..., channels / groups];
// optional bias. Depthwise is the case of one group per input channel.
struct Convolution {
  static constexpr std::string_view name = "convolution";
  static constexpr Role role = Role::computes;
  static constexpr bool infers_partly = true;

  Window window;
  std::int64_t groups = 1;  // 0: as many as the shapes say
  GemmOptions options;
  bool winograd = false;  // see winograd.h. Resolving clears it where that cannot be

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  std::int64_t multiply_accumulates(const Operands& operands) const;
  GemmSpec product(const Operands& operands) const;
};

// Spreads each input pixel over a window of the output. The inputs are laid out as a convolution's,
// output channels first. Pads crop the full result, and negative ones extend it.
// An optional fourth input gives `output_size`, with or without the batch and channels.
struct TransposedConvolution {
  static constexpr std::string_view name = "transposed_convolution";
  static constexpr Role role = Role::computes;
  static constexpr bool infers_partly = true;

  Window window;
  std::int64_t groups = 1;
  GemmOptions options;
  Ints output_padding;  // added after the full result
  // With `same` padding the pads follow from this size (by default the input's times the stride).
  // With `given` padding only `pads_after` does.
  Ints output_size;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  std::int64_t multiply_accumulates(const Operands& operands) const;
  GemmSpec product(const Operands& operands) const;
  std::int64_t steps(const Operands& operands) const;
};

}  // namespace kvant::core
