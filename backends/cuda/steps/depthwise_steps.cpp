#include "backends/cuda/steps/describe.h"
#include "backends/cuda/steps/signed_bytes.h"
#include "tensor/elements.h"

namespace kvant::core::cuda {
namespace {

struct DepthwiseWeights {
  Bytes on_device;
  std::vector<std::uint32_t> column_sums;
};

// Centred, as [group of `together` taps, padded column, tap].
auto depthwise_weights(StepBuilder& step, const GemmForm& form, std::int64_t together) {
  const Operand& right = step.operands().input(1);
  return step.shared(right, {UploadLayout::Form::depthwise, {together}}, [&] {
    const std::int64_t columns = form.product.layout().columns;
    const std::int64_t padded_columns = round_up(columns, 4);
    std::vector<std::int16_t> centred(round_up(form.depth(), together) * padded_columns);
    std::vector<std::uint32_t> sums(columns);
    for (std::int64_t column = 0; column < columns; ++column) {
      for (std::int64_t tap = 0; tap < form.depth(); ++tap) {
        const auto weight = static_cast<std::int16_t>(
            load_integer(right.dtype, right.constant_data(), column * form.depth() + tap) -
            right.quant.zero_point(column));
        centred[(tap / together * padded_columns + column) * together + tap % together] = weight;
        sums[column] += weight;
      }
    }
    return DepthwiseWeights{
        step.device().upload(centred.data(), centred.size() * sizeof(std::int16_t)), sums};
  });
}

// `zero_point` is the left operand's, unless the kernel subtracts it.
const ColumnEnding* depthwise_endings(StepBuilder& step, const GemmForm& form,
                                      const DepthwiseWeights& weights, std::uint32_t zero_point) {
  std::vector<ColumnEnding> endings(round_up(std::ssize(weights.column_sums), 4));
  for (std::int64_t column = 0; column < std::ssize(weights.column_sums); ++column) {
    endings[column] = column_ending(form, step.operands(), column);
    endings[column].offset -= zero_point * weights.column_sums[column];
  }
  return step.upload(endings);
}

template <int Size>
void launch_square(StepBuilder& step, const GemmForm& form) {
  const TensorType& left = form.product.left();
  const auto weights = depthwise_weights(step, form, 2);
  const SquareDepthwise<Size> kernel{
      .columns = Rows::of(form.product.layout().columns),
      .window = window_of(form.geometry, false).plane,
      .flip = in_each_byte(sign_shift(left)),
      .padding = in_each_byte(left.quant.zero_point()),
      .weights = weights->on_device.as<std::int16_t>(),
      .requantizations = depthwise_endings(step, form, *weights, signed_zero_point(left)),
      .output = form.kernel_output(step)};
  step.launch(kernel, form.rows * kernel.columns.runs.value(),
              {step.input(0), StepBuilder::output()});
}

}  // namespace

void launch_depthwise(StepBuilder& step, const GemmForm& form) {
  const std::int64_t columns = form.product.layout().columns;
  const std::int64_t size = form.geometry.axes[1].size;
  if (!form.is_transposed && form.columns == 1 && columns % 4 == 0 &&
      form.geometry.axes[2].size == size) {
    if (size == 3) return launch_square<3>(step, form);
    if (size == 5) return launch_square<5>(step, form);
  }
  const auto weights = depthwise_weights(step, form, 1);
  const DepthwiseGemm kernel{.columns = Rows::of(columns),
                             .multiplier = Divisor(form.columns),
                             .channels = static_cast<std::uint32_t>(form.left_pixel_stride),
                             .window = window_of(form.geometry, form.is_transposed).plane,
                             .input = coding_of(form.product.left()),
                             .weights = weights->on_device.as<std::int16_t>(),
                             .requantizations = depthwise_endings(step, form, *weights, 0),
                             .output = form.kernel_output(step)};
  step.launch(kernel, form.rows * kernel.columns.runs.value(),
              {step.input(0), StepBuilder::output()});
}

}  // namespace kvant::core::cuda
