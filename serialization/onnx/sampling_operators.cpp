#include <numeric>

#include "base/limits.h"
#include "layers/math/reduce.h"
#include "layers/nn/matmul.h"
#include "layers/nn/sampling.h"
#include "layers/shape/gather.h"
#include "layers/shape/reshape.h"
#include "layers/shape/scatter.h"
#include "layers/shape/shape_of.h"
#include "layers/shape/slice.h"
#include "layers/shape/tile.h"
#include "serialization/onnx/operators.h"

// Operators that read or write a picture at computed places.
namespace kvant::core::onnx {
namespace {

void translate_grid_sample(Translation& node) {
  using Mode = GridSample::Mode;
  constexpr Mode modes[] = {Mode::linear, Mode::linear, Mode::nearest, Mode::cubic, Mode::cubic};
  const GridSample layer{
      modes[node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})],
      static_cast<GridSample::Padding>(
          node.choice("padding_mode", {"zeros", "border", "reflection"})),
      node.flag("align_corners") ? GridSample::Units::corners : GridSample::Units::edges};
  const ValueId x = node.input(0);
  const ValueId grid = node.input(1);
  const int rank = node.inferred_rank(x).value_or(node.inferred_rank(grid).value_or(4));
  if (rank < 3 || rank > 5) fail(Fault::unsupported, "an input of rank ", rank);
  node.give(
      to_channels_first(node, node.add(layer, {to_channels_last(node, x, rank), grid}), rank));
}

void translate_roi_align(Translation& node) {
  constexpr std::string_view grid = "coordinate_transformation_mode";
  const bool half_pixel = node.choice(grid, {"half_pixel", "output_half_pixel"}) == 0;
  const RoiAlign layer{.rows = node.integer("output_height", 1),
                       .columns = node.integer("output_width", 1),
                       .samples = max<std::int64_t>(node.integer("sampling_ratio", 0), 0),
                       .scale = node.real("spatial_scale", 1),
                       .half_pixel = half_pixel && (node.opset() >= 16 || node.has(grid)),
                       .takes_max = node.choice("mode", {"avg", "max"}) == 1};
  if (layer.samples > RoiAlign::most_samples)
    node.refuse("sampling_ratio = ", layer.samples, " (supported: up to ", RoiAlign::most_samples,
                ")");
  const ValueId x = to_channels_last(node, node.input(0), 4);
  node.give(to_channels_first(node, node.add(layer, {x, node.input(1), node.input(2)}), 4));
}

ValueId entry_of(Translation& node, ValueId list, std::int64_t place) {
  return node.add(Gather{}, {list, node.list({place})});
}

// `length` multiples of `step`, with `later` axes of size 1 after them.
ValueId steps_along(Translation& node, ValueId length, std::int64_t step, std::int64_t later) {
  Ints dims(later + 1, 1);
  dims[0] = -1;
  const ValueId steps =
      binary(node, BinaryOp::multiply, count_up_to(node, length), node.list({step}));
  return node.add(Reshape{.dims = dims}, {steps});
}

// [taps..., outputs...]: the place along `axis` that each tap of each output of a window reads.
ValueId window_places(Translation& node, const Window& window, int axis, ValueId taps,
                      ValueId outputs) {
  const std::int64_t axes = std::ssize(window.strides);
  const ValueId places = binary(
      node, BinaryOp::add, steps_along(node, taps, window.dilations[axis], 2 * axes - 1 - axis),
      steps_along(node, outputs, window.strides[axis], axes - 1 - axis));
  return binary(node, BinaryOp::subtract, places, node.list({window.pads_before[axis]}));
}

// With all its lists checked and filled in, but for the size.
Window window_over(Translation& node, std::int64_t axes) {
  Window window = read_window(node);
  if (window.padding != Window::Padding::given) node.refuse("auto_pad");
  window.size.assign(axes, 1);
  window.complete(Ints(axes + 2, 1));
  return window;
}

// Samples each tap of each output pixel, and then convolves the rows of taps.
void translate_deform_conv(Translation& node) {
  const ValueId x = node.input(0);
  const ValueId weights = node.input(1);
  const ValueId offsets = node.input(2);
  node.with_rank(x, node.inferred_rank(x));
  const int rank = convolution_rank(node, x, weights);
  const int axes = rank - 2;
  const Window window = window_over(node, axes);
  const std::int64_t groups = node.integer("offset_group", 1);
  require(groups > 0 && groups <= max_elements, "its offset_group is ", groups);

  // The groups of offsets become part of the batch.
  const ValueId batch = sizes_of(node, x, 0, 1);
  const ValueId items = binary(node, BinaryOp::multiply, batch, node.list({groups}));
  const ValueId taps = sizes_of(node, weights, 2);
  const ValueId outputs = sizes_of(node, offsets, 2);
  const ValueId tap_count = count_of(node, weights, 2, rank);
  const ValueId pixels = count_of(node, offsets, 2, rank);
  const ValueId one = node.list({1});
  const ValueId rest = node.list({-1});
  const ValueId shifts = reshaped(node, offsets, {items, taps, node.list({axes}), outputs});
  ValueIds coordinates;
  for (int axis = axes; axis-- > 0;) {
    const ValueId places = window_places(node, window, axis, entry_of(node, taps, axis),
                                         entry_of(node, outputs, axis));
    const ValueId shift =
        node.add(Gather{1 + axes}, {shifts, node.scalar(static_cast<float>(axis), DType::int64)});
    const ValueId moved = binary(node, BinaryOp::add, shift, cast(node, places, DType::float32));
    coordinates.push_back(reshaped(node, moved, {items, tap_count, pixels, one}));
  }
  const ValueId grid = transposed(node, joined(node, coordinates, 3), {0, 2, 1, 3});
  const ValueId pictures = groups == 1 ? x : reshaped(node, x, {items, rest, sizes_of(node, x, 2)});
  ValueId samples = node.add(GridSample{.units = GridSample::Units::pixels},
                             {to_channels_last(node, pictures, rank), grid});
  if (const ValueId mask = node.optional_input(4); mask != no_value) {
    const ValueId gains = reshaped(node, mask, {items, tap_count, pixels, one});
    samples = binary(node, BinaryOp::multiply, samples, transposed(node, gains, {0, 2, 1, 3}));
  }
  const ValueId channels = sizes_of(node, x, 1, 2);
  if (groups > 1) {
    samples = reshaped(node, samples, {batch, node.list({groups}), pixels, tap_count, rest});
    samples = reshaped(node, transposed(node, samples, {0, 2, 3, 1, 4}),
                       {batch, pixels, tap_count, channels});
  }
  const ValueId filters =
      transposed(node, node.add(Reshape{Reshape::Mode::sizes_or_same, {0, 0, 1, -1}}, {weights}),
                 {0, 2, 3, 1});
  const Convolution product{.groups = node.integer("group", 1)};
  require(product.groups > 0, "its group is ", product.groups);
  const ValueId sums = node.add(product, {samples, filters, node.optional_input(3)});
  node.give(to_channels_first(
      node, reshaped(node, sums, {batch, outputs, sizes_of(node, weights, 0, 1)}), rank));
}

// Adds each element to its place in the padded picture, with a row for each pixel.
void translate_col2im(Translation& node) {
  using enum BinaryOp;
  const ValueId x = node.input(0);
  const ValueId image = node.input(1);
  const ValueId block = node.input(2);
  std::optional<Shape> listed = node.inferred_shape(image);
  if (!listed || !listed->is_known()) listed = node.inferred_shape(block);
  const std::int64_t axes = listed && listed->is_known() ? listed->count() : 2;
  if (axes < 1 || axes > 3) fail(Fault::unsupported, "blocks of ", axes, " axes");
  Window window = window_over(node, axes);
  const ValueId before = node.list(window.pads_before);
  const ValueId ends = binary(node, add, image, before);
  const ValueId padded = binary(node, add, ends, node.list(window.pads_after));
  window.pads_before.assign(axes, 0);
  const ValueId one = node.list({1});
  const ValueId reach =
      binary(node, multiply, binary(node, subtract, block, one), node.list(window.dilations));
  const ValueId room = binary(node, subtract, binary(node, subtract, padded, reach), one);
  const ValueId outputs =
      binary(node, add, binary(node, floor_divide, room, node.list(window.strides)), one);
  ValueId places = node.list({0});
  for (int axis = 0; axis < axes; ++axis) {
    places = binary(node, add, binary(node, multiply, places, entry_of(node, padded, axis)),
                    window_places(node, window, axis, entry_of(node, block, axis),
                                  entry_of(node, outputs, axis)));
  }
  const ValueId taps = count_of(node, places, 0, axes);
  const ValueId blocks = count_of(node, places, axes, 2 * axes);
  const ValueId channels = binary(node, divide, sizes_of(node, x, 1, 2), taps);
  const ValueId planes = joined(node, {sizes_of(node, x, 0, 1), channels});
  const ValueId updates = transposed(node, reshaped(node, x, {planes, taps, blocks}), {2, 3, 0, 1});
  const ValueId pixels = node.add(Reduce{Reduce::Kind::product, {0}}, {padded});
  const ValueId zeros =
      node.add(Expand{}, {node.scalar(0, node[x].dtype), joined(node, {pixels, planes})});
  const ValueId sums = node.add(Scatter{.reduction = Scatter::Reduction::add, .wraps = false},
                                {zeros, reshaped(node, places, {taps, blocks, one}), updates});
  Ints spatial(axes);
  std::iota(spatial.begin(), spatial.end(), 2);
  const ValueId whole = reshaped(node, transposed(node, sums, {1, 2, 0}), {planes, padded});
  node.give(node.add(Slice{.axes = spatial}, {whole, before, ends}));
}

// The indexes count the elements of the output, whatever its shape.
void translate_max_unpool(Translation& node) {
  const ValueId x = node.input(0);
  const Ints size = node.integers("kernel_shape");
  const Window window = window_over(node, min<std::int64_t>(std::ssize(size), max_rank - 2));
  ValueId dims = node.optional_input(2);
  if (dims == no_value) {
    Ints factors = {1, 1};
    Ints extra = {0, 0};
    for (std::size_t i = 0; i < size.size(); ++i) {
      require(size[i] > 0 && size[i] <= max_elements, "its kernel_shape is ", core::to_text(size));
      factors.push_back(window.strides[i]);
      extra.push_back(size[i] - window.strides[i] - window.pads_before[i] - window.pads_after[i]);
    }
    dims = binary(node, BinaryOp::add,
                  binary(node, BinaryOp::multiply, sizes_of(node, x), node.list(factors)),
                  node.list(extra));
  }
  const Reshape flatten{.dims = {-1}};
  const ValueId zeros = node.add(flatten, {node.add(Expand{}, {node.scalar(0), dims})});
  const ValueId filled =
      node.add(Scatter{.by_element = true, .wraps = false},
               {zeros, node.add(flatten, {node.input(1)}), node.add(flatten, {x})});
  node.give(node.add(Reshape{}, {filled, dims}));
}

// Each pixel's place from -1 to 1, and a one, times its item's matrix.
void translate_affine_grid(Translation& node) {
  using enum BinaryOp;
  const ValueId matrices = node.input(0);
  const ValueId size = node.input(1);
  const std::optional<Shape> listed = node.inferred_shape(size);
  const std::int64_t axes = listed && listed->is_known() ? listed->count() - 2 : 2;
  require(axes == 2 || axes == 3, "its size has ", axes + 2, " entries; expected 4 or 5");
  const bool aligns_corners = node.flag("align_corners");
  const ValueId one = node.scalar(1);
  const ValueId spatial = node.add(Slice{{2}, {INT32_MAX}}, {size});
  const ValueId column = joined(node, {spatial, node.list({1})});
  ValueIds columns;
  for (std::int64_t axis = axes; axis-- > 0;) {
    const ValueId count = entry_of(node, spatial, axis);
    const ValueId length = cast(node, count, DType::float32);
    const ValueId twice = cast(node, steps_along(node, count, 2, axes - axis), DType::float32);
    const ValueId shares =
        aligns_corners ? binary(node, divide, twice,
                                binary(node, maximum, binary(node, subtract, length, one), one))
                       : binary(node, divide, binary(node, add, twice, one), length);
    columns.push_back(node.add(Expand{}, {binary(node, subtract, shares, one), column}));
  }
  columns.push_back(node.add(Expand{}, {one, column}));
  const ValueId places = node.add(Reshape{.dims = {-1, axes + 1}}, {joined(node, columns, -1)});
  node.give(reshaped(node, node.add(MatMul{.transpose_right = true}, {places, matrices}),
                     {entry_of(node, size, 0), spatial, node.list({axes})}));
}

}  // namespace

std::span<const Operator> sampling_operators() {
  using enum Operator::Takes;
  static constexpr Operator list[] = {
      {"AffineGrid", floats, translate_affine_grid},
      {"Col2Im", numbers, translate_col2im},
      {"DeformConv", floats, translate_deform_conv},
      {"GridSample", floats, translate_grid_sample},
      {"MaxUnpool", floats, translate_max_unpool},
      {"RoiAlign", floats, translate_roi_align},
      {"com.microsoft.GridSample", floats, translate_grid_sample},
  };
  return list;
}

}  // namespace kvant::core::onnx
