#include "layers/layer_list.h"

#include "layers/binary.h"
#include "layers/block_shuffle.h"
#include "layers/compare.h"
#include "layers/concat.h"
#include "layers/convert.h"
#include "layers/convolution.h"
#include "layers/cumulative_sum.h"
#include "layers/detection.h"
#include "layers/fake_quantize.h"
#include "layers/filled.h"
#include "layers/filtered_resize.h"
#include "layers/float64.h"
#include "layers/gather.h"
#include "layers/linear_quantization.h"
#include "layers/loop.h"
#include "layers/matmul.h"
#include "layers/merge.h"
#include "layers/normalization.h"
#include "layers/pad.h"
#include "layers/pooling.h"
#include "layers/recurrent.h"
#include "layers/reduce.h"
#include "layers/reshape.h"
#include "layers/resize.h"
#include "layers/scatter.h"
#include "layers/sequence.h"
#include "layers/shape_of.h"
#include "layers/slice.h"
#include "layers/softmax.h"
#include "layers/tile.h"
#include "layers/top_k.h"
#include "layers/transpose.h"
#include "layers/unary.h"
#include "layers/update_slice.h"

namespace kvant::core {

const std::vector<Layer>& layer_list() {
  // Never destroyed, since the host may load or save a model while it exits.
  // clang-format off
  static const auto& list = *new std::vector<Layer>{
      ArgExtreme{},
      BatchShuffle{},
      Binary{},
      Cast{},
      Compare{},
      Concat{},
      ConcatFromSequence{},
      Convert{},
      Convolution{},
      CumulativeSum{},
      Float64{},
      DepthShuffle{},
      DequantizeLinear{},
      DetectionPostProcess{},
      DynamicQuantize{},
      Expand{},
      FakeQuantizeGradients{},
      FakeQuantize{},
      Filled{},
      FilteredResize{},
      GatherElements{},
      GatherNd{},
      Gather{},
      Lookup{},
      Loop{},
      MatMul{},
      Merge{},
      NonMaxSuppression{},
      NonZero{},
      Normalization{},
      Pad{},
      Pooling{},
      QuantizeLinear{},
      Range{},
      RecurrentStep{},
      Recurrent{},
      Reduce{},
      Reinterpret{},
      Reshape{},
      Resize{},
      Scatter{},
      Select{},
      ShapeOf{},
      Slice{},
      Softmax{},
      SplitToSequence{},
      Split{},
      Tile{},
      TopK{},
      TransposedConvolution{},
      Transpose{},
      Unary{},
      UpdateSlice{},
  };
  // clang-format on
  return list;
}

std::optional<Layer> layer_named(std::string_view name) {
  for (const Layer& layer : layer_list()) {
    if (layer.name() == name) return layer;
  }
  return std::nullopt;
}

}  // namespace kvant::core
