#include "layers/layer_list.h"

#include "layers/binary.h"
#include "layers/convert.h"
#include "layers/convolution.h"
#include "layers/fake_quantize.h"
#include "layers/matmul.h"
#include "layers/merge.h"
#include "layers/normalization.h"
#include "layers/pooling.h"
#include "layers/reduce.h"
#include "layers/resize.h"
#include "layers/softmax.h"
#include "layers/unary.h"

namespace kvant::core {

const std::vector<Layer>& layer_list() {
  // clang-format off
  static const std::vector<Layer> list = {
      ArgExtreme{},
      Binary{},
      Cast{},
      Convert{},
      Convolution{},
      FakeQuantize{},
      FakeQuantizeGradients{},
      Lookup{},
      MatMul{},
      Merge{},
      Normalization{},
      Pooling{},
      Reduce{},
      Reinterpret{},
      Resize{},
      Softmax{},
      TransposedConvolution{},
      Unary{},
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
