#include "layers/nn/resize.h"

#include <array>
#include <cstring>
#include <utility>

#include "backends/cpu/ops/float_streams.h"
#include "backends/cpu/ops/operators.h"

namespace kvant::core::cpu {
namespace {

// A resize of at most two neighbouring axes, seen as [images, height, width, channels].
struct ResizePlan {
  std::int64_t images = 1;
  std::int64_t input_height = 1;
  std::int64_t input_width = 1;
  std::int64_t channels = 1;
  std::vector<ResizeSample> down = {{}};
  std::vector<ResizeSample> across;
  bool interpolates_down = false;

  // `last` is the last axis that changes.
  ResizePlan(const Resize& layer, const Shape& input, int last)
      : images(input.count(0, last - 1)),
        input_width(input[last]),
        channels(input.count(last + 1, input.rank())),
        across(layer.samples(input, last)) {
    if (last == 0) return;
    input_height = input[last - 1];
    down = layer.samples(input, last - 1);
    interpolates_down = layer.touches(input, last - 1);
  }

  std::int64_t rows() const { return images * std::ssize(down); }
  std::int64_t input_line() const { return input_width * channels; }
  std::int64_t line() const { return std::ssize(across) * channels; }
  // Calls `use(output row, sample, first input row of its image)` for some rows.
  template <class Use>
  void for_rows(std::int64_t first, std::int64_t count, const Use& use) const {
    for (std::int64_t row = first; row < first + count; ++row)
      use(row, down[row % std::ssize(down)], row / std::ssize(down) * input_height);
  }
};

void pick_pixels(const MicroKernels& kernels, const ResizePlan& plan, Count pixel,
                 const std::byte* source, std::byte* target) {
  constexpr Count word = 16;
  const ResizeSample* across = plan.across.data();
  const Count width = std::ssize(plan.across);
  Count x = 0;
  // A small pixel is copied with what follows it, which the next ones then write over.
  for (; pixel <= word && x * pixel + word <= width * pixel; ++x)
    std::memcpy(target + x * pixel, source + across[x].low * pixel, word);
  for (Count end = x; x < width; x = end) {
    while (end < width && across[end].low == across[x].low) ++end;
    kernels.copy_runs(source + across[x].low * pixel, 0, target + x * pixel, pixel, pixel, end - x);
  }
}

KVANT_SETUP Kernel nearest_resize(Context& context, const ResizePlan& plan,
                                  std::int64_t element_bytes) {
  const auto pixel = as_count(plan.channels * element_bytes);
  const ParallelFor parallel(context,
                             static_cast<double>(plan.rows() * plan.line() * element_bytes) / 12);
  return {"nearest resize", [=, &kernels = context.kernels](const Buffers& buffers) {
            parallel.run_pieces(
                plan.rows(), parallel.piece(plan.rows(), plan.rows()),
                [&](std::int64_t first, std::int64_t count, int /*thread*/) {
                  const std::int64_t line = plan.line() * element_bytes;
                  const std::byte* last_source = nullptr;
                  plan.for_rows(first, count,
                                [&](std::int64_t row, const ResizeSample& y, std::int64_t image) {
                                  const std::byte* source =
                                      buffers.input<std::byte>(0) +
                                      (image + y.low) * plan.input_line() * element_bytes;
                                  std::byte* target = buffers.output<std::byte>() + row * line;
                                  if (std::exchange(last_source, source) == source) {
                                    std::memcpy(target, target - line, line);
                                    return;
                                  }
                                  pick_pixels(kernels, plan, pixel, source, target);
                                });
                });
          }};
}

// Each input row is widened once, and then serves all output rows that lie next to it.
KVANT_SETUP Kernel linear_resize(Context& context, const ResizePlan& plan,
                                 const Operands& operands) {
  const MicroKernels& kernels = context.kernels;
  TensorType from = operands.input(0);
  const TensorType& to = operands.output();
  const bool on_codes = from.quant && to.quant;
  const float multiplier = Resize::code_multiplier(from, to);
  if (on_codes) from = in_steps(from);
  std::vector<std::int32_t> lows;
  std::vector<std::int32_t> highs;
  std::vector<float> shares;
  for (const ResizeSample& x : plan.across) {
    lows.push_back(static_cast<std::int32_t>(x.low * plan.channels));
    highs.push_back(static_cast<std::int32_t>(x.high * plan.channels));
    shares.push_back(x.share);
  }
  const auto line = as_count(plan.line());
  const ParallelFor parallel(context, static_cast<double>(plan.rows() * line) / 4);
  Kernel kernel{.name = on_codes ? "int8 linear resize" : "float linear resize"};
  const auto buffer = parallel.reserve<float>(kernel, max<std::int64_t>(plan.input_line(), line));
  const std::array widened = {parallel.reserve<float>(kernel, line),
                              parallel.reserve<float>(kernel, line)};
  kernel.run = [=, &kernels, input = FloatStream(kernels, from), output = FloatStream(kernels, to),
                codes = byte_codes(to)](const Buffers& buffers) {
    parallel.run_pieces(
        plan.rows(), parallel.piece(plan.rows(), plan.rows()),
        [&](std::int64_t first, std::int64_t count, int thread) {
          std::array<std::int64_t, 2> held = {-1, -1};
          const auto widen = [&](std::int64_t source) {  // neighbours never share a slot
            float* result = widened[source % 2].in(buffers, thread);
            if (std::exchange(held[source % 2], source) == source) return result;
            const float* floats = input.read(buffers.input(0), source * plan.input_line(),
                                             plan.input_line(), buffer.in(buffers, thread));
            kernels.interpolate_pixels(floats, lows.data(), highs.data(), shares.data(),
                                       std::ssize(shares), as_count(plan.channels), result);
            return result;
          };
          plan.for_rows(
              first, count, [&](std::int64_t row, const ResizeSample& y, std::int64_t image) {
                const float* upper = widen(image + y.low);
                const float* lower = widen(image + y.high);
                if (on_codes)
                  return kernels.interpolate_to_bytes(upper, lower, y.share, multiplier, codes,
                                                      buffers.output<std::uint8_t>() + row * line,
                                                      line);
                float* target =
                    output.target(buffers.output(), row * line, buffer.in(buffers, thread));
                if (plan.interpolates_down) {
                  kernels.interpolate_floats(upper, lower, y.share, target, line);
                } else {
                  std::memcpy(target, upper, line * sizeof(float));
                }
                output.write(target, buffers.output(), row * line, line);
              });
        });
  };
  return kernel;
}

}  // namespace

KVANT_SETUP KernelFactory resize_operator(const Layer& layer, const Operands& operands) {
  const auto* resize = layer.as<Resize>();
  if (resize == nullptr) return {};
  const Operand& input = operands.input(0);
  const Operand& output = operands.output();
  std::vector<int> axes;
  for (int axis = 0; axis < input.shape.rank(); ++axis) {
    if (resize->touches(input.shape, axis)) axes.push_back(axis);
  }
  // With nothing to resize, the first axis serves as well as any.
  if (axes.empty() && input.shape.rank() > 0 &&
      (input.quant || resize->mode == Resize::Mode::nearest) && output.quant)
    axes.push_back(0);
  if (axes.empty() || axes.back() - axes.front() > 1) return {};
  const auto plan = [resize, &input, last = axes.back()] {
    return ResizePlan(*resize, input.shape, last);
  };
  if (resize->mode == Resize::Mode::nearest && input.same_encoding(output) &&
      is_streamable(input)) {
    return [plan, &input](Context& context) {
      return nearest_resize(context, plan(), bits_of(input.dtype) / 8);
    };
  }
  if (!is_streamable(input) || !is_streamable(output)) return {};
  if (resize->mode == Resize::Mode::nearest) {
    return [plan, &input, &output](Context& context) {
      return through_floats(context, {input}, output, nearest_resize(context, plan(), 4));
    };
  }
  if (input.quant && output.quant &&
      (!output.is_byte_codes() ||
       !fits_int32_steps(0x1p16 * Resize::code_multiplier(input, output))))
    return {};
  return [plan, &operands](Context& context) { return linear_resize(context, plan(), operands); };
}

}  // namespace kvant::core::cpu
