#include <algorithm>

#include "backends/cpu/gemm/integer_problem.h"
#include "backends/cpu/gemm/weighted_gemm.h"
#include "backends/cpu/ops/transposing.h"

// A float convolution with very few columns would leave most of each vector empty. So a task copies
// its input rows as one line for each channel and phase of the stride, and vectors run along those.
namespace kvant::core::cpu {
namespace {

class PixelsKernel {
 public:
  KVANT_SETUP PixelsKernel(Context& context, Kernel& kernel, const WeightedGemm& work,
                           const ProblemShape& shape)
      : kernels_(context.kernels),
        shape_(shape),
        parallel_(context, shape.multiply_accumulates() / kernels_.float_lanes),
        pixels_(parallel_.piece(shape.width.output, 512, 64)),
        line_(line_of(shape, pixels_)),
        lines_(shape.width.stride * shape.channels),
        rows_(parallel_.piece(shape.height.output, max(context.caches.level2 / 16 /
                                                           (line_ * lines_ * shape.height.stride),
                                                       shape.height.span()))),
        weights_(context.weights->get(
            work.filters.source, FloatWeightsKey(FloatWeightsKey::Form::pixels, work),
            [&] {
              const Tensor filters = float_filters(work);
              return Bytes::copy_of(filters.data(), filters.bytes().size());
            })),
        bias_(real_biases(work.product, work.bias)),
        clamp_(work.product.options().clamp),
        epilogue_(run_epilogue(kernels_, work.epilogue, shape.columns)),
        padded_(parallel_.reserve<float>(kernel, line_ * lines_)),
        staged_(parallel_.reserve<float>(kernel,
                                         Reach(shape.height, 0, rows_).size() * line_ * lines_)),
        sums_(parallel_.reserve<float>(kernel, pixels_)) {
    for (std::int64_t i = 0; i < shape.taps(); ++i) {
      const std::int64_t tap = shape.reversed ? shape.taps() - 1 - i : i;
      const std::int64_t y = tap / shape.width.size * shape.height.dilation;
      const std::int64_t x = tap % shape.width.size * shape.width.dilation;
      for (std::int64_t c = 0; c < shape.channels; ++c) {
        offsets_.push_back(static_cast<std::int32_t>(
            (y * lines_ + x % shape.width.stride * shape.channels + c) * line_ +
            x / shape.width.stride));
      }
    }
  }

  static std::int64_t line_of(const ProblemShape& shape, std::int64_t pixels) {
    return pixels + (shape.width.span() - 1) / shape.width.stride;
  }

  void operator()(const Buffers& buffers) const {
    const std::int64_t across = divide_up(shape_.width.output, pixels_);
    const std::int64_t down = divide_up(shape_.height.output, rows_);
    parallel_.run(shape_.batch * down * across, [&](std::int64_t index, int thread) {
      run_task(buffers, index / across / down, index / across % down * rows_,
               index % across * pixels_, thread);
    });
  }

 private:
  void stage(const Buffers& buffers, std::int64_t item, std::int64_t y, std::int64_t x,
             std::int64_t rows, int thread) const {
    const Reach down(shape_.height, y, rows);
    const Reach across(shape_.width, x, min(pixels_, shape_.width.output - x));
    const std::int64_t channels = shape_.channels;
    float* padded = padded_.in(buffers, thread);
    std::fill_n(padded, line_ * lines_, 0.0F);
    for (std::int64_t row = 0; row < down.size(); ++row) {
      float* staged = staged_.in(buffers, thread) + row * line_ * lines_;
      if (row < down.before || row >= down.before + down.length) {
        std::fill_n(staged, line_ * lines_, 0.0F);
        continue;
      }
      const std::int64_t pixel =
          (down.first + row - down.before) * shape_.width.input + across.first;
      std::copy_n(buffers.input<float>(0) + item * shape_.input_size() + pixel * channels,
                  across.length * channels, padded + across.before * channels);
      transpose_matrix({padded, lines_ * 4, staged, line_ * 4, lines_, line_, 4});
    }
  }

  void run_task(const Buffers& buffers, std::int64_t item, std::int64_t y, std::int64_t x,
                int thread) const {
    const std::int64_t rows = min(rows_, shape_.height.output - y);
    const std::int64_t pixels = min(pixels_, shape_.width.output - x);
    const std::int64_t columns = shape_.columns;
    stage(buffers, item, y, x, rows, thread);
    float* sums = sums_.in(buffers, thread);
    for (std::int64_t row = 0; row < rows && !parallel_.is_cancelled(); ++row) {
      const std::int64_t first = item * shape_.pixels() + (y + row) * shape_.width.output + x;
      for (std::int64_t column = 0; column < columns; ++column) {
        kernels_.float_pixels(
            weights_->as<float>() + column * shape_.depth(),
            staged_.in(buffers, thread) + row * shape_.height.stride * line_ * lines_,
            offsets_.data(), std::ssize(offsets_), sums, as_count(pixels));
        float* output = buffers.output<float>() + first * columns + column;
        const float bias = bias_.as<float>()[column];
        const Clamp clamp = clamp_;
        for (std::int64_t i = 0; i < pixels; ++i) output[i * columns] = clamp(sums[i] + bias);
      }
      if (epilogue_) epilogue_(buffers, {first, pixels, 0, columns});
    }
  }

  const MicroKernels& kernels_;
  ProblemShape shape_;
  ParallelFor parallel_;
  std::int64_t pixels_;  // of a task's rows
  std::int64_t line_;
  std::int64_t lines_;  // for each input row
  std::int64_t rows_;
  std::shared_ptr<const Bytes> weights_;
  Bytes bias_;
  Clamp clamp_;
  AfterRegion epilogue_;
  ThreadScratch<float> padded_;
  ThreadScratch<float> staged_;
  ThreadScratch<float> sums_;
  std::vector<std::int32_t> offsets_;
};

}  // namespace

KVANT_SETUP std::optional<Kernel> prepare_float_pixels(Context& context, const WeightedGemm& work) {
  const ProblemShape shape = work.shape.along_width();
  const std::int64_t lanes = context.kernels.float_lanes;
  const double staged = static_cast<double>(PixelsKernel::line_of(shape, 512)) *
                        static_cast<double>(shape.width.stride * shape.channels) *
                        static_cast<double>(shape.height.span() * (shape.height.stride + 1));
  // The copy must be used several times.
  if (shape.groups > 1 || 3 * shape.columns > lanes || shape.width.output < 2 * lanes ||
      shape.taps() < 3 * shape.width.stride * shape.height.stride || staged > 0x1p22)
    return std::nullopt;
  Kernel kernel{.name = "float pixels"};
  kernel.run = PixelsKernel(context, kernel, work, shape);
  return kernel;
}

}  // namespace kvant::core::cpu
