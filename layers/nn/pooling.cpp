#include "layers/nn/pooling.h"

#include <algorithm>

#include "tensor/elements.h"
#include "tensor/summation.h"

namespace kvant::core {
namespace {

// Calls `visit(input pixel)` for the taps of a window that lie inside the input.
template <class Visit>
void for_each_tap(const WindowGeometry& geometry, std::int64_t output_pixel, const Visit& visit) {
  const auto& [depth, height, width] = geometry.axes;
  const auto place = geometry.place_of(output_pixel);
  const TapRange zs(depth, place[0]);
  const TapRange ys(height, place[1]);
  const TapRange xs(width, place[2]);
  for (std::int64_t z = zs.first; z < zs.end; ++z) {
    for (std::int64_t y = ys.first; y < ys.end; ++y) {
      const std::int64_t row =
          depth.source(place[0], z) * height.input + height.source(place[1], y);
      for (std::int64_t x = xs.first; x < xs.end; ++x)
        visit(row * width.input + width.source(place[2], x));
    }
  }
}

// Calls `fold(output element, for_each, divisor)` for each window. `for_each(visit)` calls
// `visit(input element)` for its taps.
template <class Fold>
void pool(const Pooling& layer, const WindowGeometry& geometry, const Shape& output,
          const Fold& fold) {
  const std::int64_t channels = output[-1];
  const std::int64_t pixels = geometry.output_pixels();
  for (std::int64_t row = 0; row < output[0] * pixels && !is_cancelled(); ++row) {
    const std::int64_t divisor = layer.divisor(geometry, row % pixels);
    for (std::int64_t c = 0; c < channels; ++c) {
      const auto for_each = [&](const auto& visit) {
        for_each_tap(geometry, row % pixels, [&](std::int64_t pixel) {
          visit((row / pixels * geometry.input_pixels() + pixel) * channels + c);
        });
      };
      fold(row * channels + c, for_each, divisor);
    }
  }
}

}  // namespace

KVANT_SETUP void Pooling::fields(Fields& fields) {
  fields.choice("kind", kind, {"max", "average"});
  window.fields(fields);
  fields("round_up", round_up);
  fields("count_padding", count_padding);
  clamp.fields(fields);
}

KVANT_SETUP void Pooling::infer(Operands& operands) {
  operands.expect(1, 1);
  clamp.check();
  const Operand& input = operands.input(0);
  const bool plain_maximum =
      kind == Kind::max && bits_of(input.dtype) <= 16 && input.same_encoding(operands.output());
  if (!plain_maximum) operands.expect_reals();
  operands.outputs[0].shape = window.resolve(input.shape, round_up);
}

std::int64_t Pooling::counted_taps(const WindowAxis& axis, std::int64_t place) const {
  const TapRange taps = count_padding
                            ? TapRange(axis, place, -axis.pad_before, axis.input + axis.pad_after)
                            : TapRange(axis, place);
  return taps.end - taps.first;
}

std::int64_t Pooling::divisor(const WindowGeometry& geometry, std::int64_t output_pixel) const {
  const auto place = geometry.place_of(output_pixel);
  std::int64_t count = 1;
  for (std::size_t i = 0; i < place.size(); ++i) count *= counted_taps(geometry.axes[i], place[i]);
  return max<std::int64_t>(count, 1);
}

KVANT_SETUP Kernel Pooling::reference(const Operands& operands) const {
  const TensorType& input = operands.input(0);
  const TensorType& output = operands.output();
  const WindowGeometry geometry = window.geometry(input.shape, output.shape);
  if (kind == Kind::average && input.is_narrow_codes() && output.is_narrow_codes()) {
    return {.run = [=, *this](const Buffers& buffers) {
      const Rounding rounding = clamp.rounding(output);
      const std::int32_t zero_point = input.quant.zero_point();
      pool(*this, geometry, output.shape,
           [&](std::int64_t i, const auto& for_each, std::int64_t count) {
             std::int64_t sum = 0;
             for_each([&](std::int64_t tap) {
               sum += load_integer(input.dtype, buffers.input(0), tap) - zero_point;
             });
             const float steps = static_cast<float>(sum) * average_multiplier(input, output, count);
             store_integer(output.dtype, buffers.output(), i, rounding(steps));
           });
    }};
  }
  const auto run = [=, *this](const Buffers& buffers) {
    const auto* x = buffers.input<float>(0);
    pool(*this, geometry, output.shape,
         [&](std::int64_t i, const auto& for_each, std::int64_t count) {
           float result = -infinity;
           if (kind == Kind::max) {
             for_each([&](std::int64_t tap) { result = max(result, x[tap]); });
           } else {
             const auto terms = [&](const auto& add) {
               for_each([&](std::int64_t tap) { add(x[tap]); });
             };
             result = blocked_sum<float>(terms) / static_cast<float>(count);
           }
           buffers.output<float>()[i] = clamp(result);
         });
  };
  return float_kernel(operands, {.run = run});
}

std::int64_t Pooling::steps(const Operands& operands) const {
  return operands.output().count() *
         std::min(Shape(window.size).count(), operands.input(0).count());
}

KVANT_SETUP void PoolingIndexes::fields(Fields& fields) {
  window.fields(fields);
  fields("round_up", round_up);
  fields("column_major", column_major);
}

KVANT_SETUP void PoolingIndexes::infer(Operands& operands) {
  operands.expect(1, 1);
  require(operands.output().same_encoding({DType::int64}), "its output must be plain int64");
  operands.outputs[0].shape = window.resolve(operands.input(0).shape, round_up);
}

KVANT_SETUP Kernel PoolingIndexes::reference(const Operands& operands) const {
  const Shape& output = operands.output().shape;
  const WindowGeometry geometry = window.geometry(operands.input(0).shape, output);
  const auto run = [=, column_major = column_major](const Buffers& buffers) {
    const auto* x = buffers.input<float>(0);
    const std::int64_t channels = output[-1];
    const std::int64_t pixels = geometry.input_pixels();
    const auto place_of = [&](std::int64_t element) {
      std::int64_t pixel = element / channels % pixels;
      if (column_major) {
        const std::int64_t height = geometry.axes[1].input;
        const std::int64_t width = geometry.axes[2].input;
        pixel = (pixel % width * height + pixel / width % height) * geometry.axes[0].input +
                pixel / width / height;
      }
      return (element / channels / pixels * channels + element % channels) * pixels + pixel;
    };
    pool({}, geometry, output, [&](std::int64_t i, const auto& for_each, std::int64_t /*count*/) {
      std::int64_t best = -1;
      for_each([&](std::int64_t tap) {
        if (best < 0 || x[tap] > x[best] || is_nan(x[best])) best = tap;
      });
      buffers.output<std::int64_t>()[i] = best < 0 ? best : place_of(best);
    });
  };
  Operands staged = operands;
  staged.outputs[0].dtype = DType::float32;  // so written directly
  return float_kernel(staged, {.run = run});
}

}  // namespace kvant::core
