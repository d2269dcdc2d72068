#include "backends/cuda/kernels/float_products.h"
#include "backends/cuda/steps/gemm_form.h"
#include "backends/cuda/steps/steps.h"
#include "layers/nn/matmul.h"
#include "tensor/elements.h"

namespace kvant::core::cuda {
namespace {

// Of the weights less their zero points.
Ints column_sums(const GemmForm& form, const Operand& weights) {
  Ints sums(form.columns);
  for (std::int64_t column = 0; column < form.columns; ++column) {
    sums[column] = -form.depth() * weights.quant.zero_point(column);
    for (std::int64_t term = 0; term < form.depth(); ++term)
      sums[column] +=
          load_integer(weights.dtype, weights.constant_data(), form.right_element(0, column, term));
  }
  return sums;
}

std::vector<ScaleByRange::Column> columns_of(const GemmForm& form, const Operands& operands,
                                             const Ints& sums) {
  std::vector<ScaleByRange::Column> columns(form.columns);
  for (std::int64_t column = 0; column < form.columns; ++column) {
    columns[column] = {static_cast<std::int32_t>(sums[column]),
                       operands.input(1).quant.scale(column), form.ending(operands, column).bias};
  }
  return columns;
}

}  // namespace

StepPlan plan_dynamic_matmul(const MatMul& layer, const GemmForm& form, const Operands& operands) {
  if (layer.transpose_left || !operands.input(1).constant || form.matrices() != 1) return {};
  // The same matmul from codes to sums.
  Operand unscaled = operands.input(1);
  const QuantParams& quant = operands.input(1).quant;
  unscaled.quant =
      quant.has_one_scale()
          ? QuantParams::per_tensor(1, quant.zero_point())
          : QuantParams::per_axis(quant.axis(), QuantParams::Scales(quant.scales().size(), 1),
                                  quant.zero_points());
  Operands of_codes{{Operand{{DType::int8, operands.input(0).shape}}, unscaled},
                    {Operand{{DType::int32, operands.output().shape}}}};
  const auto inner = GemmForm::of(MatMul{.transpose_right = layer.transpose_right}, of_codes);
  if (!multiplies_bytes(*inner, of_codes)) return {};
  const bool by_row = layer.options.dynamic == GemmOptions::Dynamic::per_row;
  return [=, of_codes = std::move(of_codes)](StepBuilder& step) {
    const std::int64_t count = form.rows * form.depth();
    const std::int64_t runs = by_row ? form.rows : 1;
    const Place ranges = step.scratch(runs * std::int64_t{sizeof(RunRange)});
    const Place codes = step.scratch(count);
    const Place sums = step.scratch(form.rows * form.columns * 4);
    step.launch(FindRanges{.length = static_cast<std::uint32_t>(count / runs)}, runs,
                {step.input(0), ranges});
    step.launch(QuantizeByRange{.length = Divisor(count / runs)}, count,
                {step.input(0), ranges, codes});
    step.nest(
        of_codes, [&](StepBuilder& nested) { launch_byte_gemm(nested, *inner); }, codes, sums);
    const auto columns = step.shared(step.operands().input(1),
                                     {UploadLayout::Form::column_sums, form.right_layout()},
                                     [&] { return column_sums(form, step.operands().input(1)); });
    step.launch(ScaleByRange{.columns = Divisor(form.columns),
                             .run_rows = Divisor(form.rows / runs),
                             .by_column = step.upload(columns_of(form, step.operands(), *columns)),
                             .output_scale = form.product.output().quant.scale(),
                             .output = form.kernel_output(step)},
                form.rows * form.columns, {sums, ranges, StepBuilder::output()});
  };
}

}  // namespace kvant::core::cuda
