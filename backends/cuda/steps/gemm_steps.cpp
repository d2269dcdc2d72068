#include "backends/cuda/steps/describe.h"
#include "backends/cuda/steps/gemm_form.h"
#include "backends/cuda/steps/steps.h"
#include "tensor/elements.h"

namespace kvant::core::cuda {
namespace {

// Constant weights as [matrix, term, column], so that neighbouring threads read neighbours:
// centred integers for an exact sum, and otherwise floats.
Tensor arrange_weights(const ProductForm& form, const Operand& weights, DType dtype) {
  std::vector<float> reals(is_float(dtype) ? weights.count() : 0);
  if (is_float(dtype)) weights.read_reals(weights.constant_data(), reals.data());
  Tensor arranged(dtype, weights.shape);
  for (std::int64_t matrix = 0, place = 0; matrix < form.matrices(); ++matrix) {
    for (std::int64_t term = 0; term < form.depth(); ++term) {
      for (std::int64_t column = 0; column < form.columns; ++column, ++place) {
        const std::int64_t from = form.right_element(matrix, column, term);
        if (is_float(dtype)) {
          arranged.data<float>()[place] = reals[from];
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

Place place_plain_right(StepBuilder& step, const ProductForm& form, PlainProduct& kernel) {
  const Operand& right = step.signature().input(1);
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

void launch_plain_product(StepBuilder& step, const ProductForm& form) {
  std::vector<PlainProduct::Ending> endings(form.product.layout().columns);
  for (std::int64_t column = 0; column < std::ssize(endings); ++column) {
    const SumEnding ending = form.ending(step.signature(), column);
    endings[column] = {ending.integer_bias, ending.multiplier, ending.bias};
  }
  const auto left = step.real_input(0);
  PlainProduct kernel{.items = form.kernel_items(),
                      .rows = Divisor(form.rows),
                      .columns = Divisor(form.columns),
                      .window = window_of(form.geometry, form.is_transposed),
                      .is_exact = form.product.is_exact(),
                      .left = left.coding,
                      .left_term_stride = static_cast<std::uint32_t>(form.left_term_stride),
                      .endings = step.upload(endings),
                      .item_endings = static_cast<std::uint32_t>(form.output_column(1, 0)),
                      .output = form.kernel_output(step)};
  const Place right = place_plain_right(step, form, kernel);
  step.launch(kernel, form.product.output().count(), {left.place, right, StepBuilder::output()});
}

}  // namespace

StepPlan plan_product(const Layer& layer, const Signature& signature) {
  std::optional<ProductForm> form = ProductForm::of(layer, signature);
  if (!form || !fits_kernels(form->geometry)) return {};
  // The endings are computed once, on the host.
  const Product& product = form->product;
  if (product.is_dynamic() || (product.has_bias() && !signature.input(2).constant) ||
      (product.is_exact() && !product.left().quant.has_one_scale())) {
    return {};
  }
  const auto launch =
      multiplies_bytes(*form, signature) ? launch_byte_product : launch_plain_product;
  return [launch, form = std::move(*form)](StepBuilder& step) { launch(step, form); };
}

bool takes_fused_table(const Layer& layer, const Signature& signature) {
  const std::optional<ProductForm> form = ProductForm::of(layer, signature);
  return form && multiplies_bytes(*form, signature) && signature.output().is_byte_codes();
}

}  // namespace kvant::core::cuda
