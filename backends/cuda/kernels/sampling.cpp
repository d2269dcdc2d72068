#include "backends/cuda/kernels/sampling.h"

#include "backends/cuda/kernels/quads.h"
#include "tensor/summation.h"

namespace kvant::core::cuda {
namespace {

// Calls `visit(run of the input)` for the taps that lie inside the input, in the window's order.
template <class Visit>
KVANT_DEVICE void visit_window(const Pool& kernel, std::uint32_t pixel, const Run& run,
                               const Visit& visit) {
  const VolumeWindow::Origin origin = kernel.window.origin(pixel);
  KVANT_ROLLED
  for (std::uint32_t tap = 0; tap < kernel.window.taps(); ++tap) {
    const std::int32_t source = kernel.window.source(origin, tap);
    if (source >= 0) visit(run.from(source * kernel.channels.width + run.first));
  }
}

// Reads `load(offset)` at one or two places along an axis.
template <class Load>
KVANT_DEVICE Quad<float> sample_axis(const Resample::Axis& axis, std::uint32_t row,
                                     const Load& load) {
  row = axis.inner_rows.quotient(row);
  const ResizeSample sample =
      axis.samples != nullptr ? axis.samples[axis.size.take(row)] : ResizeSample{};
  Quad<float> result{};
  KVANT_ROLLED
  for (int read = 0; read < axis.reads; ++read) {
    const Quad<float> next = load((read == 0 ? sample.low : sample.high) * axis.input_stride);
    result = read == 0 ? next : quad_of([&](int i) {
      return interpolate(result.at[i], next.at[i], sample.share);
    });
  }
  return result;
}

}  // namespace

KVANT_DEVICE void run(const Pool& kernel, const Addresses& addresses, std::uint32_t index) {
  const Run run = kernel.channels.take(index);
  const Run target = run.from(index * kernel.channels.width + run.first);
  const bool is_max = kernel.kind == Pool::Kind::max;
  std::uint32_t image = index;
  const float factor = is_max ? 1.0F : kernel.factors[kernel.image_pixels.take(image)];

  if (kernel.kind == Pool::Kind::average_of_codes) {
    Quad<std::int32_t> sums{};
    visit_window(kernel, index, run, [&](const Run& source) {
      const Quad<std::int32_t> codes = load_codes(kernel.input, addresses.at[0], source);
      sums = quad_of(
          [&](int i) { return sums.at[i] + (codes.at[i] - kernel.input.narrow.zero_point); });
    });
    store_steps(kernel.output, addresses.at[1], target,
                quad_of([&](int i) { return static_cast<float>(sums.at[i]) * factor; }));
    return;
  }
  using Totals = SideBySide<float, 4>;
  const auto for_each = [&](const auto& visit) {
    visit_window(kernel, index, run, [&](const Run& source) {
      const Quad<float> x = load_floats(kernel.input, addresses.at[0], source);
      visit(Totals{{x.at[0], x.at[1], x.at[2], x.at[3]}});
    });
  };
  Totals totals{{-infinity, -infinity, -infinity, -infinity}};
  if (is_max) {
    for_each([&](const Totals& x) {
      KVANT_UNROLLED
      for (int i = 0; i < 4; ++i) totals.at[i] = max(totals.at[i], x.at[i]);
    });
  } else {
    totals = blocked_sum<Totals>(for_each);
  }
  store_floats(kernel.output, addresses.at[1], target, quad_of([&](int i) {
                 return kernel.limits(is_max ? totals.at[i] : totals.at[i] / factor);
               }));
}
KVANT_KERNEL(Pool)

KVANT_DEVICE void run(const Resample& kernel, const Addresses& addresses, std::uint32_t index) {
  const Run run = kernel.rows.take(index);
  const std::uint32_t start = kernel.row_starts(index).first + run.first;
  const Quad<float> floats = sample_axis(kernel.axes[0], index, [&](std::uint32_t z) {
    return sample_axis(kernel.axes[1], index, [&](std::uint32_t y) {
      return sample_axis(kernel.axes[2], index, [&](std::uint32_t x) {
        return load_floats(kernel.input, addresses.at[0], run.from(start + z + y + x));
      });
    });
  });
  const Run target = run.from(index * kernel.rows.width + run.first);
  if (kernel.scales_codes) {
    store_steps(kernel.output, addresses.at[1], target,
                quad_of([&](int i) { return floats.at[i] * kernel.multiplier; }));
  } else {
    store_floats(kernel.output, addresses.at[1], target, floats);
  }
}
KVANT_KERNEL(Resample)

}  // namespace kvant::core::cuda
