#include "backends/cuda/kernels/frames.h"

#include "backends/cuda/kernels/threads.h"
#include "tensor/elements.h"

namespace kvant::core::cuda {
namespace {

struct Colour {
  float first = 0;
  float second = 0;
  float third = 0;
};

KVANT_DEVICE float sample_component(const FramePlan& plan, const Component& part, int x, int y) {
  const Neighbours columns = neighbours_of(plan.columns, part.column_shift, x);
  const Neighbours rows = neighbours_of(plan.rows, part.row_shift, y);
  const auto weight = static_cast<std::uint32_t>(round_small(rows.share * whole_row_weight));
  const auto blended = [&](int column) {
    const std::uint8_t* top = part.start + rows.first * part.stride + column * part.step;
    return static_cast<float>(*top * (whole_row_weight - weight) +
                              top[rows.distance * part.stride] * weight);
  };
  return interpolate(blended(columns.first), blended(columns.first + columns.distance),
                     columns.share) *
         (1.0F / whole_row_weight);
}

KVANT_DEVICE Colour colour_at(const FramePlan& plan, int x, int y) {
  if (x < plan.columns.first_output || x >= plan.columns.end_output || y < plan.rows.first_output ||
      y >= plan.rows.end_output)
    return {plan.padding, plan.padding, plan.padding};
  const Components& parts = plan.components;
  const float first = sample_component(plan, parts.list[0], x, y);
  if (parts.count == 1) return {first, first, first};
  const YuvMatrix& m = plan.matrix;
  const float luma = (first - m.black) * m.gain;
  const auto in_range = [](float value) { return clamped(value, 0.0F, 255.0F); };
  if (parts.is_yuv && plan.channels == 1) return {in_range(luma)};
  const float second = sample_component(plan, parts.list[1], x, y);
  const float third = sample_component(plan, parts.list[2], x, y);
  if (parts.is_yuv) {
    const float u = second - 128;
    const float v = third - 128;
    return {in_range(luma + m.red_v * v), in_range(luma + m.green_u * u + m.green_v * v),
            in_range(luma + m.blue_u * u)};
  }
  if (plan.channels == 3) return {first, second, third};
  return {second + 0.299F * (first - second) + 0.114F * (third - second)};
}

}  // namespace

KVANT_DEVICE void run(const ResampleFrame& kernel, const Addresses& addresses,
                      std::uint32_t pixel) {
  const FramePlan& plan = kernel.plan;
  const Colour colour =
      colour_at(plan, static_cast<int>(pixel) % plan.width, static_cast<int>(pixel) / plan.width);
  void* data = static_cast<std::uint8_t*>(addresses.at[0]) + kernel.offset;
  const auto store = [&](int channel, const ChannelLevels& levels, float value) {
    const std::int64_t place = plan.channels_first ? std::int64_t{kernel.count} * channel + pixel
                                                   : std::int64_t{pixel} * plan.channels + channel;
    const float steps = (value - levels.mean) * levels.gain;
    if (kernel.gives_floats) return store_float(plan.dtype, data, place, steps);
    store_integer(plan.dtype, data, place, plan.rounding(steps));
  };
  const bool swapped = plan.bgr && plan.channels == 3;
  store(0, plan.levels[0], swapped ? colour.third : colour.first);
  if (plan.channels == 1) return;
  store(1, plan.levels[1], colour.second);
  store(2, plan.levels[2], swapped ? colour.first : colour.third);
}
KVANT_KERNEL(ResampleFrame)

}  // namespace kvant::core::cuda
