#include "graph/lowering/filled_parts.h"

#include <numeric>

#include "graph/lowering/rewriting.h"
#include "layers/detection/detection.h"
#include "layers/math/compare.h"
#include "layers/math/float64.h"
#include "layers/math/reduce.h"
#include "layers/nn/softmax.h"
#include "layers/quant/convert.h"
#include "layers/shape/concat.h"
#include "layers/shape/gather.h"
#include "layers/shape/pad.h"
#include "layers/shape/reshape.h"
#include "layers/shape/slice.h"
#include "layers/shape/tile.h"
#include "layers/shape/transpose.h"

namespace kvant::core {
namespace {

void expect_rule(bool holds) {
  if (holds) return;
  fail(Fault::unsupported,
       "an input's size depends on the data, which this layer cannot follow; end the model before "
       "it, and do the rest in your own code");
}

bool names_axis(const Ints& axes, std::int64_t axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}

class FilledFollower {
 public:
  FilledFollower(Graph& graph, Node& node, const FilledUse& use)
      : graph_(graph), node_(node), use_(use), output_(use.operands.output().shape) {}

  std::optional<FilledPart> follow() {
    const Layer layer = node_.layer;
    if (layer.as<Reshape>() != nullptr) return reshaped();
    if (layer.as<Expand>() != nullptr) return expanded();
    if (const auto* pad = layer.as<Pad>()) return padded(*pad);
    expect_rule(std::none_of(use_.slopes.begin(), use_.slopes.end(),
                             [](const auto& slopes) { return slopes.has_value(); }));
    if (layer.role() == Role::elementwise || layer.as<Cast>() != nullptr ||
        layer.as<Float64>() != nullptr) {
      return broadcast_part();
    }
    if (const auto* slice = layer.as<Slice>()) return sliced(*slice);
    if (const auto* gather = layer.as<Gather>()) return gathered(*gather);
    if (const auto* gather = layer.as<GatherNd>()) return gathered(*gather);
    if (layer.as<NonMaxSuppression>() != nullptr) return suppressed();
    if (const auto* concat = layer.as<Concat>()) return beside({concat->axis}, broadcast_part());
    if (const auto* split = layer.as<Split>()) return beside({split->axis}, part(0));
    if (const auto* reduce = layer.as<Reduce>()) return reduced(reduce->axes, reduce->keep_dims);
    if (const auto* best = layer.as<ArgExtreme>()) return reduced({best->axis}, best->keep_dims);
    if (const auto* softmax = layer.as<Softmax>(); softmax && !softmax->through_last_axis) {
      return reduced({softmax->axis}, true);
    }
    expect_rule(transpose_order(&node_) != nullptr);
    return moved_to(part(0), inverse_permutation(*transpose_order(&node_))[part(0).axis]);
  }

 private:
  FilledPart part(std::size_t input) const {
    expect_rule(use_.parts[input].has_value());
    return *use_.parts[input];
  }
  const Shape& shape(std::size_t input) const { return use_.operands.input(input).shape; }
  const SizeSlopes* slopes(std::size_t input) const {
    return input < use_.slopes.size() && use_.slopes[input] ? &*use_.slopes[input] : nullptr;
  }

  static FilledPart moved_to(FilledPart filled, std::int64_t axis) {
    filled.axis = static_cast<int>(axis);
    return filled;
  }
  static FilledPart beside(const Ints& axes, const FilledPart& filled) {
    expect_rule(!names_axis(axes, filled.axis));
    return filled;
  }

  // Replaces what is not filled of an input by `value`.
  void blank(std::size_t input, float value) {
    const FilledPart filled = part(input);
    const Value& x = graph_[node_.inputs[input]];
    Ints dims(shape(input).rank() - filled.axis, 1);
    dims[0] = shape(input)[filled.axis];
    const Tensor places(DType::int64, dims);
    std::iota(places.data<std::int64_t>(), places.data<std::int64_t>() + dims[0], 0);
    const ValueId ruler = graph_.add_constant(places);
    const ValueId is_filled = graph_.add_layer_near(node_, Compare{Compare::Op::less},
                                                    {ruler, filled.count}, DType::boolean);
    const Tensor filler(x.dtype, {});
    TensorType{x.dtype, {}, x.quant}.write_floats(&value, filler.data());
    const ValueIds inputs = {is_filled, node_.inputs[input],
                             graph_.add_constant({filler, x.quant})};
    node_.inputs[input] = graph_.add_layer_near(node_, Select{}, inputs, x.dtype, x.quant);
  }

  // All inputs that extend along the filled axis must have one count.
  FilledPart broadcast_part() const {
    std::optional<FilledPart> found;
    const auto missing_axes = [&](std::size_t i) { return output_.rank() - shape(i).rank(); };
    for (std::size_t i = 0; i < node_.inputs.size() && !found; ++i) {
      if (use_.parts[i]) found = FilledPart{part(i).axis + missing_axes(i), part(i).count};
    }
    expect_rule(found.has_value());
    for (std::size_t i = 0; i < node_.inputs.size(); ++i) {
      const int axis = found->axis - missing_axes(i);
      expect_rule(use_.parts[i] ? part(i).axis == axis && part(i).count == found->count
                                : axis < 0 || shape(i)[axis] == 1);
    }
    return *found;
  }

  FilledPart reduced(const Ints& axes, bool keep_dims) const {
    const FilledPart filled = beside(axes, part(0));
    const auto before = std::lower_bound(axes.begin(), axes.end(), filled.axis) - axes.begin();
    return {filled.axis - static_cast<int>(keep_dims ? 0 : before), filled.count};
  }

  // The one entry of a list of sizes that changes with the count, by `slope` for each place.
  static std::int64_t changing_entry(const SizeSlopes& sizes, std::int64_t slope) {
    const Ints list = sizes.slopes.to_ints();
    const auto found = std::find(list.begin(), list.end(), slope);
    expect_rule(found != list.end() &&
                std::count(list.begin(), list.end(), 0) + 1 == std::ssize(list));
    return found - list.begin();
  }

  FilledPart reshaped() const {
    const FilledPart filled = part(0);
    Ints fitting;
    for (int axis = 0; axis < output_.rank(); ++axis) {
      if (output_[axis] == shape(0)[filled.axis] &&
          output_.count(0, axis) == shape(0).count(0, filled.axis)) {
        fitting.push_back(axis);
      }
    }
    if (const SizeSlopes* sizes = slopes(1)) {
      expect_rule(sizes->count == filled.count && names_axis(fitting, changing_entry(*sizes, 1)));
      fitting = {changing_entry(*sizes, 1)};
    }
    if (fitting.size() > 1) fitting = {axis_of_single_place(filled.axis)};
    expect_rule(fitting.size() == 1);
    return moved_to(filled, fitting[0]);
  }

  // With a capacity of 1 the sizes do not tell where an axis went, but what was written does.
  std::int64_t axis_of_single_place(int axis) const {
    const ValueIds& inputs = use_.unresolved.inputs;
    const Reshape& written = *use_.unresolved.layer.as<Reshape>();
    const Ints dims = inputs.size() > 1 && inputs[1] != no_value
                          ? graph_.constant(inputs[1]).codes().to_ints()
                          : written.dims;
    if (written.mode == Reshape::Mode::flatten)
      return axis < shape(0).resolve_axis(dims[0]) ? 0 : 1;
    if (written.mode == Reshape::Mode::squeeze) {
      const std::vector<bool> dropped = mark_axes(dims, shape(0).rank());
      expect_rule(!dims.empty() && !dropped[axis]);
      return axis - std::count(dropped.begin(), dropped.begin() + axis, true);
    }
    if (written.mode == Reshape::Mode::unsqueeze) {
      const std::vector<bool> added = mark_axes(dims, output_.rank());
      for (int place = 0; place <= axis; ++place) axis += added[place] ? 1 : 0;
      return axis;
    }
    expect_rule(names_axis(dims, -1));
    return std::find(dims.begin(), dims.end(), -1) - dims.begin();
  }

  FilledPart expanded() const {
    const SizeSlopes* sizes = slopes(1);
    if (sizes == nullptr) return broadcast_part();
    const FilledPart filled{
        static_cast<int>(output_.rank() - sizes->slopes.count() + changing_entry(*sizes, 1)),
        sizes->count};
    const int axis = filled.axis - (output_.rank() - shape(0).rank());
    expect_rule(output_[filled.axis] == sizes->capacity &&
                (use_.parts[0] ? part(0).axis == axis && part(0).count == filled.count
                               : axis < 0 || shape(0)[axis] == 1));
    return filled;
  }

  // Padding up to a fixed size is how a model gives its detections a fixed shape.
  std::optional<FilledPart> padded(const Pad& pad) {
    const FilledPart filled = part(0);
    expect_rule(pad.before[filled.axis] == 0 && slopes(2) == nullptr && slopes(3) == nullptr);
    if (slopes(1) == nullptr) {
      expect_rule(pad.after[filled.axis] == 0);
      return FilledPart{filled.axis, filled.count};
    }
    expect_rule(pad.mode == Pad::Mode::constant && slopes(1)->count == filled.count &&
                use_.unresolved.inputs.size() < 4 &&
                slopes(1)->slopes.shape() == Shape{std::int64_t{2} * output_.rank()} &&
                changing_entry(*slopes(1), -1) == output_.rank() + filled.axis);
    blank(0, pad.value);
    return std::nullopt;
  }

  FilledPart sliced(const Slice& slice) {
    FilledPart filled = part(0);
    expect_rule(slice.dropped_axes.empty() && slice.new_axes.empty() &&
                slice.starts[filled.axis] == 0 && slice.steps[filled.axis] == 1);
    if (output_[filled.axis] == shape(0)[filled.axis]) return filled;
    const ValueIds& written = use_.unresolved.inputs;
    const Ints ends = written.size() > 2 && written[2] != no_value
                          ? graph_.constant(written[2]).codes().to_ints()
                          : use_.unresolved.layer.as<Slice>()->ends;
    expect_rule(std::all_of(ends.begin(), ends.end(), [](std::int64_t end) { return end >= 0; }));
    const ValueId most =
        graph_.add_constant(Tensor::of_ints(DType::int64, {}, {output_[filled.axis]}));
    filled.count =
        graph_.add_layer_near(node_, Binary{BinaryOp::minimum}, {filled.count, most}, DType::int64);
    return filled;
  }

  FilledPart gathered(const Gather& gather) {
    expect_rule(gather.batch_dims == 0);
    if (!use_.parts[1]) {
      const FilledPart table = beside({gather.axis}, part(0));
      return moved_to(table, table.axis + (table.axis > gather.axis ? shape(1).rank() - 1 : 0));
    }
    expect_rule(!use_.parts[0] || (part(0).axis == gather.axis && part(1).holds_places));
    blank(1, 0);
    return {static_cast<int>(gather.axis) + part(1).axis, part(1).count};
  }

  FilledPart gathered(const GatherNd& gather) {
    const FilledPart indexes = beside({shape(1).rank() - 1}, part(1));
    expect_rule(gather.batch_dims == 0 && !use_.parts[0]);
    blank(1, 0);
    return {indexes.axis, indexes.count};
  }

  // Boxes that are not filled get a score that is never picked.
  std::optional<FilledPart> suppressed() {
    expect_rule(part(0).axis == 1 && part(1).axis == 2 && part(0).count == part(1).count &&
                is_float32(graph_, node_.inputs[1]));
    blank(1, -infinity);
    return std::nullopt;
  }

  Graph& graph_;
  Node& node_;
  const FilledUse& use_;
  const Shape& output_;
};

}  // namespace

std::optional<FilledPart> follow_filled_part(Graph& graph, Node& node, const FilledUse& use) {
  return FilledFollower(graph, node, use).follow();
}

}  // namespace kvant::core
