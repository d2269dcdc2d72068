#include "layers/layer_list.h"

#include "layers/control/if.h"
#include "layers/control/loop.h"
#include "layers/detection/detection.h"
#include "layers/math/binary.h"
#include "layers/math/bitwise.h"
#include "layers/math/compare.h"
#include "layers/math/cumulative_sum.h"
#include "layers/math/determinant.h"
#include "layers/math/fourier.h"
#include "layers/math/mel_matrix.h"
#include "layers/math/random.h"
#include "layers/math/reduce.h"
#include "layers/math/top_k.h"
#include "layers/math/tree_ensemble.h"
#include "layers/math/unary.h"
#include "layers/math/unique.h"
#include "layers/nn/attention.h"
#include "layers/nn/block_matmul.h"
#include "layers/nn/convolution.h"
#include "layers/nn/filtered_resize.h"
#include "layers/nn/matmul.h"
#include "layers/nn/normalization.h"
#include "layers/nn/paged_attention.h"
#include "layers/nn/pooling.h"
#include "layers/nn/recurrent.h"
#include "layers/nn/resize.h"
#include "layers/nn/rotary_embedding.h"
#include "layers/nn/sampling.h"
#include "layers/nn/softmax.h"
#include "layers/quant/convert.h"
#include "layers/quant/fake_quantize.h"
#include "layers/quant/linear_quantization.h"
#include "layers/quant/round_float.h"
#include "layers/shape/block_shuffle.h"
#include "layers/shape/concat.h"
#include "layers/shape/gather.h"
#include "layers/shape/non_zero.h"
#include "layers/shape/pad.h"
#include "layers/shape/reshape.h"
#include "layers/shape/scatter.h"
#include "layers/shape/sequence.h"
#include "layers/shape/shape_of.h"
#include "layers/shape/slice.h"
#include "layers/shape/tile.h"
#include "layers/shape/transpose.h"
#include "layers/shape/update_cache.h"
#include "layers/shape/update_slice.h"

namespace kvant::core {

const std::vector<Layer>& layer_list() {
  // Never destroyed, since the host may load or save a model while it exits.
  // clang-format off
  static const auto& list = *new std::vector<Layer>{
      AppendPages{},
      ArgExtreme{},
      Attention{},
      BatchShuffle{},
      Binary{},
      Bitwise{},
      BlockMatMul{},
      Cast{},
      Compare{},
      Concat{},
      ConcatFromSequence{},
      Convert{},
      Convolution{},
      CumulativeSum{},
      DepthShuffle{},
      DequantizeLinear{},
      DetectionPostProcess{},
      Determinant{},
      DynamicQuantize{},
      EfficientNms{},
      Expand{},
      FakeQuantizeGradients{},
      FakeQuantize{},
      FilteredResize{},
      Fourier{},
      GatherElements{},
      GatherNd{},
      Gather{},
      GridSample{},
      If{},
      Lookup{},
      Loop{},
      MatMul{},
      MelMatrix{},
      Multinomial{},
      NonMaxSuppression{},
      NonZero{},
      Normalization{},
      Pad{},
      PagedAttention{},
      PoolingIndexes{},
      Pooling{},
      QuantizeLinear{},
      RandomNumbers{},
      Range{},
      RecurrentStep{},
      Recurrent{},
      Reduce{},
      Reinterpret{},
      Reshape{},
      Resize{},
      RoiAlign{},
      RotaryEmbedding{},
      RoundFloat{},
      Scatter{},
      Select{},
      ShapeOf{},
      ShortTimeFourier{},
      Slice{},
      Softmax{},
      SplitToSequence{},
      Split{},
      Tile{},
      TopK{},
      TransposedConvolution{},
      Transpose{},
      TreeEnsemble{},
      Unary{},
      Unique{},
      UpdateCache{},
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
