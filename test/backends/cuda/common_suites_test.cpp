#include "layers/math/compare.h"
#include "layers/math/reduce.h"
#include "layers/nn/convolution.h"
#include "layers/nn/recurrent.h"
#include "layers/nn/sampling.h"
#include "layers/quant/convert.h"
#include "layers/quant/linear_quantization.h"
#include "layers/shape/gather.h"
#include "runtime/cuda_module.h"
#include "test/backends/backend_suite.h"
#include "test/runtime/functions/fake_quantize_suite.h"

namespace kvant::core::testing {
namespace {

bool may_leave(const Layer& layer, const Operands& operands) {
  if (layer.as<Gather>() != nullptr && !operands.input(1).constant) return true;
  if (layer.as<Recurrent>() != nullptr || layer.as<Select>() != nullptr) return true;
  if (layer.as<GridSample>() != nullptr || layer.as<RoiAlign>() != nullptr) return true;
  if (layer.as<Compare>() != nullptr || layer.as<Cast>() != nullptr) return true;
  if (layer.as<DynamicQuantize>() != nullptr) return true;
  if (const auto* convolution = layer.as<Convolution>()) {
    if (convolution->winograd || (operands.has_input(2) && !operands.input(2).constant))
      return true;
  }
  if (const GemmOptions* options = layer.gemm_options()) {
    const Operand& right = operands.input(1);
    const bool has_one_matrix =
        layer.name() == "matmul" && right.constant && right.shape.rank() <= 2;
    return options->dynamic != GemmOptions::Dynamic::off && !has_one_matrix;
  }
  if (layer.as<ArgExtreme>() != nullptr) return !operands.input(0).is_real();
  // A plain copy is not worth a turn of the device.
  return layer.as<Convert>() != nullptr && operands.input(0).same_encoding(operands.output());
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(Cuda, FakeQuantization, ::testing::Values("cuda"));

INSTANTIATE_TEST_SUITE_P(Cuda, BackendSuite,
                         ::testing::Values(BackendUnderTest{
                             "cuda", [] { return make_cuda_backend({}); }, may_leave}),
                         ::testing::PrintToStringParamName());

}  // namespace kvant::core::testing
