#include <algorithm>
#include <utility>

#include "backends/cuda/kernels/sampling.h"
#include "backends/cuda/steps/describe.h"
#include "backends/cuda/steps/steps.h"
#include "layers/nn/pooling.h"
#include "layers/shape/gather.h"

namespace kvant::core::cuda {
namespace {

bool averages_codes(const Pooling& layer, const Operands& operands) {
  return layer.kind == Pooling::Kind::average && operands.input(0).is_narrow_codes() &&
         operands.output().is_narrow_codes();
}

void launch_pool(StepBuilder& step, const Pooling& layer, const WindowGeometry& geometry) {
  const Operands& operands = step.operands();
  const Operand& output = operands.output();
  const auto input = step.real_input(0);
  const bool of_codes = averages_codes(layer, operands);
  Pool kernel{.channels = Rows::of(output.shape[-1]),
              .window = window_of(geometry),
              .input = input.coding,
              .output = coding_of(output, of_codes ? layer.clamp : Clamp{}),
              .limits = limits_of(layer.clamp),
              .image_pixels = Divisor(geometry.output_pixels())};
  if (layer.kind == Pooling::Kind::average) {
    std::vector<float> factors(geometry.output_pixels());
    for (std::int64_t pixel = 0; pixel < std::ssize(factors); ++pixel) {
      const std::int64_t count = layer.divisor(geometry, pixel);
      factors[pixel] = of_codes ? average_multiplier(operands.input(0), output, count)
                                : static_cast<float>(count);
    }
    kernel.kind = of_codes ? Pool::Kind::average_of_codes : Pool::Kind::average;
    kernel.factors = step.upload(factors);
  }
  step.launch(kernel, runs_in(kernel.channels, output.count()),
              {input.place, StepBuilder::output()});
}

StepPlan plan_pooling(const Pooling& layer, const Operands& operands) {
  const Operand& input = operands.input(0);
  const WindowGeometry geometry = layer.window.geometry(input.shape, operands.output().shape);
  const bool is_global =
      std::all_of(geometry.axes.begin(), geometry.axes.end(), [](const WindowAxis& axis) {
        return axis.size == axis.input && axis.dilation == 1 && axis.output == 1 &&
               axis.pad_before == 0;
      });
  if (is_global && averages_codes(layer, operands)) {
    return plan_sum_of_codes(operands, {input.shape[0], geometry.input_pixels(), input.shape[-1]},
                             {1}, true, coding_of(operands.output(), layer.clamp));
  }
  // The kernel visits the padding too, and sums of 16-bit codes must fit 32 bits.
  constexpr std::int64_t most_taps = 1 << 15;
  if (geometry.taps() > most_taps || !fits_kernels(geometry)) return {};
  return [layer, geometry](StepBuilder& step) { launch_pool(step, layer, geometry); };
}

// What a `Resample` does, before its samples are on the device.
struct Resampling {
  Shape input;
  Shape output;
  std::vector<std::vector<ResizeSample>> samples;  // by axis; none for one that stays
  bool interpolates = false;
  Resample kernel;  // with its codings
};

void launch_resampling(StepBuilder& step, const Resampling& plan) {
  Resample kernel = plan.kernel;
  int row_axis = plan.output.rank();
  while (row_axis > 0 && plan.samples[row_axis - 1].empty()) --row_axis;
  const Ints sizes(plan.output.dims().begin(), plan.output.dims().begin() + row_axis);
  Ints strides = plan.input.strides();
  strides.resize(row_axis);
  for (int axis = 0, used = 0; axis < row_axis; ++axis) {
    if (plan.samples[axis].empty()) continue;
    kernel.axes[used++] = {
        .samples = step.upload(plan.samples[axis]),
        .reads = plan.interpolates ? 2 : 1,
        .inner_rows = Divisor(plan.output.count(axis + 1, row_axis)),
        .size = Divisor(sizes[axis]),
        .input_stride = static_cast<std::uint32_t>(std::exchange(strides[axis], 0))};
  }
  kernel.rows = Rows::of(plan.output.count(row_axis, plan.output.rank()));
  kernel.row_starts = walk_of(sizes, strides);
  step.launch(kernel, runs_in(kernel.rows, plan.output.count()),
              {step.input(0), StepBuilder::output()});
}

// With `keeps_bits`, elements are copied as they are.
StepPlan plan_resampling(Resampling plan, const Operands& operands, bool keeps_bits) {
  const Operand& input = operands.input(0);
  const Operand& output = operands.output();
  const auto changed = std::count_if(plan.samples.begin(), plan.samples.end(),
                                     [](const auto& list) { return !list.empty(); });
  if (!input.quant.has_one_scale() || changed > Resample::most_axes ||
      (keeps_bits && bits_of(input.dtype) > 32))
    return {};
  Resample& kernel = plan.kernel;
  kernel.input = coding_of(input);
  kernel.output = coding_of(output);
  if (keeps_bits) {
    // A float holds a narrow integer exactly, and is not changed by being loaded and stored.
    const int bits = bits_of(input.dtype);
    const DType narrow = bits == 8 ? DType::uint8 : DType::uint16;
    kernel.input = kernel.output = coding_of({bits == 32 ? DType::float32 : narrow});
    kernel.scales_codes = bits < 32;
  } else if (plan.interpolates && input.is_narrow_codes() && output.is_narrow_codes()) {
    kernel.input.quantize.scale = 1;
    kernel.scales_codes = true;
    kernel.multiplier = Resize::code_multiplier(input, output);
  }
  return [plan = std::move(plan)](StepBuilder& step) { launch_resampling(step, plan); };
}

StepPlan plan_resize(const Resize& layer, const Operands& operands) {
  const Operand& input = operands.input(0);
  Resampling plan{input.shape, operands.output().shape, {}, layer.mode == Resize::Mode::linear};
  plan.samples.resize(input.shape.rank());
  for (int axis = 0; axis < input.shape.rank(); ++axis) {
    if (layer.touches(input.shape, axis)) plan.samples[axis] = layer.samples(input.shape, axis);
  }
  const bool keeps_bits =
      !plan.interpolates && input.same_encoding(operands.output()) && !is_float(input.dtype);
  return plan_resampling(std::move(plan), operands, keeps_bits);
}

// Only with constant indexes: a kernel has no way to report one that is out of range.
StepPlan plan_gather(const Gather& layer, const Operands& operands) {
  const std::optional<Tensor>& indexes = operands.input(1).constant;
  if (!indexes || layer.batch_dims != 0) return {};
  const AxisRows lines(operands.input(0).shape, layer.axis);
  Resampling plan{{lines.outer, lines.length, lines.inner},
                  {lines.outer, indexes->count(), lines.inner}};
  plan.samples.resize(3);
  for (const std::int64_t index : indexes->to_ints()) {
    if (index < (layer.wraps ? -lines.length : 0) || index >= lines.length) return {};
    plan.samples[1].push_back(
        {static_cast<std::int32_t>(index < 0 ? index + lines.length : index)});
  }
  return plan_resampling(std::move(plan), operands,
                         operands.input(0).same_encoding(operands.output()));
}

}  // namespace

StepPlan plan_sampling(const Layer& layer, const Operands& operands) {
  if (const auto* pooling = layer.as<Pooling>()) return plan_pooling(*pooling, operands);
  if (const auto* resize = layer.as<Resize>()) return plan_resize(*resize, operands);
  if (const auto* gather = layer.as<Gather>()) return plan_gather(*gather, operands);
  return {};
}

}  // namespace kvant::core::cuda
