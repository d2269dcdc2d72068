#include "layers/nn/window.h"

#include "base/error.h"
#include "base/limits.h"
#include "tensor/scalar.h"

namespace kvant::core {

std::array<std::int64_t, 3> WindowGeometry::place_of(std::int64_t output_pixel) const {
  const std::int64_t row = output_pixel / axes[2].output;
  return {row / axes[1].output, row % axes[1].output, output_pixel % axes[2].output};
}

std::int64_t WindowGeometry::source(std::int64_t output_pixel, std::int64_t tap) const {
  const auto place = place_of(output_pixel);
  const std::int64_t tap_row = tap / axes[2].size;
  const std::array taps = {tap_row / axes[1].size, tap_row % axes[1].size, tap % axes[2].size};
  std::int64_t pixel = 0;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t at = axes[i].source(place[i], taps[i]);
    if (!axes[i].contains(at)) return -1;
    pixel = pixel * axes[i].input + at;
  }
  return pixel;
}

void Window::fields(Fields& fields) {
  fields("size", size);
  fields("strides", strides);
  fields("dilations", dilations);
  fields("pads_before", pads_before);
  fields("pads_after", pads_after);
  fields.choice("padding", padding, {"given", "same", "same_lower"});
}

void Window::complete(const Shape& input, bool crops) {
  const int rank = input.rank() - 2;
  if (rank < 1 || rank > 3) {
    fail(Fault::unsupported, "its input is ", input,
         "; expected a batch, 1 to 3 spatial axes and channels");
  }
  const auto complete_list = [&](Ints& list, const char* what, std::int64_t usual,
                                 std::int64_t least) {
    if (list.empty()) list.assign(rank, usual);
    if (std::ssize(list) != rank)
      fail(Fault::invalid_argument, "its ", what, " ", to_text(list), " must have ", rank,
           " entries for the input ", input);
    for (const std::int64_t value : list) {
      if (value < least || value > max_elements)
        fail(Fault::invalid_argument, "its ", what, " ", to_text(list), " must lie between ", least,
             " and ", max_elements);
    }
  };
  complete_list(size, "window size", 0, 1);
  complete_list(strides, "strides", 1, 1);
  complete_list(dilations, "dilations", 1, 1);
  complete_list(pads_before, "pads", 0, crops ? -max_elements : 0);
  complete_list(pads_after, "pads", 0, crops ? -max_elements : 0);
  Ints spans;
  for (int i = 0; i < rank; ++i) spans.push_back((size[i] - 1) * dilations[i] + 1);
  if (Shape(spans).count() == 0) fail(Fault::invalid_argument, "its window is empty");
}

Shape Window::resolve(const Shape& input, bool round_up) {
  complete(input);
  Ints output = input.dims();
  bool has_all_pads = true;
  for (std::size_t i = 0; i < size.size(); ++i) {
    const std::int64_t span = (size[i] - 1) * dilations[i] + 1;
    const bool has_extent = is_known(input.dims()[i + 1]);
    // With a stride of 1, every extent has the same pads and loses as much.
    const std::int64_t extent = has_extent ? input.dims()[i + 1] : span;
    if (!has_extent && strides[i] > 1) {
      output[i + 1] = unknown_size;
      has_all_pads = false;
      continue;
    }
    if (padding != Padding::given) {
      const std::int64_t total =
          max<std::int64_t>((divide_up(extent, strides[i]) - 1) * strides[i] + span - extent, 0);
      pads_before[i] = padding == Padding::same ? total / 2 : total - total / 2;
      pads_after[i] = total - pads_before[i];
    }
    const std::int64_t room = extent + pads_before[i] + pads_after[i] - span;
    if (room <= (round_up ? -strides[i] : -1))
      fail(Fault::invalid_argument, "its window ", to_text(size), " does not fit the padded input ",
           input);
    std::int64_t last = round_up ? divide_up(room, strides[i]) : room / strides[i];
    if (round_up && last > 0 && last * strides[i] >= extent + pads_before[i]) --last;
    if (has_extent) {
      output[i + 1] = last + 1;
    } else if (room + 1 != extent) {
      output[i + 1] = unknown_size;
    }
  }
  if (has_all_pads) padding = Padding::given;
  return Shape::partial(output);
}

WindowGeometry Window::geometry(const Shape& input, const Shape& output) const {
  WindowGeometry geometry;
  for (std::size_t i = 0; i < size.size(); ++i) {
    geometry.axes[3 - size.size() + i] = {input.dims()[i + 1], output.dims()[i + 1], size[i],
                                          strides[i],          dilations[i],         pads_before[i],
                                          pads_after[i]};
  }
  return geometry;
}

}  // namespace kvant::core
