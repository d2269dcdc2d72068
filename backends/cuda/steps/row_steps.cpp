#include "backends/cuda/kernels/row_wise.h"
#include "backends/cuda/steps/describe.h"
#include "backends/cuda/steps/steps.h"
#include "layers/math/reduce.h"
#include "layers/nn/pooling.h"
#include "layers/nn/softmax.h"
#include "layers/quant/fake_quantize.h"

namespace kvant::core::cuda {
namespace {

RowTeams teams_of(const AxisRows& lines, const Coding& input, const TensorType& output) {
  return {.length = static_cast<std::uint32_t>(lines.length),
          .inner = Divisor(lines.inner),
          .input = input,
          .output = coding_of(output)};
}

Folds folds_of(const Shape& shape, const Ints& axes, const Coding& input, const Coding& output) {
  Ints kept = shape.dims();
  Ints folded(shape.rank(), 1);
  for (const std::int64_t axis : axes) std::swap(kept[axis], folded[axis]);
  return {.starts = walk_of(kept, shape.strides()),
          .terms = walk_of(folded, shape.strides()),
          .length = static_cast<std::uint32_t>(Shape(folded).count()),
          .input = input,
          .output = output};
}

void launch_rows(StepBuilder& step, const Softmax& layer) {
  const Operand& output = step.operands().output();
  const AxisRows lines(output.shape, layer.axis,
                       layer.through_last_axis ? output.shape.rank() : layer.axis + 1);
  const auto input = step.real_input(0);
  step.launch(SoftmaxRows{teams_of(lines, input.coding, output), layer.beta, layer.logarithmic},
              lines.count(), {input.place, StepBuilder::output()});
}

void launch_rows(StepBuilder& step, const Normalization& layer) {
  const Operands& operands = step.operands();
  const Shape& shape = operands.output().shape;
  const AxisRows lines(shape, layer.first_axis, layer.last_axis + 1);
  const auto strides = [&](std::size_t index) {
    return broadcast_strides(operands.has_input(index) ? operands.input(index).shape : Shape(),
                             shape);
  };
  const auto input = step.real_input(0);
  const auto gain = step.real_input(1);
  const auto shift = step.real_input(2);
  step.launch(NormalizeRows{teams_of(lines, input.coding, operands.output()), layer, gain.coding,
                            shift.coding, walk_of(shape.dims(), strides(1), strides(2))},
              lines.count(), {input.place, gain.place, shift.place, StepBuilder::output()});
}

void launch_rows(StepBuilder& step, const Reduce& layer) {
  const Operand& output = step.operands().output();
  const auto input = step.real_input(0);
  FoldFloats kernel{.folds = folds_of(step.operands().input(0).shape, layer.axes, input.coding,
                                      coding_of(output))};
  if (layer.kind == Reduce::Kind::mean) {
    kernel.divisor = static_cast<float>(kernel.folds.length);
  } else if (layer.kind == Reduce::Kind::product) {
    kernel.op = BinaryOp::multiply;
    kernel.start = 1;
  } else if (layer.kind != Reduce::Kind::sum) {
    kernel.op = layer.kind == Reduce::Kind::max ? BinaryOp::maximum : BinaryOp::minimum;
    kernel.start = layer.kind == Reduce::Kind::max ? -infinity : infinity;
  }
  step.launch(kernel, output.count(), {input.place, StepBuilder::output()});
}

void launch_rows(StepBuilder& step, const ArgExtreme& layer) {
  const Operand& output = step.operands().output();
  const auto input = step.real_input(0);
  const FindExtreme kernel{.folds = folds_of(step.operands().input(0).shape, {layer.axis},
                                             input.coding, coding_of(output)),
                           .smallest = layer.smallest,
                           .last_of_equals = layer.last_of_equals};
  step.launch(kernel, output.count(), {input.place, StepBuilder::output()});
}

// Gives the gradients if there is an input 1.
void launch_rows(StepBuilder& step, const FakeRanges& ranges) {
  const Operands& operands = step.operands();
  const Channels channels = ranges.channels(operands.output().shape);
  const auto x = step.real_input(0);
  const auto gradient = step.real_input(1);
  const FakeQuantizer* quantizers = step.upload(ranges.quantizers());
  step.launch(FakeQuantizeElements{.quantizers = quantizers,
                                   .inner = Divisor(channels.inner),
                                   .channels = Divisor(channels.count),
                                   .x = x.coding,
                                   .gradient = gradient.coding,
                                   .output = coding_of(operands.output())},
              operands.output().count(), {x.place, gradient.place, StepBuilder::output()});
  if (!operands.has_input(1)) return;
  const SumRangeGradients sums{.quantizers = quantizers,
                               .folds = folds_of({channels.outer, channels.count, channels.inner},
                                                 {0, 2}, x.coding, coding_of(operands.output(1))),
                               .gradient = gradient.coding,
                               .max_output = coding_of(operands.output(2))};
  step.launch(sums, channels.count,
              {x.place, gradient.place, StepBuilder::output(1), StepBuilder::output(2)});
}

template <class Attributes>
StepPlan rows_plan(const Attributes& attributes) {
  return [attributes](StepBuilder& step) { launch_rows(step, attributes); };
}

}  // namespace

StepPlan plan_sum_of_codes(const Operands& operands, const Shape& shape, const Ints& axes,
                           bool averages, const Coding& output) {
  const Operand& input = operands.input(0);
  SumCodes kernel{.folds = folds_of(shape, axes, coding_of(input), output)};
  const std::int64_t length = kernel.folds.length;
  if (length << bits_of(input.dtype) > INT32_MAX) return {};
  kernel.multiplier = average_multiplier(input, operands.output(), averages ? length : 1);
  return [kernel](StepBuilder& step) {
    step.launch(kernel, step.operands().output().count(), {step.input(0), StepBuilder::output()});
  };
}

StepPlan plan_rows(const Layer& layer, const Operands& operands) {
  if (const auto* softmax = layer.as<Softmax>()) return rows_plan(*softmax);
  if (const auto* normalization = layer.as<Normalization>()) return rows_plan(*normalization);
  if (const auto* fake = layer.as<FakeQuantize>()) return rows_plan(fake->ranges);
  if (const auto* gradients = layer.as<FakeQuantizeGradients>())
    return rows_plan(gradients->ranges);
  if (!operands.has_input(0) || !operands.input(0).is_real()) return {};
  if (const auto* extreme = layer.as<ArgExtreme>()) return rows_plan(*extreme);
  const auto* reduce = layer.as<Reduce>();
  if (reduce == nullptr) return {};
  const bool averages = reduce->kind == Reduce::Kind::mean;
  if ((averages || reduce->kind == Reduce::Kind::sum) && operands.input(0).is_narrow_codes() &&
      operands.output().is_narrow_codes()) {
    return plan_sum_of_codes(operands, operands.input(0).shape, reduce->axes, averages,
                             coding_of(operands.output()));
  }
  return rows_plan(*reduce);
}

}  // namespace kvant::core::cuda
