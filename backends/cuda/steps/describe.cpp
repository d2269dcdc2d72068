#include "backends/cuda/steps/describe.h"

#include <algorithm>

#include "tensor/strided_copy.h"

namespace kvant::core::cuda {
namespace {

Slide slide_of(const WindowAxis& axis, bool transposed) {
  const auto narrow = [](std::int64_t value) { return static_cast<std::int32_t>(value); };
  const std::int64_t direction = transposed ? -1 : 1;
  return {.input = narrow(axis.input),
          .stride = narrow(transposed ? 1 : axis.stride),
          .dilation = narrow(direction * axis.dilation),
          .padding = narrow(direction * axis.pad_before),
          .size = Divisor(axis.size),
          .output = Divisor(axis.output),
          .spread = Divisor(transposed ? axis.stride : 1)};
}

}  // namespace

Coding coding_of(const TensorType& type, const Clamp& clamp) {
  if (is_float(type.dtype)) return {.dtype = type.dtype};
  Coding coding{.dtype = type.dtype,
                .is_float = false,
                .is_narrow = bits_of(type.dtype) <= 16,
                .quantize = {type.quant.scale(), clamp.rounding(type)}};
  if (coding.is_narrow) coding.narrow = NarrowRounding::of(coding.quantize.rounding);
  return coding;
}

Walk walk_of(const Ints& sizes, const Ints& first_strides, const Ints& second_strides) {
  const StridedCopy box = StridedCopy{sizes, first_strides,
                                      second_strides.empty() ? Ints(sizes.size()) : second_strides}
                              .simplified();
  require(std::ssize(box.sizes) <= max_rank, "it walks over ", box.sizes.size(), " axes");
  Walk walk;
  for (std::size_t axis = box.sizes.size(); axis-- > 0;) {
    if (box.sizes[axis] <= 1) continue;
    walk.sizes[walk.rank] = Divisor(box.sizes[axis]);
    walk.strides[walk.rank++] = {static_cast<std::uint32_t>(box.from_strides[axis]),
                                 static_cast<std::uint32_t>(box.to_strides[axis])};
  }
  return walk;
}

bool fits_kernels(const WindowGeometry& geometry) {
  return std::all_of(geometry.axes.begin(), geometry.axes.end(), [](const WindowAxis& axis) {
    return axis.output * axis.stride + axis.span() + std::abs(axis.pad_before) <= max_elements;
  });
}

VolumeWindow window_of(const WindowGeometry& geometry, bool transposed) {
  const auto& [depth, height, width] = geometry.axes;
  return {.depth = slide_of(depth, transposed),
          .plane = {slide_of(height, transposed), slide_of(width, transposed)},
          .plane_taps = Divisor(height.size * width.size),
          .plane_pixels = Divisor(height.output * width.output)};
}

}  // namespace kvant::core::cuda
