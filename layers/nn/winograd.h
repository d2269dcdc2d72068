#pragma once

#include "layers/nn/convolution.h"
#include "tensor/winograd.h"

// A float convolution in tiles. Inputs and weights are transformed down and then across. Each point
// of a tile is one chain of fused multiply-adds over the channels, plus zero. The sums are
// transformed across and then down, and the bias is added last. An axis of one tap has no
// transform.
namespace kvant::core {

// Tiles along one axis. With a dilation, so many tiles lie interleaved.
struct TiledAxis : WindowAxis {
  int points() const { return size == 1 ? 1 : winograd::points; }
  int outputs() const { return winograd::outputs_of(static_cast<int>(size)); }
  std::int64_t tiles() const {
    const std::int64_t period = outputs() * dilation;
    return output / period * dilation + min(output % period, dilation);
  }
  std::int64_t output_of(std::int64_t tile, int index) const {
    return (tile / dilation * outputs() + index) * dilation + tile % dilation;
  }
  std::int64_t input_of(std::int64_t tile, int point) const {
    return output_of(tile, point) - pad_before;
  }
};

// Whether the layer could be computed so. It needs only the weights' shape.
bool may_use_winograd(const Convolution& layer, const Operands& operands);
Kernel winograd_reference(const Convolution& layer, const Operands& operands);

}  // namespace kvant::core
