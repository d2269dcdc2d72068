#include "backends/cuda/kernels/frames.h"

#include "backends/cuda/kernels/threads.h"
#include "tensor/elements.h"

namespace kvant::core::cuda {
namespace {

KVANT_DEVICE float sample_component(const FramePlan& plan, const Component& part, int x, int y) {
  const Neighbours columns = neighbours_of(plan.columns, part.column_shift, x);
  const Neighbours rows = neighbours_of(plan.rows, part.row_shift, y);
  const std::uint32_t weight = row_weight(rows);
  const auto blended = [&](int column) {
    const std::uint8_t* top = part.start + rows.first * part.stride + column * part.step;
    return static_cast<float>(*top * (whole_row_weight - weight) +
                              top[rows.distance * part.stride] * weight);
  };
  return blend_across(blended(columns.first), blended(columns.first + columns.distance),
                      columns.share);
}

KVANT_DEVICE Color color_at(const FramePlan& plan, int x, int y) {
  if (x < plan.columns.first_output || x >= plan.columns.end_output || y < plan.rows.first_output ||
      y >= plan.rows.end_output)
    return {plan.padding, plan.padding, plan.padding};
  const Components& parts = plan.components;
  const float first = sample_component(plan, parts.list[0], x, y);
  if (parts.count == 1) return {first, first, first};
  if (parts.is_yuv && plan.channels == 1) return {plan.matrix.grey(first)};
  const Color color{first, sample_component(plan, parts.list[1], x, y),
                    sample_component(plan, parts.list[2], x, y)};
  if (parts.is_yuv) return plan.matrix.rgb(color);
  return plan.channels == 3 ? color : Color{grey_of(color)};
}

}  // namespace

KVANT_DEVICE void run(const ResampleFrame& kernel, const Addresses& addresses,
                      std::uint32_t pixel) {
  const FramePlan& plan = kernel.plan;
  const Color color =
      color_at(plan, static_cast<int>(pixel) % plan.width, static_cast<int>(pixel) / plan.width);
  void* data = static_cast<std::uint8_t*>(addresses.at[0]) + kernel.offset;
  const auto store = [&](int channel, const ChannelLevels& levels, float value) {
    const std::int64_t place = plan.channels_first ? std::int64_t{kernel.count} * channel + pixel
                                                   : std::int64_t{pixel} * plan.channels + channel;
    const float steps = levels.steps(value);
    if (kernel.gives_floats) return store_float(plan.dtype, data, place, steps);
    store_integer(plan.dtype, data, place, plan.rounding(steps));
  };
  const bool swapped = plan.bgr && plan.channels == 3;
  store(0, plan.levels[0], swapped ? color.third : color.first);
  if (plan.channels == 1) return;
  store(1, plan.levels[1], color.second);
  store(2, plan.levels[2], swapped ? color.first : color.third);
}
KVANT_KERNEL(ResampleFrame)

}  // namespace kvant::core::cuda
