#include <algorithm>
#include <cstring>

#include "backends/cpu/gemm/blas.h"
#include "backends/cpu/gemm/integer_problem.h"
#include "backends/cpu/gemm/pack_panels.h"
#include "backends/cpu/gemm/packing.h"
#include "backends/cpu/gemm/row_tiles.h"
#include "backends/cpu/gemm/weighted_gemm.h"
#include "backends/cpu/ops/transposing.h"

// Convolutions and matmuls on floats, with constant weights.
namespace kvant::core::cpu {
namespace {

using Form = FloatWeightsKey::Form;

void stage_floats(const Staging& task) {
  auto* output = reinterpret_cast<float*>(task.output);
  for (Count line = 0; line < task.lines;
       ++line, output += task.before + task.length + task.after) {
    std::memset(output, 0, task.before * sizeof(float));
    if (task.length > 0)
      std::memcpy(output + task.before, task.input + line * task.input_stride * sizeof(float),
                  task.length * sizeof(float));
    std::memset(output + task.before + task.length, 0, task.after * sizeof(float));
  }
}

Bytes pack_floats(const WeightedGemm& work, const std::vector<Panel>& panels, int lanes) {
  const std::int64_t depth = work.shape.depth();
  PanelCodec codec{depth * lanes * 4};
  codec.pack = [=](const Panel& panel, const std::uint8_t* filters, std::byte* packed) {
    pack_float_panel(lanes, reinterpret_cast<const float*>(filters), depth, 1, depth,
                     {.columns = panel.columns, .vectors = panel.vectors},
                     reinterpret_cast<float*>(packed));
  };
  codec.unpack = [=](const Panel& panel, const std::byte* packed, std::uint8_t* filters) {
    transpose_matrix({packed, std::int64_t{4} * panel.vectors * lanes, filters, depth * 4,
                      panel.columns, depth, 4});
  };
  Filters filters = work.filters;
  if (filters.source.dtype() != DType::float32) filters = {float_filters(work)};
  Bytes packed = Bytes::reserve(total_vectors(panels) * codec.vector_bytes);
  pack_panels(filters, panels, codec, packed);
  return packed;
}

// What the three ways of multiplying share.
struct FloatRowTiles {
  ParallelFor parallel;
  RowTiles row_tiles;
  ThreadScratch<std::byte> staging;
  Bytes bias;
  FloatRange clamp;
  AfterRegion epilogue;

  KVANT_SETUP FloatRowTiles(Context& context, Kernel& kernel, const WeightedGemm& work,
                            std::size_t panels, const Caches& caches, bool is_shared = true)
      : parallel(context,
                 is_shared ? work.shape.multiply_accumulates() / context.kernels.float_lanes : 0),
        row_tiles(work.shape, {4, 4, 4}, panels, parallel, caches),
        staging(parallel.reserve<std::byte>(kernel, row_tiles.staging_bytes())),
        bias(work.is_computed ? Bytes() : real_biases(work.product, work.bias)),
        clamp{work.product.options().clamp.lowest, work.product.options().clamp.highest},
        epilogue(run_epilogue(context.kernels, work.epilogue, work.shape.columns)) {}

  const float* bias_in(const Buffers& buffers) const {
    return bias.data() != nullptr ? bias.as<float>() : buffers.input<float>(2);
  }

  // Calls `use(task, rows, thread)` for each task, which returns the part that it has written.
  template <class Use>
  void run(const Buffers& buffers, const Use& use) const {
    parallel.run(row_tiles.tasks(), [&](std::int64_t index, int thread) {
      const RowTiles::Task task = row_tiles.task(index);
      const Region written = use(
          task, row_tiles.rows(task, buffers.input(0), staging.in(buffers, thread), stage_floats),
          thread);
      if (epilogue) epilogue(buffers, written);
    });
  }
};

KVANT_SETUP Kernel by_panels(Context& context, const WeightedGemm& work) {
  const MicroKernels& kernels = context.kernels;
  const ProblemShape& shape = work.shape;
  const auto panels =
      make_panels(shape.columns, shape.groups, kernels.float_lanes, kernels.float_gemm_vectors);
  const std::int64_t vector_size = shape.depth() * kernels.float_lanes;
  const auto packed = work.is_computed ? nullptr : float_panels(context, work, panels);
  Kernel kernel{.name = "float gemm"};
  const FloatRowTiles plan(context, kernel, work, panels.size(), context.caches);
  const std::size_t row_panels = FloatGemmFamily::row_vectors / kernels.float_gemm_vectors;
  const bool are_far = packed && std::ssize(packed->span()) > context.caches.level2 / 2;
  kernel.run = [=, &kernels, columns = shape.columns](const Buffers& buffers) {
    const float* weights = packed ? packed->as<float>() : buffers.input<float>(1);
    plan.run(buffers, [&](const RowTiles::Task& task, const Rows& rows, int /*thread*/) {
      for (std::size_t index = task.first_panel; index < task.end_panel;) {
        if (plan.parallel.is_cancelled()) break;
        const Panel& panel = panels[index];
        // One row alone has too few sums in a panel to keep the multipliers busy.
        const Panel& last = panels[min(index + row_panels, task.end_panel) - 1];
        const bool is_row = rows.count == 1 && last.group == panel.group &&
                            last.vectors_before + last.vectors - panel.vectors_before ==
                                FloatGemmFamily::row_vectors;
        (is_row ? kernels.float_row : kernels.float_gemm[panel.vectors - 1])(
            {plan.row_tiles.of_group(rows, panel.group),
             weights + panel.vectors_before * vector_size,
             as_count(is_row ? last.first + last.columns - panel.first : panel.columns),
             plan.bias_in(buffers) + panel.first, plan.clamp.lowest, plan.clamp.highest,
             buffers.output<float>() + task.first_pixel * columns + panel.first, as_count(columns),
             are_far && index + 1 < task.end_panel});
        index += is_row ? row_panels : 1;
      }
      return region_of(task, rows, panels);
    });
  };
  return kernel;
}

struct DepthwiseTaps {
  Bytes bytes;
  bool are_finite = true;
};

using SlidingKernel = void (*)(const SlidingFloats&);

SlidingKernel sliding_kernel(const MicroKernels& kernels, const WindowAxis& across) {
  const bool fits = across.dilation == 1 && across.stride <= 2 && across.output >= 4 &&
                    (across.size == 3 || across.size == 5 || across.size == 7);
  return fits ? kernels.sliding_floats[across.size / 2 - 1][across.stride - 1] : nullptr;
}

KVANT_SETUP Kernel by_sliding(Context& context, const WeightedGemm& work, SlidingKernel slide,
                              const std::shared_ptr<const DepthwiseTaps>& taps) {
  const ProblemShape& shape = work.shape;
  const ParallelFor parallel(context,
                             2 * shape.multiply_accumulates() / context.kernels.float_lanes);
  const std::int64_t rows = shape.batch * shape.height.output;
  const Clamp& clamp = work.product.options().clamp;
  return {"float depthwise", [=, piece = parallel.piece(rows, divide_up(1024, shape.width.output)),
                              bias = real_biases(work.product, work.bias),
                              epilogue = run_epilogue(context.kernels, work.epilogue,
                                                      shape.columns)](const Buffers& buffers) {
            const WindowAxis& down = shape.height;
            const std::int64_t line = shape.width.input * shape.channels;
            parallel.run_pieces(
                rows, piece, [&](std::int64_t first, std::int64_t count, int /*thread*/) {
                  for (std::int64_t row = first; row < first + count; ++row) {
                    const std::int64_t y = row % down.output;
                    std::int64_t tap = 0;
                    std::int64_t end = down.size;
                    while (tap < end && down.source(y, tap) < 0) ++tap;
                    while (tap < end && down.source(y, end - 1) >= down.input) --end;
                    const std::int64_t top =
                        row / down.output * down.input + (tap < end ? down.source(y, tap) : 0);
                    slide({buffers.input<float>(0) + top * line,
                           as_count(end - tap),
                           as_count(down.dilation * line),
                           as_count(shape.width.input),
                           as_count(shape.width.pad_before),
                           as_count(shape.channels),
                           taps->bytes.as<float>() + tap * shape.width.size * shape.channels,
                           bias.as<float>(),
                           {clamp.lowest, clamp.highest},
                           buffers.output<float>() + row * shape.width.output * shape.channels,
                           as_count(shape.width.output)});
                    if (epilogue)
                      epilogue(buffers,
                               {row * shape.width.output, shape.width.output, 0, shape.channels});
                  }
                });
          }};
}

KVANT_SETUP Kernel by_channels(Context& context, const WeightedGemm& work) {
  std::shared_ptr<const DepthwiseTaps> taps;
  if (!work.is_computed) {
    taps = context.weights->get(work.filters.source, FloatWeightsKey(Form::depthwise, work), [&] {
      const Tensor by_tap = float_filters(work).transposed({1, 0});
      const auto* floats = by_tap.data<float>();
      return DepthwiseTaps{by_tap.bytes(), std::all_of(floats, floats + by_tap.count(),
                                                       [](float x) { return is_finite(x); })};
    });
    const SlidingKernel slide = sliding_kernel(context.kernels, work.shape.width);
    if (slide != nullptr && taps->are_finite) return by_sliding(context, work, slide, taps);
  }
  Kernel kernel{.name = "float depthwise"};
  const FloatRowTiles plan(context, kernel, work, 1, context.caches);
  kernel.run = [=, &kernels = context.kernels, shape = work.shape](const Buffers& buffers) {
    const float* weights = taps ? taps->bytes.as<float>() : buffers.input<float>(1);
    plan.run(buffers, [&](const RowTiles::Task& task, const Rows& rows, int /*thread*/) {
      Windows windows{
          .count = as_count(shape.width.output),
          .step = as_count(shape.width.stride * shape.channels),
          .rows = as_count(shape.height.size),
          .row_stride = shape.height.size > 1 ? rows.segment_offsets[shape.width.size] / 4 : 0,
          .columns = as_count(shape.width.size),
          .column_stride = as_count(shape.width.dilation * shape.channels),
          .channels = as_count(shape.channels)};
      for (Count pixel = 0; pixel < rows.count; pixel += windows.count) {
        windows.input = rows.base + rows.offsets[pixel];
        windows.output = buffers.output<float>() + (task.first_pixel + pixel) * shape.channels;
        kernels.float_depthwise(windows, weights, plan.bias_in(buffers), plan.clamp);
      }
      return Region{task.first_pixel, rows.count, 0, shape.channels};
    });
  };
  return kernel;
}

KVANT_SETUP Kernel by_blas(Context& context, const WeightedGemm& work, const Blas& blas) {
  // Weights that need no change are not cached, since the entry would keep its own source alive.
  const bool as_stored =
      work.filters.view.is_as_stored() && work.product.right().dtype == DType::float32;
  const auto weights =
      as_stored ? std::make_shared<const Tensor>(work.filters.source)
                : context.weights->get(work.filters.source, FloatWeightsKey(Form::rows, work),
                                       [&] { return float_filters(work); });
  weights->data();  // pins them now, not in a run
  Kernel kernel{.name = "openblas"};
  // Each call packs the weights again, so row tiles are sized for L2. They are not shared, since
  // calls take turns, and since how the rows are cut changes the bits.
  const FloatRowTiles plan(
      context, kernel, work, 1,
      {context.caches.level2 / (work.shape.taps() > 1 ? 4 : 1), context.caches.level2}, false);
  const std::int64_t depth = work.shape.depth();
  const bool in_place = work.shape.is_flat();
  const auto patches =
      plan.parallel.reserve<float>(kernel, in_place ? 0 : plan.row_tiles.most_pixels() * depth);
  kernel.run = [=, &blas, &kernels = context.kernels,
                columns = work.shape.columns](const Buffers& buffers) {
    plan.run(buffers, [&](const RowTiles::Task& task, const Rows& rows, int thread) {
      float* patch = patches.in(buffers, thread);
      for (Count row = 0; row < rows.count && !in_place; ++row) {
        for (Count segment = 0; segment < rows.segments; ++segment, patch += rows.length) {
          std::memcpy(patch, rows.base + rows.offsets[row] + rows.segment_offsets[segment],
                      rows.length * sizeof(float));
        }
      }
      float* output = buffers.output<float>() + task.first_pixel * columns;
      const float* left =
          in_place ? reinterpret_cast<const float*>(rows.base) : patches.in(buffers, thread);
      blas.multiply(rows.count, columns, depth, left, weights->data<float>(), output);
      for (Count row = 0; row < rows.count; ++row, output += columns) {
        kernels.binary(BinaryOp::add, plan.clamp, output, plan.bias.as<float>(), output,
                       as_count(columns));
      }
      return Region{task.first_pixel, rows.count, 0, columns};
    });
  };
  return kernel;
}

}  // namespace

Tensor float_filters(const WeightedGemm& work) {
  const QuantizedTensor filters = work.filters.read();
  const Tensor floats =
      filters.codes().dtype() == DType::float32 ? filters.codes() : dequantize(filters);
  return floats.reshaped({work.shape.columns, work.shape.depth()});
}

std::shared_ptr<const Bytes> float_panels(Context& context, const WeightedGemm& work,
                                          const std::vector<Panel>& panels) {
  const MicroKernels& kernels = context.kernels;
  return context.weights->get(
      work.filters.source,
      FloatWeightsKey(Form::panels, work, kernels.float_lanes, kernels.float_gemm_vectors),
      [&] { return pack_floats(work, panels, kernels.float_lanes); });
}

Bytes real_biases(const GemmSpec& product, const void* bias) {
  Bytes biases = Bytes::allocate(round_up(product.layout().columns, Int4Panel::columns) * 4);
  auto* floats = biases.as<float>();
  for (std::int64_t column = 0; column < product.layout().columns; ++column)
    floats[column] = product.real_bias(column, bias);
  return biases;
}

KVANT_SETUP Kernel prepare_float_gemm(Context& context, const WeightedGemm& work) {
  if (work.shape.is_depthwise()) return by_channels(context, work);
  if (work.is_computed) return by_panels(context, work);
  const Blas* blas = context.use_blas && work.shape.groups == 1 ? Blas::open() : nullptr;
  if (blas != nullptr) return by_blas(context, work, *blas);
  if (work.is_winograd) return prepare_float_winograd(context, work);
  std::optional<Kernel> across_pixels = prepare_float_pixels(context, work);
  return across_pixels ? std::move(*across_pixels) : by_panels(context, work);
}

}  // namespace kvant::core::cpu
