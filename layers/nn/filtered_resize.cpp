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
    width_ = 2 * reach;
    places_ = Tensor(DType::int32, {size_, width_});
    weights_ = Tensor(DType::float32, {size_, width_});
    for (std::int64_t i = 0; i < size_; ++i) {
      const SourcePlace centre = geometry.source_place(input, axis, i);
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

void FilteredResize::fields(Fields& fields) {
  geometry.grid_field(fields);
  geometry.size_fields(fields);
  fields("cubic", cubic);
  fields("coefficient", coefficient);
  fields("antialias", antialias);
  fields("skips_outside", skips_outside);
}

void FilteredResize::infer(Operands& operands) {
  geometry.infer(operands);
  operands.expect_reals();
}

Kernel FilteredResize::reference(const Operands& operands) const {
  Shape shape = operands.input(0).shape;
  const std::int64_t count = operands.output().count();
  std::vector<AxisFilter> filters;
  // In this order, nothing in between is larger than both the input and the output.
  for (const bool shrinking : {true, false}) {
    for (int axis = 0; axis < shape.rank() && count > 0; ++axis) {
      const Shape& input = operands.input(0).shape;
      if (!geometry.touches(input, axis) || (geometry.sizes[axis] < input[axis]) != shrinking) {
        continue;
      }
      filters.emplace_back(*this, shape, axis);
      shape = shape.with(axis, geometry.sizes[axis]);
    }
  }
  Kernel kernel;
  const std::int64_t room = std::max(count, operands.input(0).count());
  const auto between = kernel.reserve<float>(2 * room);
  kernel.run = [=, filters = std::move(filters)](const Buffers& buffers) {
    const auto* from = buffers.input<float>(0);
    for (std::int64_t i = 0; i < std::ssize(filters); ++i) {
      float* to = between.in(buffers) + i % 2 * room;
      filters[i].run(from, to);
      from = to;
    }
    std::copy_n(from, count, buffers.output<float>());
  };
  return float_kernel(operands, std::move(kernel));
}

}  // namespace kvant::core
