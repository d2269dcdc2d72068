#include "backends/cuda/kernels/float_products.h"
#include "backends/cuda/steps/describe.h"
#include "backends/cuda/steps/gemm_form.h"
#include "backends/cuda/steps/steps.h"
#include "layers/nn/convolution.h"
#include "tensor/elements.h"

namespace kvant::core::cuda {
namespace {

// Constant weights as [matrix, term, column], so that neighbouring threads read neighbours:
// centred integers for an exact sum, and otherwise floats.
Tensor arrange_weights(const GemmForm& form, const Operand& weights, DType dtype) {
  std::vector<float> floats(is_float(dtype) ? weights.count() : 0);
  if (is_float(dtype)) weights.read_floats(weights.constant_data(), floats.data());
  Tensor arranged(dtype, weights.shape);
  for (std::int64_t matrix = 0, place = 0; matrix < form.matrices(); ++matrix) {
    for (std::int64_t term = 0; term < form.depth(); ++term) {
      for (std::int64_t column = 0; column < form.columns; ++column, ++place) {
        const std::int64_t from = form.right_element(matrix, column, term);
        if (is_float(dtype)) {
          arranged.data<float>()[place] = floats[from];
        } else {
          store_integer(dtype, arranged.data(), place,
                        load_integer(weights.dtype, weights.constant_data(), from) -
                            weights.quant.zero_point(form.output_column(matrix, column)));
        }
      }
    }
  }
  return arranged;
}

Place place_plain_right(StepBuilder& step, const GemmForm& form, PlainGemm& kernel) {
  const Operand& right = step.operands().input(1);
  kernel.right_matrix_stride = static_cast<std::uint32_t>(form.columns * form.depth());
  if (!right.constant) {
    kernel.right = coding_of(right);
    kernel.right_column_stride = static_cast<std::uint32_t>(form.right_column_stride);
    kernel.right_term_stride = static_cast<std::uint32_t>(form.right_term_stride);
    return step.input(1);
  }
  const DType centred = bits_of(right.dtype) <= 8 ? DType::int16 : DType::int32;
  const DType dtype = kernel.is_exact ? centred : DType::float32;
  kernel.right = coding_of({dtype});
  kernel.right_column_stride = 1;
  kernel.right_term_stride = static_cast<std::uint32_t>(form.columns);
  const auto weights =
      step.shared(right, {UploadLayout::Form::by_term, form.right_layout(), dtype}, [&] {
        const Tensor arranged = arrange_weights(form, right, dtype);
        return step.device().upload(arranged.data(), arranged.bytes().size());
      });
  return {.address = weights->data()};
}

void launch_plain_gemm(StepBuilder& step, const GemmForm& form) {
  std::vector<PlainGemm::Ending> requantizations(form.product.layout().columns);
  for (std::int64_t column = 0; column < std::ssize(requantizations); ++column) {
    const Requantization ending = form.ending(step.operands(), column);
    requantizations[column] = {ending.integer_bias, ending.multiplier, ending.bias};
  }
  const auto left = step.real_input(0);
  PlainGemm kernel{.items = form.kernel_items(),
                   .rows = Divisor(form.rows),
                   .columns = Divisor(form.columns),
                   .window = window_of(form.geometry, form.is_transposed),
                   .is_exact = form.product.is_exact(),
                   .left = left.coding,
                   .left_term_stride = static_cast<std::uint32_t>(form.left_term_stride),
                   .requantizations = step.upload(requantizations),
                   .item_endings = static_cast<std::uint32_t>(form.output_column(1, 0)),
                   .output = form.kernel_output(step)};
  const Place right = place_plain_right(step, form, kernel);
  const std::vector places = {left.place, right, StepBuilder::output()};
  const auto is_float32 = [](const Coding& coding) { return coding.dtype == DType::float32; };
  if (!form.is_matmul || min(form.rows, form.columns) < FloatTiles::slice ||
      !is_float32(kernel.left) || !is_float32(kernel.right) || !is_float32(kernel.output.coding))
    return step.launch(kernel, form.product.output().count(), places);
  const std::int64_t down = divide_up(form.rows, std::int64_t{FloatTiles::side});
  const std::int64_t across = divide_up(form.columns, std::int64_t{FloatTiles::side});
  step.launch_blocks(FloatTiles{kernel, Divisor(down), Divisor(across)},
                     form.items.count() * down * across, places, FloatTiles::shared_bytes);
}

}  // namespace

StepPlan plan_gemm(const Layer& layer, const Operands& operands) {
  if (const auto* convolution = layer.as<Convolution>(); convolution && convolution->winograd)
    return {};
  std::optional<GemmForm> form = GemmForm::of(layer, operands);
  if (!form || !fits_kernels(form->geometry)) return {};
  // The endings are computed once, on the host.
  const GemmSpec& product = form->product;
  if ((product.has_bias() && !operands.input(2).constant) ||
      (product.is_exact() && !product.left().quant.has_one_scale())) {
    return {};
  }
  if (product.is_dynamic())
    return form->is_matmul ? plan_dynamic_matmul(*layer.as<MatMul>(), *form, operands) : StepPlan{};
  const auto launch = multiplies_bytes(*form, operands) ? launch_byte_gemm : launch_plain_gemm;
  return [launch, form = std::move(*form)](StepBuilder& step) { launch(step, form); };
}

bool takes_fused_table(const Layer& layer, const Operands& operands) {
  const std::optional<GemmForm> form = GemmForm::of(layer, operands);
  return form && multiplies_bytes(*form, operands) && operands.output().is_byte_codes();
}

}  // namespace kvant::core::cuda
