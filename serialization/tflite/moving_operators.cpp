#include "base/limits.h"
#include "layers/math/compare.h"
#include "layers/math/unary.h"
#include "layers/math/unique.h"
#include "layers/nn/resize.h"
#include "layers/quant/convert.h"
#include "layers/shape/block_shuffle.h"
#include "layers/shape/concat.h"
#include "layers/shape/gather.h"
#include "layers/shape/non_zero.h"
#include "layers/shape/pad.h"
#include "layers/shape/reshape.h"
#include "layers/shape/scatter.h"
#include "layers/shape/shape_of.h"
#include "layers/shape/slice.h"
#include "layers/shape/tile.h"
#include "layers/shape/transpose.h"
#include "layers/shape/update_slice.h"
#include "serialization/tflite/operator_table.h"
#include "serialization/tflite/weights.h"

// Operators that move, pick or measure data.
namespace kvant::core::tflite {
namespace {

template <class Plain>
void moving(Operation& op) {
  op.finish_moving(Plain{}, op.inputs());
}

void translate_reshape(Operation& op) {
  // LiteRT takes the shape from the second input only if that is a list.
  if (op.has_input(1) && size_of(op.input_info(1).shape()) == 1) return moving<Reshape>(op);
  const auto* listed = op.options<ReshapeOptions>().shape();
  if (listed == nullptr && op.has_input(1)) return moving<Reshape>(op);
  Ints dims = op.translation.file.ints(listed != nullptr ? listed : op.output_info(0).shape());
  if (dims == Ints{0}) dims.clear();  // an early way to write a scalar's shape
  op.finish_moving(Reshape{.dims = dims}, {op.input(0)});
}

void translate_squeeze(Operation& op) {
  const Ints axes = op.translation.file.ints(op.options<SqueezeOptions>().axes());
  op.finish_moving(Reshape{Reshape::Mode::squeeze, axes}, {op.input(0)});
}

// The inputs in the output's encoding.
ValueIds joinable_inputs(Operation& op) {
  const TensorType output = op.output_type();
  ValueIds parts = op.inputs();
  for (ValueId& part : parts) {
    if (output.is_real() && op.graph[part].is_real()) part = op.converted(part, output);
  }
  return parts;
}

void translate_concatenation(Operation& op) {
  const auto& options = op.options<ConcatenationOptions>();
  const Clamp clamp = clamp_of(options.activation());
  const ValueId joined = op.add(Concat{options.axis()}, joinable_inputs(op));
  if (clamp.is_open()) return op.finish_with(0, joined);
  op.finish(Unary{{UnaryOp::clamp, clamp.lowest, clamp.highest}}, {joined});
}

void translate_pack(Operation& op) {
  const std::int64_t axis = op.options<PackOptions>().axis();
  ValueIds parts = joinable_inputs(op);
  for (ValueId& part : parts) part = op.add(Reshape{Reshape::Mode::unsqueeze, {axis}}, {part});
  op.finish_with(0, parts.size() == 1 ? parts[0] : op.add(Concat{axis}, parts));
}

void translate_unpack(Operation& op) {
  const std::int64_t axis = op.options<UnpackOptions>().axis();
  ValueIds parts = {op.input(0)};
  if (op.output_count() > 1) {
    parts = op.add_many(Split{axis}, parts,
                        std::vector<Encoding>(op.output_count(), op.graph[parts[0]]));
  }
  for (std::size_t i = 0; i < parts.size(); ++i) {
    op.finish_with(i, op.add(Reshape{Reshape::Mode::squeeze, {axis}}, {parts[i]}));
  }
}

void translate_strided_slice(Operation& op) {
  const auto& options = op.options<StridedSliceOptions>();
  op.finish_moving(
      Slice{.ends_are = options.offset() ? Slice::Ends::offsets : Slice::Ends::places,
            .masks = {options.begin_mask(), options.end_mask(), options.ellipsis_mask(),
                      options.new_axis_mask(), options.shrink_mask()}},
      {op.input(0), op.input(1), op.input(2), no_value, op.input(3)});
}

void translate_update_slice(Operation& op) {
  const ValueId whole = op.input(0);
  op.finish_moving(UpdateSlice{},
                   {whole, op.reinterpreted(op.input(1), op.graph[whole]), op.input(2)});
}

void translate_reverse(Operation& op) {
  const Ints axes = op.constant_input(1, "axes").codes().to_ints();
  const std::size_t count = axes.size();
  op.finish_moving(Slice{Ints(count, -1), Ints(count, INT64_MIN), axes, Ints(count, -1)},
                   {op.input(0)});
}

void translate_pad(Operation& op) {
  const ValueId x = op.input(0);
  ValueId value = op.optional_input(2);
  if (value != no_value) value = op.reinterpreted(value, op.graph[x]);
  op.finish_moving(Pad{}, {x, op.input(1), value});
}

void translate_mirror_pad(Operation& op) {
  const int mode = op.options<MirrorPadOptions>().symmetric();
  if (mode != 0 && mode != 1) fail(Fault::unsupported, "the mode ", mode);
  op.finish_moving(Pad{mode == 0 ? Pad::Mode::reflect : Pad::Mode::symmetric},
                   {op.input(0), op.input(1)});
}

// Pads or crops the axes after the batch, by the rows of input 2.
Pad block_margins(Operation& op, bool crops) {
  Pad pad{.crops = crops};
  const std::int64_t axes = op.input_type(1).count();
  require(axes < max_rank, "its block has ", axes, " axes");
  for (std::int64_t axis = 1; axis <= axes; ++axis) pad.axes.push_back(axis);
  return pad;
}

void translate_space_to_batch(Operation& op) {
  const ValueId padded = op.add(block_margins(op, false), {op.input(0), op.input(2)});
  op.finish_moving(BatchShuffle{.to_space = false}, {padded, op.input(1)});
}

void translate_batch_to_space(Operation& op) {
  const ValueId whole = op.add(BatchShuffle{}, {op.input(0), op.input(1)});
  op.finish_moving(block_margins(op, true), {whole, op.input(2)});
}

void translate_bilinear(Operation& op) {
  const auto& options = op.options<BilinearOptions>();
  if (options.align_corners() && options.half_pixel()) {
    fail(Fault::unsupported, "both align_corners and half_pixel_centers");
  }
  Resize resize{.mode = Resize::Mode::linear, .axes = {1, 2}};
  if (options.align_corners()) resize.grid = Resize::Grid::align_corners;
  if (options.half_pixel()) resize.grid = Resize::Grid::half_pixel;
  // Plain integers, such as a picture's, are interpolated as codes with a scale of 1.
  const ValueId x = op.input(0);
  const TensorType codes = op.graph[x].is_real()
                               ? TensorType(op.graph[x])
                               : TensorType{op.graph[x].dtype, {}, QuantParams::per_tensor(1)};
  op.finish_moving(resize, {op.reinterpreted(x, codes), op.input(1)});
}

void translate_nearest(Operation& op) {
  const auto& options = op.options<NearestOptions>();
  if (options.align_corners() && options.half_pixel()) {
    fail(Fault::unsupported, "both align_corners and half_pixel_centers");
  }
  Resize resize{.axes = {1, 2}};
  if (options.half_pixel()) resize.grid = Resize::Grid::half_pixel_for_nearest;
  if (options.align_corners()) {
    resize.grid = Resize::Grid::align_corners;
    resize.nearest = Resize::Nearest::round_half_up;
  }
  op.finish_moving(resize, {op.input(0), op.input(1)});
}

void add_gather(Operation& op, const Layer& layer, ValueId table, ValueId indexes) {
  const Value& source = op.graph[table];
  if (source.dtype == op.output_type().dtype && source.quant.has_one_scale()) {
    return op.finish_moving(layer, {table, indexes});
  }
  op.finish(layer, {table, indexes});
}

void translate_gather(Operation& op) {
  const auto& options = op.options<GatherOptions>();
  const ValueId table = op.input(0);
  add_gather(op, Gather{options.axis(), options.batch_dims(), false}, table, op.input(1));
}

void translate_gather_nd(Operation& op) {
  const ValueId table = op.input(0);
  add_gather(op, GatherNd{.wraps = false}, table, op.input(1));
}

void translate_embedding_lookup(Operation& op) {
  ValueId table = op.input(1);
  if (is_float(op.output_type().dtype)) table = hybrid_weights(op, table);
  add_gather(op, Gather{.wraps = false}, table, op.input(0));
}

// As in LiteRT, codes are added as plain numbers.
void translate_scatter(Operation& op) {
  const TensorType plain{op.input_type(1).dtype};
  const ValueId zeros = op.add(Expand{}, {op.scalar(0, plain.dtype), op.input(2)});
  op.finish_moving(Scatter{.reduction = Scatter::Reduction::add, .wraps = false},
                   {zeros, op.input(0), op.reinterpreted(op.input(1), plain)});
}

void translate_zeros_like(Operation& op) {
  const ValueId x = op.input(0);
  const ValueId zero =
      op.scalar(static_cast<float>(op.output_type().quant.zero_point()), op.graph[x].dtype);
  op.finish_moving(Expand{}, {zero, op.add(ShapeOf{}, {x}, DType::int32)});
}

void translate_broadcast_args(Operation& op) {
  const ValueId first = op.add(Expand{}, {op.scalar(0, DType::boolean), op.input(0)});
  op.finish(ShapeOf{}, {op.add(Expand{}, {first, op.input(1)})});
}

void translate_one_hot(Operation& op) {
  const std::int64_t axis = op.options<OneHotOptions>().axis();
  const ValueId depth = op.input(1);
  const DType counter = op.graph[depth].dtype;
  Ints dims(op.input_type(0).shape.rank() + 1, 1);
  dims[Shape(dims).resolve_axis(axis)] = -1;
  ValueId places = op.add(Range{}, {op.scalar(0, counter), depth, op.scalar(1, counter)});
  places = op.add(Reshape{.dims = dims}, {places});
  const ValueId indexes = op.add(Reshape{Reshape::Mode::unsqueeze, {axis}}, {op.input(0)});
  op.finish(Select{},
            {op.add(Compare{}, {indexes, places}, DType::boolean), op.input(2), op.input(3)});
}

// As in LiteRT, codes count as plain numbers.
ValueId plain_input(Operation& op) {
  return op.reinterpreted(op.input(0), {op.input_type(0).dtype});
}

void translate_where(Operation& op) {
  const ValueIds found = op.add_many(NonZero{}, {plain_input(op)}, {DType::int64, DType::int64});
  const ValueId places = op.add(Slice{.starts = {0}, .axes = {1}}, {found[0], no_value, found[1]});
  op.finish_with(0, op.add(Transpose{{1, 0}}, {places}));
}

void translate_unique(Operation& op) {
  const ValueIds found = op.add_many(Unique{.sorted = false}, {plain_input(op)},
                                     std::vector<Encoding>(4, DType::int64));
  const ValueId firsts = op.add(Slice{.starts = {0}, .axes = {0}}, {found[0], no_value, found[1]});
  op.finish_with(0, op.add(Gather{}, {op.input(0), firsts}));
  op.finish_with(1, op.add(Cast{}, {found[2]}, op.output_type(1).dtype));
}

template <ShapeOf::Result result>
void measuring(Operation& op) {
  op.finish(ShapeOf{result}, op.inputs());
}

constexpr OperatorEntry moving_entries[] = {
    {Builtin::BATCH_TO_SPACE_ND, Takes::anything, translate_batch_to_space},
    {Builtin::BROADCAST_ARGS, Takes::anything, translate_broadcast_args},
    {Builtin::BROADCAST_TO, Takes::anything, moving<Expand>},
    {Builtin::CONCATENATION, Takes::anything, translate_concatenation},
    {Builtin::DENSIFY, Takes::numbers, [](Operation& op) { op.finish_with(0, op.input(0)); }},
    {Builtin::DEPTH_TO_SPACE, Takes::anything,
     [](Operation& op) {
       op.finish_moving(DepthShuffle{true, op.options<DepthToSpaceOptions>().block()}, op.inputs());
     }},
    {Builtin::DYNAMIC_UPDATE_SLICE, Takes::anything, translate_update_slice},
    {Builtin::EMBEDDING_LOOKUP, Takes::anything, translate_embedding_lookup},
    {Builtin::EXPAND_DIMS, Takes::anything,
     [](Operation& op) {
       op.finish_moving(Reshape{Reshape::Mode::unsqueeze}, {op.input(0), op.input(1)});
     }},
    {Builtin::FILL, Takes::anything,
     [](Operation& op) { op.finish_moving(Expand{}, {op.input(1), op.input(0)}); }},
    {Builtin::GATHER, Takes::anything, translate_gather},
    {Builtin::GATHER_ND, Takes::anything, translate_gather_nd},
    {Builtin::MIRROR_PAD, Takes::anything, translate_mirror_pad},
    {Builtin::ONE_HOT, Takes::anything, translate_one_hot},
    {Builtin::PACK, Takes::anything, translate_pack},
    {Builtin::PAD, Takes::anything, translate_pad},
    {Builtin::PADV2, Takes::anything, translate_pad},
    {Builtin::RANGE, Takes::numbers, [](Operation& op) { op.finish(Range{}, op.inputs()); }},
    {Builtin::RANK, Takes::anything, measuring<ShapeOf::Result::rank>},
    {Builtin::RESHAPE, Takes::anything, translate_reshape},
    {Builtin::RESIZE_BILINEAR, Takes::reals, translate_bilinear},
    {Builtin::RESIZE_NEAREST_NEIGHBOR, Takes::anything, translate_nearest},
    {Builtin::REVERSE_V2, Takes::anything, translate_reverse},
    {Builtin::SCATTER_ND, Takes::numbers, translate_scatter},
    {Builtin::SHAPE, Takes::anything, measuring<ShapeOf::Result::sizes>},
    {Builtin::SLICE, Takes::anything,
     [](Operation& op) {
       op.finish_moving(Slice{.ends_are = Slice::Ends::sizes},
                        {op.input(0), op.input(1), op.input(2)});
     }},
    {Builtin::SPACE_TO_BATCH_ND, Takes::anything, translate_space_to_batch},
    {Builtin::SPACE_TO_DEPTH, Takes::anything,
     [](Operation& op) {
       op.finish_moving(DepthShuffle{false, op.options<SpaceToDepthOptions>().block()},
                        op.inputs());
     }},
    {Builtin::SPLIT, Takes::anything,
     [](Operation& op) { op.finish_moving(Split{}, {op.input(1), no_value, op.input(0)}); }},
    {Builtin::SPLIT_V, Takes::anything, moving<Split>},
    {Builtin::SQUEEZE, Takes::anything, translate_squeeze},
    {Builtin::STRIDED_SLICE, Takes::anything, translate_strided_slice},
    {Builtin::TILE, Takes::anything, moving<Tile>},
    {Builtin::TRANSPOSE, Takes::anything, moving<Transpose>},
    {Builtin::UNIQUE, Takes::anything, translate_unique},
    {Builtin::UNPACK, Takes::anything, translate_unpack},
    {Builtin::WHERE, Takes::anything, translate_where},
    {Builtin::ZEROS_LIKE, Takes::anything, translate_zeros_like},
};

}  // namespace

OperatorEntries moving_operators() { return moving_entries; }

}  // namespace kvant::core::tflite
