#include <cstring>
#include <numeric>
#include <utility>

#include "backends/cpu/gemm/weighted_gemm.h"
#include "backends/cpu/ops/copies.h"
#include "backends/cpu/ops/float_streams.h"
#include "backends/cpu/ops/operators.h"
#include "layers/nn/convolution.h"

// The outputs that lie a stride apart all use the same taps. Each such phase is a small ordinary
// convolution, with no products of inserted zeros.
namespace kvant::core::cpu {
namespace {

constexpr std::int64_t most_phases = 256;

struct AxisPhase {
  WindowAxis axis;
  Ints taps;  // of the whole window; none if only the bias reaches these outputs

  AxisPhase(const WindowAxis& whole, std::int64_t phase) {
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
};

// With no taps, one tap of zeros.
QuantizedTensor phase_filters(const QuantizedTensor& all, bool as_codes, std::int64_t width,
                              const Ints& ys, const Ints& xs) {
  const Tensor source =
      as_codes || all.codes().dtype() == DType::float32 ? all.codes() : dequantize(all);
  const std::int64_t columns = source.shape()[0];
  const auto tap_bytes = static_cast<std::int64_t>(bytes_of(source.dtype(), source.shape()[-1]));
  const std::int64_t taps =
      max<std::int64_t>(std::ssize(ys), 1) * max<std::int64_t>(std::ssize(xs), 1);
  Tensor picked(source.dtype(), {columns, taps, source.shape()[-1]});
  for (std::int64_t column = 0; column < columns; ++column) {
    std::byte* to = picked.data<std::byte>() + column * taps * tap_bytes;
    const std::byte* from =
        source.data<std::byte>() + column * (std::ssize(source.bytes().span()) / columns);
    std::memset(to, as_codes ? all.params().zero_point(column) : 0, taps * tap_bytes);
    for (const std::int64_t y : ys) {
      for (const std::int64_t x : xs)
        std::memcpy(std::exchange(to, to + tap_bytes), from + (y * width + x) * tap_bytes,
                    tap_bytes);
    }
  }
  return picked;
}

struct Phase {
  WeightedGemm work;
  StridedCopy scatter;
};

std::vector<Phase> make_phases(const TransposedConvolution& layer, const Operands& operands) {
  const Shape& input = operands.input(0).shape;
  const Shape& output = operands.output().shape;
  const WindowGeometry geometry = layer.window.geometry(input, output);
  const WindowAxis& down = geometry.axes[1];
  const WindowAxis& across = geometry.axes[2];
  const QuantizedTensor weights(operands.input(1).require_constant("its weights"),
                                operands.input(1).quant);
  const GemmSpec product = layer.product(operands);
  const std::int64_t columns = output[-1];
  const std::int64_t row = across.output * columns;
  std::vector<Phase> phases;
  for (std::int64_t y = 0; y < min(down.stride, down.output); ++y) {
    for (std::int64_t x = 0; x < min(across.stride, across.output); ++x) {
      const AxisPhase ys(down, y);
      const AxisPhase xs(across, x);
      // Named: GCC 12 destroys a nested aggregate twice if a later member throws.
      const FilterView view{
          .whole = weights.codes().shape(), .row_taps = ys.taps, .column_taps = xs.taps};
      const Filters filters{weights.codes(), view,
                            [=, as_codes = product.is_exact(), width = across.size] {
                              return phase_filters(weights, as_codes, width, ys.taps, xs.taps);
                            }};
      ProblemShape shape{input[0], ys.axis, xs.axis, input[-1], layer.groups, columns};
      shape.reversed = shape.taps() > 1;
      const Shape dense{input[0], ys.axis.output, xs.axis.output, columns};
      phases.push_back(
          {{product, shape, filters,
            operands.has_input(2) ? operands.input(2).constant_data() : nullptr, input[0]},
           {dense.dims(),
            dense.strides(),
            {down.output * row, down.stride * row, across.stride * columns, 1},
            0,
            y * row + x * columns}});
    }
  }
  return phases;
}

Kernel prepare_phases(Context& context, const std::vector<Phase>& phases) {
  const GemmSpec& product = phases[0].work.product;
  const DType dtype = product.is_exact() ? product.output().dtype : DType::float32;
  Kernel kernel;
  std::vector<std::pair<Kernel, FastCopy>> parts;
  for (const Phase& phase : phases) {
    Kernel part = product.is_exact() ? prepare_integer_gemm(context, phase.work)
                                     : prepare_float_gemm(context, phase.work);
    kernel.name = "transposed " + part.name;
    kernel.scratch_bytes = max(kernel.scratch_bytes, part.scratch_bytes);
    parts.emplace_back(std::move(part), FastCopy(context, dtype, phase.scatter));
  }
  // The first phase is the largest.
  const auto dense =
      kernel.reserve<std::byte>(Shape(phases[0].scatter.sizes).count() * bits_of(dtype) / 8);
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
      transposed->window.strides.front() * transposed->window.strides.back() > most_phases) {
    return {};
  }
  std::vector<Phase> phases = make_phases(*transposed, operands);
  for (const Phase& phase : phases) {
    if (!phase.work.is_supported()) return {};
  }
  return [phases = std::move(phases)](Context& context) { return prepare_phases(context, phases); };
}

}  // namespace kvant::core::cpu
