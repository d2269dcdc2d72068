#include "layers/nn/filtered_resize.h"

#include <algorithm>

#include "tensor/summation.h"

namespace kvant::core {
namespace {

float filter_weight(const FilteredResize& layer, float distance) {
  const float x = magnitude(distance);
  const float a = layer.coefficient;
  if (!layer.cubic) return max(1 - x, 0.0F);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

bool crops_axis(const FilteredResize& layer, int axis) {
  const std::vector<float>& region = layer.region;
  return !region.empty() && (region[axis] != 0 || region[region.size() / 2 + axis] != 1);
}

// Nothing for a place of the region that lies beyond the input.
std::optional<SourcePlace> filter_centre(const FilteredResize& layer, const Shape& input, int axis,
                                         std::int64_t place) {
  if (layer.region.empty()) return layer.geometry.source_place(input, axis, place);
  const float start = layer.region[axis];
  const float end = layer.region[input.rank() + axis];
  const auto last = static_cast<float>(input[axis] - 1);
  const auto steps = static_cast<float>(layer.geometry.sizes[axis] - 1);
  const float x = steps > 0
                      ? start * last + static_cast<float>(place) * (end - start) * last / steps
                      : (start + end) / 2 * last;
  if (!(x >= 0 && x <= last)) return std::nullopt;
  return SourcePlace{static_cast<std::int64_t>(x), x - round_down(x)};
}

// Each output place along one axis is a weighted sum of `width` input places.
class AxisFilter {
 public:
  AxisFilter(const FilteredResize& layer, const Shape& input, int axis)
      : lines_(input, axis), size_(layer.geometry.sizes[axis]) {
    const Resize& geometry = layer.geometry;
    const auto length = static_cast<float>(lines_.length);
    float stretch = length / static_cast<float>(size_);
    if (!geometry.scales.empty()) stretch = min(1 / geometry.scales[axis], stretch);
    if (!layer.antialias || stretch < 1) stretch = 1;
    const auto reach =
        static_cast<std::int64_t>(-round_down(layer.cubic ? -2 * stretch : -stretch));
    width_ = layer.picks ? 1 : 2 * reach;
    places_ = Tensor(DType::int32, {size_, width_});
    weights_ = Tensor(DType::float32, {size_, width_});
    for (std::int64_t i = 0; i < size_; ++i) {
      const SourcePlace centre = filter_centre(layer, input, axis, i).value_or(SourcePlace{});
      if (layer.picks) {
        const std::int64_t place = centre.whole + (geometry.takes_next(centre.fraction) ? 1 : 0);
        places_.data<std::int32_t>()[i] =
            static_cast<std::int32_t>(clamped<std::int64_t>(place, 0, lines_.length - 1));
        weights_.data<float>()[i] = 1;
        continue;
      }
      const std::int64_t first = clamped<std::int64_t>(centre.whole, -1, lines_.length) + 1 - reach;
      float* weights = weights_.data<float>() + i * width_;
      for (std::int64_t k = 0; k < width_; ++k) {
        const auto place = clamped<std::int64_t>(first + k, 0, lines_.length - 1);
        const double offset = static_cast<double>(first + k - centre.whole) - centre.fraction;
        const float distance = static_cast<float>(offset) / stretch;
        places_.data<std::int32_t>()[i * width_ + k] = static_cast<std::int32_t>(place);
        weights[k] = layer.skips_outside && place != first + k ? 0 : filter_weight(layer, distance);
      }
      const float total = sum_of([&](std::int64_t k) { return weights[k]; });
      for (std::int64_t k = 0; k < width_; ++k) weights[k] /= total;
    }
  }

  void run(const float* from, float* to) const {
    const std::int64_t inner = lines_.inner;
    const auto* places = places_.data<std::int32_t>();
    const auto* weights = weights_.data<float>();
    for (std::int64_t line = 0; line < lines_.outer; ++line, from += lines_.length * inner) {
      for (std::int64_t first = 0; first < size_ * width_; first += width_, to += inner) {
        for (std::int64_t i = 0; i < inner; ++i) {
          to[i] = sum_of([&](std::int64_t k) {
            return from[places[first + k] * inner + i] * weights[first + k];
          });
        }
      }
    }
  }

 private:
  // A filter that shrinks a picture to a few pixels is as wide as the picture.
  template <class Term>
  float sum_of(const Term& term) const {
    return blocked_sum<float>([&](const auto& add) {
      for (std::int64_t k = 0; k < width_; ++k) add(term(k));
    });
  }

  AxisRows lines_;
  std::int64_t size_;
  std::int64_t width_ = 0;
  Tensor places_;
  Tensor weights_;
};

}  // namespace

KVANT_SETUP void FilteredResize::fields(Fields& fields) {
  geometry.grid_field(fields);
  geometry.size_fields(fields);
  fields("cubic", cubic);
  fields("coefficient", coefficient);
  fields("antialias", antialias);
  fields("skips_outside", skips_outside);
  fields("region", region);
  fields("outside_value", outside_value);
  fields("picks", picks);
  geometry.nearest_field(fields);
}

KVANT_SETUP void FilteredResize::infer(Operands& operands) {
  operands.expect(1, 4);
  operands.absorb(3, "its region", region);
  if (operands.inputs.size() > 3) operands.inputs.resize(3);
  const Ints listed = geometry.axes;
  geometry.infer(operands);
  operands.expect_reals();
  if (region.empty()) return;
  const Shape& input = operands.input(0).shape;
  const std::size_t rank = input.rank();
  require(region.size() == 2 * (listed.empty() ? rank : listed.size()), "its region has ",
          region.size(), " numbers; expected two for each axis");
  // The region follows the geometry's axes, which are all of them once that is resolved.
  if (listed.empty() || !geometry.axes.empty()) return;
  std::vector<float> all(rank, 0);
  all.resize(2 * rank, 1);
  for (std::size_t i = 0; i < listed.size(); ++i) {
    all[input.resolve_axis(listed[i])] = region[i];
    all[rank + input.resolve_axis(listed[i])] = region[listed.size() + i];
  }
  region = all;
}

KVANT_SETUP Kernel FilteredResize::reference(const Operands& operands) const {
  Shape shape = operands.input(0).shape;
  const std::int64_t count = operands.output().count();
  std::vector<AxisFilter> filters;
  // In this order, nothing in between is larger than both the input and the output.
  for (const bool shrinking : {true, false}) {
    for (int axis = 0; axis < shape.rank() && count > 0; ++axis) {
      const Shape& input = operands.input(0).shape;
      const bool changes = geometry.touches(input, axis) || crops_axis(*this, axis);
      if (!changes || (geometry.sizes[axis] < input[axis]) != shrinking) continue;
      filters.emplace_back(*this, shape, axis);
      shape = shape.with(axis, geometry.sizes[axis]);
    }
  }
  std::vector<std::pair<AxisRows, std::int64_t>> outside;  // axes of the output, and places
  for (int axis = 0; axis < shape.rank() && count > 0; ++axis) {
    for (std::int64_t i = 0; i < shape[axis] && crops_axis(*this, axis); ++i) {
      if (!filter_centre(*this, operands.input(0).shape, axis, i))
        outside.emplace_back(AxisRows(shape, axis), i);
    }
  }
  Kernel kernel;
  const std::int64_t room = std::max(count, operands.input(0).count());
  const auto between = kernel.reserve<float>(2 * room);
  kernel.run = [=, filters = std::move(filters), value = outside_value](const Buffers& buffers) {
    const auto* from = buffers.input<float>(0);
    for (std::int64_t i = 0; i < std::ssize(filters); ++i) {
      float* to = between.in(buffers) + i % 2 * room;
      filters[i].run(from, to);
      from = to;
    }
    std::copy_n(from, count, buffers.output<float>());
    for (const auto& [lines, place] : outside) {
      for (std::int64_t line = 0; line < lines.count(); ++line)
        buffers.output<float>()[lines.start(line) + place * lines.inner] = value;
    }
  };
  return float_kernel(operands, std::move(kernel));
}

}  // namespace kvant::core
