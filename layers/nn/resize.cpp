#include "layers/nn/resize.h"

#include <algorithm>
#include <cmath>

#include "base/limits.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

// A scale such as 1.2 has no exact float32, so ONNX Runtime takes a place this near a tie for one.
constexpr double tie_margin = 1e-6;

struct AxisScaling {
  float from;
  float to;
  float scale;  // given by the file, or 0

  // Formats divide by a scale that they are given, and multiply by the ratio of given sizes.
  float shrink(float place) const { return scale > 0 ? place / scale : place * (from / to); }
};

float source_coordinate(Resize::Grid grid, const AxisScaling& axis, float place) {
  using Grid = Resize::Grid;
  const float centred = axis.shrink(place + 0.5F) - 0.5F;
  switch (grid) {
    case Grid::asymmetric:
      return axis.shrink(place);
    case Grid::align_corners:
      return axis.to > 1 ? place * ((axis.from - 1) / (axis.to - 1)) : 0;
    case Grid::half_pixel:
      return centred;
    case Grid::pytorch_half_pixel:
      return axis.to > 1 ? centred : 0;
    case Grid::half_pixel_symmetric:
      return centred + (axis.from - axis.shrink(axis.to)) / 2;
    case Grid::half_pixel_for_nearest:
      return axis.shrink(place + 0.5F);
  }
  return 0;
}

SourcePlace place_at(double x) {
  const double bounded = std::isnan(x) ? 0 : clamped<double>(x, -max_elements, max_elements);
  const double whole = std::floor(bounded);
  return {static_cast<std::int64_t>(whole), bounded - whole};
}

SourcePlace place_of_fraction(std::int64_t numerator, std::int64_t denominator) {
  const std::int64_t rest = (numerator % denominator + denominator) % denominator;
  return {(numerator - rest) / denominator,
          static_cast<double>(rest) / static_cast<double>(denominator)};
}

SourcePlace exact_source_place(Resize::Grid grid, std::int64_t from, std::int64_t to,
                               std::int64_t place) {
  using Grid = Resize::Grid;
  if (to == 1 && (grid == Grid::align_corners || grid == Grid::pytorch_half_pixel)) return {};
  if (grid == Grid::asymmetric) return place_of_fraction(place * from, to);
  if (grid == Grid::align_corners) return place_of_fraction(place * (from - 1), to - 1);
  const std::int64_t half_a_pixel = grid == Grid::half_pixel_for_nearest ? 0 : to;
  return place_of_fraction((2 * place + 1) * from - half_a_pixel, 2 * to);
}

struct Sampling {
  Shape output;
  Ints input_strides;
  std::vector<std::vector<ResizeSample>> samples;  // by axis; none for one that is untouched

  std::int64_t place(std::int64_t element, int axis) const {
    return element / output.count(axis + 1, output.rank()) % output[axis];
  }

  std::int64_t nearest(std::int64_t element) const {
    std::int64_t offset = 0;
    for (int axis = 0; axis < output.rank(); ++axis) {
      const std::int64_t at = place(element, axis);
      offset += (samples[axis].empty() ? at : samples[axis][at].low) * input_strides[axis];
    }
    return offset;
  }

  template <class Load>
  float linear(std::int64_t element, int axis, std::int64_t offset, const Load& load) const {
    if (axis == output.rank()) return load(offset);
    const auto rest = [&](std::int64_t at) {
      return linear(element, axis + 1, offset + at * input_strides[axis], load);
    };
    if (samples[axis].empty()) return rest(place(element, axis));
    const ResizeSample& sample = samples[axis][place(element, axis)];
    return interpolate(rest(sample.low), rest(sample.high), sample.share);
  }
};

}  // namespace

KVANT_SETUP void Resize::fields(Fields& fields) {
  fields.choice("mode", mode, {"nearest", "linear"});
  grid_field(fields);
  nearest_field(fields);
  size_fields(fields);
}

void Resize::nearest_field(Fields& fields) {
  fields.choice("nearest", nearest, {"floor", "ceil", "round_half_down", "round_half_up"});
}

void Resize::grid_field(Fields& fields) {
  fields.choice("grid", grid,
                {"asymmetric", "align_corners", "half_pixel", "pytorch_half_pixel",
                 "half_pixel_symmetric", "half_pixel_for_nearest"});
}

void Resize::size_fields(Fields& fields) {
  fields("axes", axes);
  fields("sizes", sizes);
  fields("scales", scales);
  fields("exact_places", exact_places);
}

KVANT_SETUP void Resize::infer(Operands& operands) {
  operands.expect(1, 3);
  const Ints asked = operands.absorb_partly(1, "its list of sizes", sizes);
  const bool lacks_scales = operands.lacks_value(2);
  if (!lacks_scales) operands.absorb(2, "its list of scales", scales);
  const Operand& input = operands.input(0);
  if (mode == Mode::linear || !input.same_encoding(operands.output())) operands.expect_reals();
  const std::size_t listed = axes.empty() ? input.shape.rank() : axes.size();
  if (lacks_scales) scales.assign(listed, 1);
  require((asked.size() == listed && (scales.empty() || scales.size() == listed)) ||
              (asked.empty() && scales.size() == listed),
          "it needs ", listed, " sizes or scales for the input ", input.shape);
  Ints all_sizes = input.shape.dims();
  std::vector<float> all_scales(scales.empty() ? 0 : all_sizes.size(), 1.0F);
  Ints listed_axes;
  for (std::size_t i = 0; i < listed; ++i) {
    const int axis =
        input.shape.resolve_axis(axes.empty() ? static_cast<std::int64_t>(i) : axes[i]);
    listed_axes.push_back(axis);
    if (!scales.empty()) {
      require(scales[i] > 0 && is_finite(scales[i]), "a scale is ", scales[i],
              "; expected a positive number");
      all_scales[axis] = scales[i];
      const float size = round_down(static_cast<float>(input.shape[axis]) * scales[i]);
      if (lacks_scales || (scales[i] != 1 && !is_known(input.shape[axis]))) {
        all_sizes[axis] = unknown_size;
      } else if (scales[i] != 1) {
        all_sizes[axis] = Rounding{0, 0, max_elements + 1}(size);
      }
    }
    if (!asked.empty()) all_sizes[axis] = asked[i];
  }
  const Shape& output = operands.outputs[0].shape = Shape::partial(all_sizes);
  require(input.count() != 0 || output.count() <= 0, "its input ", input.shape, " is empty");
  if (operands.lacks_value(1) || lacks_scales || !output.is_known()) {
    axes = listed_axes;
    if (lacks_scales) scales.clear();
    return;
  }
  axes.clear();
  sizes = all_sizes;
  scales = all_scales;
}

bool Resize::permute(const Ints& order) {
  for (std::int64_t& axis : axes) axis = order[axis];
  if (!axes.empty()) return true;
  const Resize before = *this;
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    sizes[order[axis]] = before.sizes[axis];
    if (!scales.empty()) scales[order[axis]] = before.scales[axis];
  }
  return true;
}

bool Resize::touches(const Shape& input, int axis) const {
  return sizes[axis] != input[axis] || (!scales.empty() && scales[axis] != 1);
}

SourcePlace Resize::source_place(const Shape& input, int axis, std::int64_t place) const {
  if (exact_places && (scales.empty() || grid == Grid::align_corners)) {
    return exact_source_place(grid, input[axis], sizes[axis], place);
  }
  if (exact_places && grid == Grid::half_pixel_symmetric) {
    const auto centre = [](std::int64_t size) { return static_cast<double>(size - 1) / 2; };
    const double from_centre = (static_cast<double>(place) - centre(sizes[axis])) / scales[axis];
    return place_at(centre(input[axis]) + from_centre);
  }
  const AxisScaling scaling{static_cast<float>(input[axis]), static_cast<float>(sizes[axis]),
                            scales.empty() ? 0 : scales[axis]};
  return place_at(source_coordinate(grid, scaling, static_cast<float>(place)));
}

bool Resize::takes_next(double fraction) const {
  if (nearest == Nearest::floor) return false;
  if (nearest == Nearest::ceil) return fraction > 0;
  return nearest == Nearest::round_half_up ? fraction >= 0.5 : fraction > 0.5;
}

std::vector<ResizeSample> Resize::samples(const Shape& input, int axis) const {
  const std::int64_t last = input[axis] - 1;
  const auto index = [&](std::int64_t place) {
    return static_cast<std::int32_t>(clamped<std::int64_t>(place, 0, last));
  };
  std::vector<ResizeSample> result(sizes[axis]);
  for (std::int32_t i = 0; i < sizes[axis]; ++i) {
    SourcePlace x = source_place(input, axis, i);
    if (!touches(input, axis)) {
      result[i] = {i, i};
    } else if (mode == Mode::nearest) {
      if (exact_places && !scales.empty() && std::fabs(x.fraction - 0.5) <= tie_margin) {
        x.fraction = 0.5;
      }
      const std::int32_t picked = index(x.whole + (takes_next(x.fraction) ? 1 : 0));
      result[i] = {picked, picked};
    } else {
      if (x.whole < 0 || x.whole >= last) x = {index(x.whole)};
      result[i] = {index(x.whole), index(x.whole + 1), static_cast<float>(x.fraction)};
    }
  }
  return result;
}

KVANT_SETUP Kernel Resize::reference(const Operands& operands) const {
  const TensorType& input = operands.input(0);
  const TensorType& output = operands.output();
  const std::int64_t count = output.count();
  Sampling sampling{output.shape, input.shape.strides(), {}};
  for (int axis = 0; axis < input.shape.rank(); ++axis) {
    sampling.samples.push_back(touches(input.shape, axis) ? samples(input.shape, axis)
                                                          : std::vector<ResizeSample>());
  }

  if (mode == Mode::nearest && input.same_encoding(output) && !is_float(input.dtype) &&
      input.quant.has_one_scale()) {
    return {.run = [=](const Buffers& buffers) {
      for (std::int64_t i = 0; i < count; ++i) {
        store_integer(output.dtype, buffers.output(), i,
                      load_integer(input.dtype, buffers.input(0), sampling.nearest(i)));
      }
    }};
  }
  if (mode == Mode::linear && input.is_narrow_codes() && output.is_narrow_codes()) {
    return {.run = [=](const Buffers& buffers) {
      const Rounding rounding = output.quantizer().rounding;
      const float multiplier = code_multiplier(input, output);
      const std::int32_t zero_point = input.quant.zero_point();
      const auto centred = [&](std::int64_t i) {
        return static_cast<float>(load_integer(input.dtype, buffers.input(0), i) - zero_point);
      };
      for (std::int64_t i = 0; i < count; ++i) {
        store_integer(output.dtype, buffers.output(), i,
                      rounding(sampling.linear(i, 0, 0, centred) * multiplier));
      }
    }};
  }
  return float_kernel(
      operands, {.run = [=, mode = mode](const Buffers& buffers) {
        const auto load = [&](std::int64_t i) { return buffers.input<float>(0)[i]; };
        for (std::int64_t i = 0; i < count; ++i) {
          buffers.output<float>()[i] =
              mode == Mode::nearest ? load(sampling.nearest(i)) : sampling.linear(i, 0, 0, load);
        }
      }});
}

Traits Resize::traits() const {
  const bool is_nearest = mode == Mode::nearest;
  return {.picks = is_nearest,
          .keeps_range = true,
          .is_idle_at_same_shape =
              is_nearest && std::count(scales.begin(), scales.end(), 1.0F) == std::ssize(scales),
          .has_attribute_inputs = true};
}

}  // namespace kvant::core
