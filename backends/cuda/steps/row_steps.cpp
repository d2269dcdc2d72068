#include "backends/cuda/kernels/row_wise.h"
#include "backends/cuda/steps/describe.h"
#include "backends/cuda/steps/steps.h"
#include "layers/math/reduce.h"
#include "layers/nn/pooling.h"
#include "layers/nn/softmax.h"
#include "layers/quant/fake_quantize.h"

namespace kvant::core::cuda {
namespace {

LineTeams teams_of(const Lines& lines, const Coding& input, const TensorType& output) {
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

void launch_lines(StepBuilder& step, const Softmax& layer) {
  const Operand& output = step.signature().output();
  const Lines lines(output.shape, layer.axis,
                    layer.through_last_axis ? output.shape.rank() : layer.axis + 1);
  const auto input = step.real_input(0);
  step.launch(SoftmaxLines{teams_of(lines, input.coding, output), layer.beta, layer.logarithmic},
              lines.count(), {input.place, StepBuilder::output()});
}

void launch_lines(StepBuilder& step, const Normalization& layer) {
  const Signature& signature = step.signature();
  const Shape& shape = signature.output().shape;
  const Lines lines(shape, layer.first_axis, layer.last_axis + 1);
  const auto strides = [&](std::size_t index) {
    return broadcast_strides(signature.has_input(index) ? signature.input(index).shape : Shape(),
                             shape);
  };
  const auto input = step.real_input(0);
  const auto gain = step.real_input(1);
  const auto shift = step.real_input(2);
  step.launch(NormalizeLines{teams_of(lines, input.coding, signature.output()), layer, gain.coding,
                             shift.coding, walk_of(shape.dims(), strides(1), strides(2))},
              lines.count(), {input.place, gain.place, shift.place, StepBuilder::output()});
}

void launch_lines(StepBuilder& step, const Reduce& layer) {
  const Operand& output = step.signature().output();
  const auto input = step.real_input(0);
  FoldReals kernel{.folds = folds_of(step.signature().input(0).shape, layer.axes, input.coding,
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

void launch_lines(StepBuilder& step, const ArgExtreme& layer) {
  const Operand& output = step.signature().output();
  const auto input = step.real_input(0);
  const FindExtreme kernel{.folds = folds_of(step.signature().input(0).shape, {layer.axis},
                                             input.coding, coding_of(output)),
                           .smallest = layer.smallest,
                           .last_of_equals = layer.last_of_equals};
  step.launch(kernel, output.count(), {input.place, StepBuilder::output()});
}

// Gives the gradients if there is an input 1.
void launch_lines(StepBuilder& step, const FakeRanges& ranges) {
  const Signature& signature = step.signature();
  const Channels channels = ranges.channels(signature.output().shape);
  const auto x = step.real_input(0);
  const auto gradient = step.real_input(1);
  const FakeQuantizer* quantizers = step.upload(ranges.quantizers());
  step.launch(FakeQuantizeElements{.quantizers = quantizers,
                                   .inner = Divisor(channels.inner),
                                   .channels = Divisor(channels.count),
                                   .x = x.coding,
                                   .gradient = gradient.coding,
                                   .output = coding_of(signature.output())},
              signature.output().count(), {x.place, gradient.place, StepBuilder::output()});
  if (!signature.has_input(1)) return;
  const SumRangeGradients sums{.quantizers = quantizers,
                               .folds = folds_of({channels.outer, channels.count, channels.inner},
                                                 {0, 2}, x.coding, coding_of(signature.output(1))),
                               .gradient = gradient.coding,
                               .max_output = coding_of(signature.output(2))};
  step.launch(sums, channels.count,
              {x.place, gradient.place, StepBuilder::output(1), StepBuilder::output(2)});
}

template <class Attributes>
StepPlan lines_plan(const Attributes& attributes) {
  return [attributes](StepBuilder& step) { launch_lines(step, attributes); };
}

}  // namespace

StepPlan plan_sum_of_codes(const Signature& signature, const Shape& shape, const Ints& axes,
                           bool averages, const Coding& output) {
  const Operand& input = signature.input(0);
  SumCodes kernel{.folds = folds_of(shape, axes, coding_of(input), output)};
  const std::int64_t length = kernel.folds.length;
  if (length << bits_of(input.dtype) > INT32_MAX) return {};
  kernel.multiplier = average_multiplier(input, signature.output(), averages ? length : 1);
  return [kernel](StepBuilder& step) {
    step.launch(kernel, step.signature().output().count(), {step.input(0), StepBuilder::output()});
  };
}

StepPlan plan_lines(const Layer& layer, const Signature& signature) {
  if (const auto* softmax = layer.as<Softmax>()) return lines_plan(*softmax);
  if (const auto* normalization = layer.as<Normalization>()) return lines_plan(*normalization);
  if (const auto* fake = layer.as<FakeQuantize>()) return lines_plan(fake->ranges);
  if (const auto* gradients = layer.as<FakeQuantizeGradients>())
    return lines_plan(gradients->ranges);
  if (!signature.has_input(0) || !signature.input(0).is_real()) return {};
  if (const auto* extreme = layer.as<ArgExtreme>()) return lines_plan(*extreme);
  const auto* reduce = layer.as<Reduce>();
  if (reduce == nullptr) return {};
  const bool averages = reduce->kind == Reduce::Kind::mean;
  if ((averages || reduce->kind == Reduce::Kind::sum) && signature.input(0).is_narrow_codes() &&
      signature.output().is_narrow_codes()) {
    return plan_sum_of_codes(signature, signature.input(0).shape, reduce->axes, averages,
                             coding_of(signature.output()));
  }
  return lines_plan(*reduce);
}

}  // namespace kvant::core::cuda
