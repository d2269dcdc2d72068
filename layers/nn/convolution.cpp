#include "layers/nn/convolution.h"

#include <algorithm>

#include "layers/nn/winograd.h"

namespace kvant::core {
namespace {

// Takes the window's size from the weights, and checks the channels.
void resolve_weights(const Operands& operands, Window& window, std::int64_t& groups) {
  const Shape& input = operands.input(0).shape;
  const Shape& weights = operands.input(1).shape;
  require(weights.rank() == input.rank() && input.rank() >= 3 && weights.count() > 0,
          "its weights ", weights, " do not fit its input ", input);
  const Ints size(weights.dims().begin() + 1, weights.dims().end() - 1);
  if (!window.size.empty() && window.size != size)
    fail(Fault::invalid_argument, "its window is ", to_text(window.size), " but its weights are ",
         weights);
  window.size = size;
  if (groups == 0) groups = input[-1] / weights[-1];
  require(groups > 0 && groups <= weights[0] && may_be_equal(input[-1], groups * weights[-1]) &&
              weights[0] % groups == 0,
          "its input has ", input[-1], " channels, which does not fit weights ", weights, " in ",
          groups, " group(s)");
}

GemmSpec window_product(const GemmOptions& options, const Operands& operands) {
  const Shape& weights = operands.input(1).shape;
  return {
      options,
      operands,
      {.depth = weights.count(1, weights.rank()), .columns = weights[0], .right_column_axis = 0}};
}

// `source(output pixel, tap)` gives the input pixel, or -1.
template <class Source>
Kernel window_reference(const GemmSpec& product, const WindowGeometry& geometry,
                        std::int64_t groups, Source source) {
  const std::int64_t batch = product.left().shape[0];
  const std::int64_t channels = product.left().shape[-1];
  const std::int64_t group_channels = channels / groups;
  const std::int64_t pixels = geometry.output_pixels();
  GemmIndexing terms{.rows = batch * pixels,
                     .groups = groups,
                     .column_stride = product.layout().depth,
                     .dynamic_rows = batch};
  terms.left_elements = [=](std::int64_t row, std::int64_t group, std::int64_t* elements) {
    if (group > 0) {  // groups come in order, so shift the one before
      for (std::int64_t k = 0; k < geometry.taps() * group_channels; ++k) {
        if (elements[k] >= 0) elements[k] += group_channels;
      }
      return;
    }
    for (std::int64_t tap = 0; tap < geometry.taps(); ++tap) {
      const std::int64_t pixel = source(row % pixels, tap);
      const std::int64_t first = (row / pixels * geometry.input_pixels() + pixel) * channels;
      for (std::int64_t c = 0; c < group_channels; ++c) *elements++ = pixel < 0 ? -1 : first + c;
    }
  };
  return gemm_reference(product, std::move(terms));
}

// The input pixel whose tap `tap` lands on `output_pixel`, or -1.
std::int64_t spreading_source(const WindowGeometry& geometry, std::int64_t output_pixel,
                              std::int64_t tap) {
  const auto place = geometry.place_of(output_pixel);
  std::int64_t taps_after = geometry.taps();
  std::int64_t pixel = 0;
  for (std::size_t i = 0; i < place.size(); ++i) {
    const WindowAxis& axis = geometry.axes[i];
    taps_after /= axis.size;
    const std::int64_t at =
        place[i] + axis.pad_before - tap / taps_after % axis.size * axis.dilation;
    if (at % axis.stride != 0 || !axis.contains(at / axis.stride)) return -1;
    pixel = pixel * axis.input + at / axis.stride;
  }
  return pixel;
}

}  // namespace

void Convolution::fields(Fields& fields) {
  window.fields(fields);
  fields("groups", groups);
  options.fields(fields);
  fields("winograd", winograd);
}

void Convolution::infer(Operands& operands) {
  operands.expect(2, 3);
  resolve_weights(operands, window, groups);
  operands.outputs[0].shape =
      window.resolve(operands.input(0).shape).with(-1, operands.input(1).shape[0]);
  product(operands);
  winograd = winograd && may_use_winograd(*this, operands);
}

GemmSpec Convolution::product(const Operands& operands) const {
  return window_product(options, operands);
}

Kernel Convolution::reference(const Operands& operands) const {
  if (winograd) return winograd_reference(*this, operands);
  const WindowGeometry geometry = window.geometry(operands.input(0).shape, operands.output().shape);
  return window_reference(
      product(operands), geometry, groups,
      [=](std::int64_t pixel, std::int64_t tap) { return geometry.source(pixel, tap); });
}

std::int64_t Convolution::multiply_accumulates(const Operands& operands) const {
  return operands.output().count() * product(operands).layout().depth;
}

void TransposedConvolution::fields(Fields& fields) {
  window.fields(fields);
  fields("groups", groups);
  options.fields(fields);
  fields("output_padding", output_padding);
  fields("output_size", output_size);
}

void TransposedConvolution::infer(Operands& operands) {
  operands.expect(2, 4);
  Ints sizes = operands.absorb_partly(3, "its output size", output_size);
  resolve_weights(operands, window, groups);
  const Shape& input = operands.input(0).shape;
  window.complete(input, true);
  const std::size_t rank = window.size.size();
  if (sizes.size() == rank + 2) sizes = Ints(sizes.begin() + 1, sizes.end() - 1);
  if (output_padding.empty()) output_padding.assign(rank, 0);
  require(
      Shape(output_padding).rank() == input.rank() - 2 && (sizes.empty() || sizes.size() == rank),
      "its output size and padding must have ", rank, " entries");
  Ints output = input.with(-1, operands.input(1).shape[0]).dims();
  if (operands.lacks_value(3) || !input.with(0, 1).with(-1, 1).is_known()) {
    for (std::size_t i = 0; i < rank; ++i) output[i + 1] = sizes.empty() ? unknown_size : sizes[i];
    operands.outputs[0].shape = Shape::partial(output);
    product(operands);
    return;
  }
  output_size = Shape(sizes).dims();
  for (std::size_t i = 0; i < rank; ++i) {
    const std::int64_t extent = input.dims()[i + 1];
    const std::int64_t full = (extent - 1) * window.strides[i] +
                              (window.size[i] - 1) * window.dilations[i] + 1 + output_padding[i];
    std::int64_t size = full - window.pads_before[i] - window.pads_after[i];
    if (window.padding != Window::Padding::given) size = extent * window.strides[i];
    if (!output_size.empty()) size = output_size[i];
    if (window.padding != Window::Padding::given) {
      const std::int64_t total = max<std::int64_t>(full - size, 0);
      window.pads_before[i] =
          window.padding == Window::Padding::same ? total / 2 : total - total / 2;
    }
    window.pads_after[i] = full - output_padding[i] - size - window.pads_before[i];
    require(size >= 0, "its pads leave no output");
    output[i + 1] = size;
  }
  operands.outputs[0].shape = Shape::partial(output);
  window.padding = Window::Padding::given;
  window.complete(input, true);
  output_padding.clear();
  output_size.clear();
  product(operands);
}

GemmSpec TransposedConvolution::product(const Operands& operands) const {
  return window_product(options, operands);
}

Kernel TransposedConvolution::reference(const Operands& operands) const {
  const WindowGeometry geometry = window.geometry(operands.input(0).shape, operands.output().shape);
  return window_reference(
      product(operands), geometry, groups,
      [=](std::int64_t pixel, std::int64_t tap) { return spreading_source(geometry, pixel, tap); });
}

std::int64_t TransposedConvolution::multiply_accumulates(const Operands& operands) const {
  return operands.input(0).count() / operands.input(0).shape[-1] * operands.input(1).count();
}

// The reference visits every tap for every output.
std::int64_t TransposedConvolution::steps(const Operands& operands) const {
  const Shape& weights = operands.input(1).shape;
  return std::max(multiply_accumulates(operands),
                  operands.output().count() * weights.count(1, weights.rank()));
}

}  // namespace kvant::core
