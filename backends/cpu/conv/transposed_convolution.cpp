#include <cstring>
#include <numeric>
#include <utility>

#include "backends/cpu/gemm/weighted_gemm.h"
#include "backends/cpu/ops/copies.h"
#include "backends/cpu/ops/float_streams.h"
#include "backends/cpu/ops/operators.h"
#include "layers/nn/convolution.h"

// The outputs that lie a stride apart all use the same taps. Each such phase is a small ordinary
// convolution, with no products of inserted zeros. Neighbouring phases that read the same inputs
// are the columns of one.
namespace kvant::core::cpu {
namespace {

constexpr std::size_t most_parts = 256;

struct AxisPhases {
  std::int64_t first = 0;
  std::int64_t count = 1;
  WindowAxis axis;
  Ints taps;  // of the whole window, phase by phase; none if only the bias reaches these outputs

  AxisPhases(const WindowAxis& whole, std::int64_t phase) : first(phase) {
    for (std::int64_t tap = 0; tap < whole.size; ++tap) {
      if ((phase + whole.pad_before - tap * whole.dilation) % whole.stride == 0)
        taps.push_back(tap);
    }
    axis = {.input = whole.input, .output = divide_up(whole.output - phase, whole.stride)};
    // With no taps it reads only the padding past the end, since zero times infinity is not zero.
    axis.pad_before = -whole.input;
    if (taps.empty()) return;
    axis.size = std::ssize(taps);
    axis.dilation = whole.dilation / std::gcd(whole.dilation, whole.stride);
    axis.pad_before = (taps.back() * whole.dilation - phase - whole.pad_before) / whole.stride;
  }

  bool take(const AxisPhases& next) {
    if (next.axis.output != axis.output || next.axis.size != axis.size ||
        next.axis.pad_before != axis.pad_before || next.taps.empty() != taps.empty())
      return false;
    taps.insert(taps.end(), next.taps.begin(), next.taps.end());
    ++count;
    return true;
  }

  Ints as_key() const {
    Ints key = taps;
    key.insert(key.begin(), count);
    return key;
  }
};

std::vector<AxisPhases> phases_of(const WindowAxis& whole, std::int64_t most_together) {
  std::vector<AxisPhases> runs;
  for (std::int64_t phase = 0; phase < min(whole.stride, whole.output) && runs.size() <= most_parts;
       ++phase) {
    const AxisPhases next(whole, phase);
    if (runs.empty() || runs.back().count == most_together || !runs.back().take(next))
      runs.push_back(next);
  }
  return runs;
}

// Columns are [group, phase down, phase across, column of the group]. This gives each one's own.
Ints own_columns(std::int64_t columns, std::int64_t groups, std::int64_t phases) {
  const std::int64_t each = columns / groups;
  Ints own(columns * phases);
  for (std::int64_t i = 0; i < std::ssize(own); ++i) own[i] = i / (each * phases) * each + i % each;
  return own;
}

// With no taps, one tap of zeros.
QuantizedTensor phase_filters(const QuantizedTensor& all, bool as_codes, std::int64_t width,
                              std::int64_t groups, const AxisPhases& ys, const AxisPhases& xs) {
  const Tensor source =
      as_codes || all.codes().dtype() == DType::float32 ? all.codes() : dequantize(all);
  const std::int64_t columns = source.shape()[0];
  const Ints own = own_columns(columns, groups, ys.count * xs.count);
  const auto tap_bytes = static_cast<std::int64_t>(bytes_of(source.dtype(), source.shape()[-1]));
  const std::int64_t taps = ys.axis.size * xs.axis.size;
  Tensor picked(source.dtype(), {std::ssize(own), taps, source.shape()[-1]});
  for (std::int64_t i = 0; i < std::ssize(own); ++i) {
    std::byte* to = picked.data<std::byte>() + i * taps * tap_bytes;
    const std::byte* from = source.data<std::byte>() + own[i] * (source.bytes().size() / columns);
    std::memset(to, as_codes ? all.params().zero_point(own[i]) : 0, taps * tap_bytes);
    const std::int64_t phase = i / (columns / groups) % (ys.count * xs.count);
    for (std::int64_t tap = 0; tap < taps && !ys.taps.empty() && !xs.taps.empty(); ++tap) {
      const std::int64_t y = ys.taps[phase / xs.count * ys.axis.size + tap / xs.axis.size];
      const std::int64_t x = xs.taps[phase % xs.count * xs.axis.size + tap % xs.axis.size];
      std::memcpy(to + tap * tap_bytes, from + (y * width + x) * tap_bytes, tap_bytes);
    }
  }
  return picked;
}

QuantParams repeated_params(const QuantParams& params, const Ints& own) {
  if (params.has_one_scale()) return params;
  QuantParams::Scales scales;
  QuantParams::ZeroPoints zero_points;
  for (const std::int64_t column : own) {
    scales.push_back(params.scale(column));
    zero_points.push_back(params.zero_point(column));
  }
  return QuantParams::per_axis(0, std::move(scales), std::move(zero_points));
}

// The operands, as far as `GemmSpec` reads them, with weights and a bias for each of these columns.
Operands with_columns(Operands operands, const Ints& own, bool is_exact) {
  Operand& weights = *operands.inputs[1];
  weights = {{is_exact ? weights.dtype : DType::float32, weights.shape.with(0, std::ssize(own)),
              is_exact ? repeated_params(weights.quant, own) : QuantParams()}};
  if (!operands.has_input(2)) return operands;
  Operand& bias = *operands.inputs[2];
  const std::int64_t size = bytes_of(bias.dtype);
  const Tensor repeated(bias.dtype, {std::ssize(own)});
  for (std::int64_t i = 0; i < std::ssize(own); ++i)
    std::memcpy(repeated.data<std::byte>() + i * size,
                static_cast<const std::byte*>(bias.constant_data()) + own[i] * size, size);
  bias = {{bias.dtype, repeated.shape(), repeated_params(bias.quant, own)}, repeated};
  return operands;
}

struct Phase {
  Operands operands;  // holds the bias
  WeightedGemm work;
  StridedCopy scatter;
};

std::vector<Phase> make_phases(const TransposedConvolution& layer, const Operands& operands) {
  const Shape& input = operands.input(0).shape;
  const Shape& output = operands.output().shape;
  const WindowGeometry geometry = layer.window.geometry(input, output);
  const WindowAxis& down = geometry.axes[1];
  const WindowAxis& across = geometry.axes[2];
  if (max(down.stride * down.size, across.stride * across.size) > 1 << 24) return {};
  const QuantizedTensor weights(operands.input(1).require_constant("its weights"),
                                operands.input(1).quant);
  const bool is_exact = layer.product(operands).is_exact();
  const std::int64_t columns = output[-1];
  const std::int64_t each = columns / layer.groups;
  const std::int64_t row = across.output * columns;
  // With a group for each channel, one phase is a depthwise convolution, and several are not.
  const std::int64_t most_together =
      layer.groups > 1 && each == 1 && down.stride * across.stride <= 16 ? 1 : INT32_MAX;
  const auto all_ys = phases_of(down, most_together);
  const auto all_xs = phases_of(across, most_together);
  std::vector<Phase> phases;
  if (all_ys.size() * all_xs.size() > most_parts) return phases;
  for (const AxisPhases& ys : all_ys) {
    for (const AxisPhases& xs : all_xs) {
      // Named: GCC 12 destroys a nested aggregate twice if a later member throws.
      const FilterView view{
          .whole = weights.codes().shape(), .row_taps = ys.as_key(), .column_taps = xs.as_key()};
      const Filters filters{weights.codes(), view, [=, width = across.size, groups = layer.groups] {
                              return phase_filters(weights, is_exact, width, groups, ys, xs);
                            }};
      const Operands own =
          with_columns(operands, own_columns(columns, layer.groups, ys.count * xs.count), is_exact);
      ProblemShape shape{input[0],  ys.axis,      xs.axis,
                         input[-1], layer.groups, columns * ys.count * xs.count};
      shape.reversed = shape.taps() > 1;
      shape.turn_upright();
      const WeightedGemm work{layer.product(own), shape, filters,
                              own.has_input(2) ? own.input(2).constant_data() : nullptr, input[0]};
      const Shape dense{input[0], ys.axis.output, xs.axis.output, layer.groups, ys.count, xs.count,
                        each};
      const StridedCopy scatter{
          dense.dims(),
          dense.strides(),
          {down.output * row, down.stride * row, across.stride * columns, each, row, columns, 1},
          0,
          ys.first * row + xs.first * columns};
      phases.push_back({own, work, scatter});
    }
  }
  return phases;
}

Kernel prepare_phases(Context& context, const std::vector<Phase>& phases) {
  const GemmSpec& product = phases[0].work.product;
  const DType dtype = product.is_exact() ? product.output().dtype : DType::float32;
  Kernel kernel;
  std::vector<std::pair<Kernel, FastCopy>> parts;
  std::int64_t largest = 0;
  for (const Phase& phase : phases) {
    Kernel part = product.is_exact() ? prepare_integer_gemm(context, phase.work)
                                     : prepare_float_gemm(context, phase.work);
    kernel.name = "transposed " + part.name;
    kernel.scratch_bytes = max(kernel.scratch_bytes, part.scratch_bytes);
    largest = max(largest, Shape(phase.scatter.sizes).count());
    parts.emplace_back(std::move(part), FastCopy(context, dtype, phase.scatter));
  }
  const auto dense = kernel.reserve<std::byte>(largest * bits_of(dtype) / 8);
  kernel.run = [parts = std::move(parts), dense](const Buffers& buffers) {
    void* target = dense.in(buffers);
    for (const auto& [part, scatter] : parts) {
      part.run({buffers.inputs, &target, buffers.scratch});
      scatter.run(target, buffers.output());
    }
  };
  return product.is_exact()
             ? kernel
             : through_floats(context, {product.left()}, product.output(), std::move(kernel));
}

}  // namespace

KernelFactory transposed_convolution_operator(const Layer& layer, const Operands& operands) {
  const auto* transposed = layer.as<TransposedConvolution>();
  if (transposed == nullptr || !has_constant_weights(operands) ||
      operands.input(0).shape.rank() > 4 || is_4_bit(operands.input(1).dtype) ||
      (operands.has_input(2) &&
       (is_4_bit(operands.input(2).dtype) || is_block(operands.input(2).dtype) ||
        operands.input(2).quant.block_size() != 0))) {
    return {};
  }
  std::vector<Phase> phases = make_phases(*transposed, operands);
  if (phases.empty()) return {};
  for (const Phase& phase : phases) {
    if (!phase.work.is_supported()) return {};
  }
  return [phases = std::move(phases)](Context& context) { return prepare_phases(context, phases); };
}

}  // namespace kvant::core::cpu
