#include "layers/nn/pooling.h"

#include "backends/cpu/kernels/windows.h"
#include "backends/cpu/ops/float_streams.h"
#include "backends/cpu/ops/operators.h"
#include "layers/math/reduce.h"

// Pooling, and reductions over neighbouring axes, which are pooling with one window.
namespace kvant::core::cpu {
namespace {

// Of whole numbers, whose sums floats would round.
void scaled_exact_sums(const Windows& task, float multiplier, FloatRange clamp) {
  constexpr Count together = 64;
  for (Count place = 0; place < task.count; ++place) {
    for (Count channel = 0; channel < task.channels; channel += together) {
      const Count count = min(together, task.channels - channel);
      double sums[together];
      std::fill_n(sums, count, 0);
      for_each_pixel(task, static_cast<const float*>(task.input) + place * task.step + channel,
                     [&](const float* pixel) {
                       for (Count c = 0; c < count; ++c) sums[c] += pixel[c];
                     });
      float* output = static_cast<float*>(task.output) + place * task.channels + channel;
      for (Count c = 0; c < count; ++c)
        output[c] = clamped(static_cast<float>(sums[c]) * multiplier, clamp.lowest, clamp.highest);
    }
  }
}

// Runs one of the pooling micro-kernels.
class WindowFolder {
 public:
  KVANT_SETUP WindowFolder(const MicroKernels& kernels, bool is_max, const Clamp& clamp,
                           const Operands& operands)
      : kernels_(kernels),
        is_max_(is_max),
        clamp_{clamp.lowest, clamp.highest},
        input_(operands.input(0)),
        output_(operands.output()),
        on_bytes_(folds_bytes(is_max, operands)),
        sums_codes_(!is_max && input_.quant && output_.quant),
        input_codes_(byte_codes(input_)),
        output_codes_(ByteCodes::of(output_.dtype, clamp.rounding(output_))) {
    if (!sums_codes_) return;
    const NarrowRounding rounding = NarrowRounding::of(clamp.rounding(output_));
    clamp_ = {rounding.fewest_steps, rounding.most_steps};
  }

  static bool folds_bytes(bool is_max, const Operands& operands) {
    const Operand& input = operands.input(0);
    const Operand& output = operands.output();
    if (!input.is_byte_codes() || !output.is_byte_codes()) return false;
    return is_max ? input.same_encoding(output) && input.has_faithful_codes()
                  : fits_int32_steps(255.0 * average_multiplier(input, output, 1));
  }

  static bool supports(bool is_max, const Operands& operands, std::int64_t window_pixels) {
    constexpr std::int64_t most_summed_bytes = 1 << 23;
    const Operand& input = operands.input(0);
    const Operand& output = operands.output();
    if (input.count() == 0) return false;
    if (folds_bytes(is_max, operands)) return window_pixels <= most_summed_bytes;
    return is_streamable(input) && is_streamable(output) &&
           (is_max || !input.quant || !output.quant ||
            is_finite(average_multiplier(input, output, 1)));
  }

  // Offsets count elements.
  void run(const Buffers& buffers, Windows windows, std::int64_t from, std::int64_t to,
           std::int64_t divisor) const {
    const std::int64_t size = on_bytes_ ? 1 : 4;
    windows.input = buffers.input<std::byte>(0) + from * size;
    windows.output = buffers.output<std::byte>() + to * size;
    if (is_max_)
      return on_bytes_ ? kernels_.max_of_bytes(windows, output_codes_)
                       : kernels_.max_of_floats(windows, clamp_);
    if (!sums_codes_) return kernels_.mean_of_floats(windows, static_cast<float>(divisor), clamp_);
    const float multiplier = average_multiplier(input_, output_, divisor);
    on_bytes_ ? kernels_.mean_of_bytes(windows, input_codes_, multiplier, output_codes_)
              : scaled_exact_sums(windows, multiplier, clamp_);
  }

  KVANT_SETUP Kernel finish(Context& context, std::function<void(const Buffers&)> run) const {
    Kernel kernel{text(on_bytes_ ? "int8" : "float", is_max_ ? " max" : " mean"), std::move(run)};
    if (on_bytes_) return kernel;
    return through_floats(context, {sums_codes_ ? in_steps(input_) : input_},
                          sums_codes_ ? in_steps(output_) : output_, std::move(kernel));
  }

 private:
  const MicroKernels& kernels_;
  bool is_max_;
  FloatRange clamp_;
  TensorType input_;
  TensorType output_;
  bool on_bytes_;
  bool sums_codes_;
  ByteCodes input_codes_;
  ByteCodes output_codes_;
};

// Neighbouring outputs whose windows hold the same number of inputs, and count the same.
struct WindowRun {
  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t source = 0;  // of the first one's first tap inside the input
  std::int64_t taps = 0;
  std::int64_t counted = 0;
};

std::vector<WindowRun> window_runs(const Pooling& layer, const WindowAxis& axis, bool join) {
  std::vector<WindowRun> runs;
  for (std::int64_t place = 0; place < axis.output; ++place) {
    const TapRange inside(axis, place);
    const std::int64_t taps = inside.end - inside.first;
    const WindowRun run{place, 1, taps > 0 ? axis.source(place, inside.first) : 0, taps,
                        layer.counted_taps(axis, place)};
    WindowRun* last = join && !runs.empty() ? &runs.back() : nullptr;
    if (last != nullptr && last->taps == taps && last->counted == run.counted &&
        last->source + last->count * axis.stride == run.source) {
      ++last->count;
    } else {
      runs.push_back(run);
    }
  }
  return runs;
}

KVANT_SETUP Kernel prepare_pooling(Context& context, const Pooling& layer,
                                   const Operands& operands) {
  const Shape& input = operands.input(0).shape;
  const WindowGeometry geometry = layer.window.geometry(input, operands.output().shape);
  const WindowAxis deep = geometry.axes[0];
  const WindowAxis down = geometry.axes[1];
  const WindowAxis across = geometry.axes[2];
  const WindowFolder folder(context.kernels, layer.kind == Pooling::Kind::max, layer.clamp,
                            operands);
  const ParallelFor parallel(context, static_cast<double>(operands.output().count()) *
                                          static_cast<double>(geometry.taps()) / 24);
  const std::int64_t rows = input[0] * deep.output * down.output;
  return folder.finish(context, [=, zs = window_runs(layer, deep, false),
                                 ys = window_runs(layer, down, false),
                                 xs = window_runs(layer, across, true),
                                 channels = input[-1]](const Buffers& buffers) {
    parallel.run_pieces(
        rows, parallel.piece(rows, rows),
        [&](std::int64_t first, std::int64_t count, int /*thread*/) {
          for (std::int64_t row = first; row < first + count; ++row) {
            const std::int64_t slice = row / down.output;
            const WindowRun& z = zs[slice % deep.output];
            const WindowRun& y = ys[row % down.output];
            const std::int64_t top =
                (slice / deep.output * deep.input + z.source) * down.input + y.source;
            for (const WindowRun& x : xs) {
              const Windows windows{
                  .count = as_count(x.count),
                  .step = as_count(across.stride * channels),
                  .rows = as_count(y.taps),
                  .row_stride = as_count(down.dilation * across.input * channels),
                  .columns = as_count(x.taps),
                  .column_stride = as_count(across.dilation * channels),
                  .channels = as_count(channels),
                  .slices = as_count(z.taps),
                  .slice_stride = as_count(deep.dilation * down.input * across.input * channels)};
              folder.run(buffers, windows, (top * across.input + x.source) * channels,
                         (row * across.output + x.first) * channels,
                         max<std::int64_t>(z.counted * y.counted * x.counted, 1));
            }
          }
        });
  });
}

}  // namespace

KVANT_SETUP KernelFactory pooling_operator(const Layer& layer, const Operands& operands) {
  const auto* pooling = layer.as<Pooling>();
  if (pooling == nullptr || !WindowFolder::supports(pooling->kind == Pooling::Kind::max, operands,
                                                    Shape(pooling->window.size).count())) {
    return {};
  }
  return [pooling, &operands](Context& context) {
    return prepare_pooling(context, *pooling, operands);
  };
}

KVANT_SETUP KernelFactory reduce_operator(const Layer& layer, const Operands& operands) {
  const auto* reduce = layer.as<Reduce>();
  if (reduce == nullptr || reduce->axes.empty() || !reduce->has_neighbouring_axes()) return {};
  const AxisRows lines(operands.input(0).shape, reduce->axes.front(), reduce->axes.back() + 1);
  const bool is_max = reduce->kind == Reduce::Kind::max;
  const std::int64_t divisor = reduce->kind == Reduce::Kind::mean ? lines.length : 1;
  // Unlike pooling, a reduction's maximum passes NaN on; and a sum can be `length` times a mean.
  const bool supported =
      is_max ? WindowFolder::folds_bytes(true, operands) && lines.inner > 1
             : (reduce->kind == Reduce::Kind::mean || reduce->kind == Reduce::Kind::sum) &&
                   (!WindowFolder::folds_bytes(false, operands) ||
                    fits_int32_steps(
                        255.0 * static_cast<double>(lines.length) *
                        average_multiplier(operands.input(0), operands.output(), divisor)));
  if (!supported || !WindowFolder::supports(is_max, operands, lines.length)) return {};
  return [=, &operands](Context& context) {
    const WindowFolder folder(context.kernels, is_max, {}, operands);
    const ParallelFor parallel(context, static_cast<double>(operands.input(0).count()) / 12);
    return folder.finish(context, [=](const Buffers& buffers) {
      parallel.run_pieces(lines.outer, parallel.piece(lines.outer, lines.outer),
                          [&](std::int64_t first, std::int64_t count, int /*thread*/) {
                            const Windows windows{.count = as_count(count),
                                                  .step = as_count(lines.length * lines.inner),
                                                  .columns = as_count(lines.length),
                                                  .column_stride = as_count(lines.inner),
                                                  .channels = as_count(lines.inner)};
                            folder.run(buffers, windows, first * windows.step, first * lines.inner,
                                       divisor);
                          });
    });
  };
}

}  // namespace kvant::core::cpu
