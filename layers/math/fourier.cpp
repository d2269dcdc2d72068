#include "layers/math/fourier.h"

#include "layers/math/fft.h"

namespace kvant::core {
namespace {

// A bound for each element of a transform of any length.
constexpr std::int64_t fourier_steps = 64;

void check_fourier_length(std::int64_t length) {
  require(length >= 1, "its length is ", length, "; expected 1 or more");
  if (length > max_fourier_length)
    fail(Fault::limit, "its length is ", length, "; the limit is ", max_fourier_length);
}

void expect_float_signal(const Operands& operands, std::int64_t parts, bool must_be_real) {
  const Operand& signal = operands.input(0);
  require(signal.dtype == DType::float32 && operands.output().dtype == DType::float32,
          "it cannot take ", signal, " to ", operands.output().dtype, "; expected float32");
  require(may_be_equal(parts, 1) || (parts == 2 && !must_be_real), "its input is ", signal,
          "; expected a last axis of 1", must_be_real ? ", for a one-sided spectrum" : " or 2");
}

std::int64_t bins_of(std::int64_t length, bool one_sided) {
  if (!is_known(length)) return unknown_size;
  return one_sided ? length / 2 + 1 : length;
}

std::int64_t length_of(const Fourier& layer, const Shape& input) {
  const std::int64_t size = input[layer.axis];
  if (layer.length != Fourier::whole_axis) return layer.length;
  if (!is_known(size)) return unknown_size;
  return layer.inverse && layer.one_sided ? 2 * (size - 1) : size;
}

std::int64_t length_of(const ShortTimeFourier& layer, const Operands& operands) {
  if (layer.length != Fourier::whole_axis) return layer.length;
  return operands.has_input(2) ? operands.input(2).count() : operands.input(0).shape[1];
}

}  // namespace

void Fourier::fields(Fields& fields) {
  fields("axis", axis);
  fields("length", length);
  fields("inverse", inverse);
  fields("one_sided", one_sided);
}

void Fourier::infer(Operands& operands) {
  operands.expect(1, 3);
  if (operands.absorb(1, "its length", length) || length != whole_axis)
    check_fourier_length(length);
  operands.absorb(2, "its axis", axis);
  const Shape& input = operands.input(0).shape;
  axis = input.resolve_axis(axis);
  require(axis < input.rank() - 1, "its axis is the last, which holds the parts of each number");
  expect_float_signal(operands, input[-1], one_sided && !inverse);
  const std::int64_t size = length_of(*this, input);
  if (is_known(size)) check_fourier_length(size);
  Ints dims = input.dims();
  dims[axis] = bins_of(size, one_sided && !inverse);
  dims.back() = one_sided && inverse ? 1 : 2;
  operands.outputs[0].shape = Shape::partial(dims);
}

Kernel Fourier::reference(const Operands& operands) const {
  const Shape& input = operands.input(0).shape;
  const Shape& output = operands.output().shape;
  const auto rows_of = [&](const Shape& shape) {
    const std::int64_t step = shape.count(axis + 1, shape.rank());
    return FftRows{shape[axis] * step, shape[-1], step, shape[axis], shape[-1] == 2};
  };
  return fft_kernel({.length = length_of(*this, input),
                     .outer = input.count(0, axis),
                     .inner = input.count(axis + 1, input.rank() - 1),
                     .from = rows_of(input),
                     .to = rows_of(output),
                     .inverse = inverse});
}

std::int64_t Fourier::steps(const Operands& operands) const {
  return operands.output().count() * fourier_steps;
}

void ShortTimeFourier::fields(Fields& fields) {
  fields("hop", hop);
  fields("length", length);
  fields("one_sided", one_sided);
}

void ShortTimeFourier::infer(Operands& operands) {
  operands.expect(1, 4);
  operands.absorb(1, "its hop", hop);
  if (operands.absorb(3, "its length", length) || length != Fourier::whole_axis)
    check_fourier_length(length);
  require(hop >= 1, "its hop is ", hop, "; expected 1 or more");
  const Shape& signal = operands.input(0).shape;
  require(signal.rank() == 2 || signal.rank() == 3, "its input is ", signal,
          "; expected rank 2 or 3");
  expect_float_signal(operands, signal.rank() == 3 ? signal[2] : 1, one_sided);
  const std::int64_t size = length_of(*this, operands);
  if (is_known(size)) check_fourier_length(size);
  if (operands.has_input(2)) {
    const Operand& window = operands.input(2);
    require(window.dtype == DType::float32 && window.shape.rank() == 1 &&
                may_be_equal(window.count(), size),
            "its window is ", window, "; expected ", size, " of float32");
  }
  std::int64_t frames = unknown_size;
  if (is_known(size) && is_known(signal[1])) {
    require(signal[1] >= size, "its input has ", signal[1], " samples; a frame needs ", size);
    frames = (signal[1] - size) / hop + 1;
  }
  operands.outputs[0].shape = Shape::partial({signal[0], frames, bins_of(size, one_sided), 2});
}

Kernel ShortTimeFourier::reference(const Operands& operands) const {
  const Shape& signal = operands.input(0).shape;
  const Shape& output = operands.output().shape;
  const std::int64_t parts = signal.rank() == 3 ? signal[2] : 1;
  const std::int64_t size = length_of(*this, operands);
  return fft_kernel(
      {.length = size,
       .outer = output[0],
       .inner = output[1],
       .from = {signal[1] * parts, min(hop, signal[1]) * parts, parts, size, parts == 2},
       .to = {output.count(1, 4), output.count(2, 4), 2, output[2], true},
       .has_window = operands.has_input(2)});
}

std::int64_t ShortTimeFourier::steps(const Operands& operands) const {
  return operands.output().count() * fourier_steps;
}

}  // namespace kvant::core
