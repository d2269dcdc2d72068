#include <algorithm>
#include <numeric>

#include "base/limits.h"
#include "layers/math/binary.h"
#include "layers/math/compare.h"
#include "layers/math/cumulative_sum.h"
#include "layers/math/unary.h"
#include "layers/nn/pooling.h"
#include "layers/quant/convert.h"
#include "layers/shape/gather.h"
#include "layers/shape/pad.h"
#include "layers/shape/reshape.h"
#include "layers/shape/scatter.h"
#include "layers/shape/shape_of.h"
#include "layers/shape/transpose.h"
#include "serialization/tflite/operator_table.h"

// The StableHLO operators that converters leave in a file where TFLite has no equal.
namespace kvant::core::tflite {
namespace {

template <class T>
const T& required_options(const T* options) {
  require(options != nullptr, "it has no options");
  return *options;
}

Shape fixed_shape(Operation& op, std::size_t input) {
  const Ints signature = op.translation.file.ints(op.input_info(input).shape_signature());
  if (std::ranges::count(signature, -1) > 0) fail(Fault::unsupported, "dynamic dimensions");
  return op.input_type(input).shape;
}

ValueId with_dims(Operation& op, ValueId x, const Ints& dims) {
  return op.add(Reshape{.dims = dims}, {x});
}

ValueId in_order(Operation& op, ValueId x, const Ints& order) {
  return std::ranges::is_sorted(order) ? x : op.add(Transpose{order}, {x});
}

// How a subgraph joins its two inputs; nothing if it returns the second.
std::optional<BinaryOp> body_operation(Operation& op, std::int64_t index) {
  ModelFile& file = op.translation.file;
  const Subgraph& body = file.subgraph(index);
  const Ints inputs = file.ints(body.inputs());
  const Ints outputs = file.ints(body.outputs());
  if (inputs.size() == 2 && size_of(body.operators()) == 0 && outputs == Ints{inputs[1]})
    return std::nullopt;
  if (inputs.size() == 2 && size_of(body.operators()) == 1) {
    const OperatorInfo& only = entry(body.operators(), 0, "operator");
    const std::string name =
        operator_name(entry(file.root().operator_codes(), only.code_index(), "operator code"));
    constexpr std::pair<std::string_view, BinaryOp> known[] = {
        {"STABLEHLO_ADD", BinaryOp::add},         {"STABLEHLO_MULTIPLY", BinaryOp::multiply},
        {"STABLEHLO_MAXIMUM", BinaryOp::maximum}, {"STABLEHLO_MINIMUM", BinaryOp::minimum},
        {"STABLEHLO_OR", BinaryOp::maximum},      {"STABLEHLO_AND", BinaryOp::minimum}};
    const bool is_logical = name == "STABLEHLO_OR" || name == "STABLEHLO_AND";
    const bool joins_inputs = std::ranges::is_permutation(file.ints(only.inputs()), inputs) &&
                              file.ints(only.outputs()) == outputs &&
                              is_logical == (op.input_type(0).dtype == DType::boolean);
    for (const auto& [word, operation] : known) {
      if (joins_inputs && name == word) return operation;
    }
  }
  fail(Fault::unsupported, "a body other than a replacement, sum, product, maximum or minimum");
}

// Gather and scatter name windows of an operand by their starts. These become the places of
// `GatherNd`, along the operand's axes that have a start or that a window does not fill.
class IndexedWindows {
 public:
  // `window_axes` are those of the gathered tensor that run within a window, and `dropped` those of
  // the operand that have none.
  IndexedWindows(Operation& op, Ints window_axes, const Ints& dropped, Ints indexed,
                 std::int64_t vector_axis)
      : op_(op),
        operand_(fixed_shape(op, 0)),
        indexes_(fixed_shape(op, 1)),
        window_axes_(std::move(window_axes)),
        is_dropped_(mark_axes(dropped, operand_.rank())),
        order_(std::move(indexed)),
        given_(std::ssize(order_)),
        vector_axis_(vector_axis),
        batch_(indexes_.dims()) {
    require(vector_axis >= 0 && vector_axis <= indexes_.rank() &&
                given_ == (vector_axis < indexes_.rank() ? indexes_[vector_axis] : 1),
            "its indexes ", indexes_, " do not hold places of ", given_, " axes");
    if (vector_axis < indexes_.rank()) batch_.erase(batch_.begin() + vector_axis);
    const auto expect_axes = [](const Ints& axes, std::int64_t rank) {
      for (const std::int64_t axis : axes) {
        require(axis >= 0 && axis < rank && std::ranges::count(axes, axis) == 1, "its axes ",
                to_text(axes), " are not distinct ones of ", rank);
      }
    };
    require(std::ssize(window_axes_) + std::ssize(dropped) == operand_.rank() &&
                given_ <= operand_.rank(),
            "its windows do not have the axes of its operand ", operand_);
    expect_axes(order_, operand_.rank());
    expect_axes(dropped, operand_.rank());
    expect_axes(window_axes_, std::ssize(batch_) + std::ssize(window_axes_));
  }

  Shape window_of(const Shape& gathered) const {
    Ints window;
    auto next = window_axes_.begin();
    for (const bool is_dropped : is_dropped_) window.push_back(is_dropped ? 1 : gathered[*next++]);
    return window;
  }

  void set_window(const Shape& window) {
    for (int axis = 0; axis < operand_.rank(); ++axis) {
      require(window.rank() == operand_.rank() && window[axis] <= operand_[axis] &&
                  (!is_dropped_[axis] || window[axis] == 1),
              "its window ", window, " does not fit its operand ", operand_);
    }
    for (const bool fills : {false, true}) {
      picked_ = std::ssize(order_);
      for (int axis = 0; axis < operand_.rank(); ++axis) {
        if ((window[axis] == operand_[axis]) == fills && std::ranges::count(order_, axis) == 0)
          order_.push_back(axis);
      }
    }
    Ints sizes;
    for (const std::int64_t axis : order_) sizes.push_back(window[axis]);
    window_ = sizes;
  }

  // Of the operand's axes, with those of the places first.
  const Ints& order() const { return order_; }

  // [starts, elements of a window along the picked axes, picked axes]
  ValueId places(bool clamps) const {
    ValueId starts = op_.input(1);
    require(is_integer(op_[starts].dtype), "its indexes are ", op_[starts].dtype);
    starts = op_.add(Cast{}, {starts}, DType::int64);
    if (vector_axis_ < indexes_.rank()) {
      Ints order(indexes_.rank());
      std::iota(order.begin(), order.end(), 0);
      std::rotate(order.begin() + vector_axis_, order.begin() + vector_axis_ + 1, order.end());
      starts = in_order(op_, starts, order);
    }
    starts = with_dims(op_, starts, {Shape(batch_).count(), 1, given_});
    if (picked_ > given_)
      starts = op_.add(Pad{.before = {0, 0, 0}, .after = {0, 0, picked_ - given_}}, {starts});
    if (clamps) {
      Ints last;
      for (int i = 0; i < picked_; ++i) last.push_back(operand_[order_[i]] - window_[i]);
      starts = op_.add(Binary{BinaryOp::maximum}, {starts, op_.list({0})});
      starts = op_.add(Binary{BinaryOp::minimum}, {starts, op_.list(last)});
    }
    const std::int64_t elements = window_.count(0, picked_);
    if (elements == 1) return starts;
    // An element's place along each axis is a digit of its number.
    Ints sizes(window_.dims().begin(), window_.dims().begin() + picked_);
    const ValueId numbers = with_dims(
        op_, op_.add(Range{}, {op_.list({0}), op_.list({elements}), op_.list({1})}), {elements, 1});
    const ValueId quotients =
        op_.add(Binary{BinaryOp::divide}, {numbers, op_.list(Shape(sizes).strides())});
    const ValueId digits = op_.add(Binary{BinaryOp::floor_remainder}, {quotients, op_.list(sizes)});
    return op_.add(Binary{}, {starts, digits});
  }

  // Between what `GatherNd` gives for the places, and the layout of the file.
  ValueId to_file_layout(ValueId x) const {
    Ints dims = batch_;
    for (int i = 0; i < window_.rank(); ++i) {
      if (!is_dropped_[order_[i]]) dims.push_back(window_[i]);
    }
    return in_order(op_, with_dims(op_, x, dims), inverse_permutation(file_axes()));
  }
  ValueId from_file_layout(ValueId x) const {
    Ints dims = {Shape(batch_).count(), window_.count(0, picked_)};
    dims.insert(dims.end(), window_.dims().begin() + picked_, window_.dims().end());
    return with_dims(op_, in_order(op_, x, file_axes()), dims);
  }

 private:
  // The batch's axes, and then the window's in our order.
  Ints file_axes() const {
    Ints axes;
    for (std::int64_t axis = 0; axes.size() < batch_.size(); ++axis) {
      if (std::ranges::count(window_axes_, axis) == 0) axes.push_back(axis);
    }
    for (const std::int64_t axis : order_) {
      if (is_dropped_[axis]) continue;
      axes.push_back(
          window_axes_[std::count(is_dropped_.begin(), is_dropped_.begin() + axis, false)]);
    }
    return axes;
  }

  Operation& op_;
  Shape operand_;
  Shape indexes_;
  Ints window_axes_;
  std::vector<bool> is_dropped_;
  Ints order_;
  std::int64_t given_;       // axes that have a start
  std::int64_t picked_ = 0;  // those, and the axes that a window does not fill
  std::int64_t vector_axis_;
  Ints batch_;
  Shape window_;  // in `order_`
};

void translate_window_gather(Operation& op) {
  const auto& options = required_options(op.info.more_options_as_WindowGatherOptions());
  ModelFile& file = op.translation.file;
  IndexedWindows windows(op, file.ints(options.window_axes()), file.ints(options.dropped_axes()),
                         file.ints(options.indexed_axes()), options.vector_axis());
  windows.set_window(file.ints(options.window()));
  const ValueId table = in_order(op, op.input(0), windows.order());
  op.finish_with(0, windows.to_file_layout(op.add(GatherNd{}, {table, windows.places(true)})));
}

void translate_window_scatter(Operation& op) {
  const auto& options = required_options(op.info.more_options_as_WindowScatterOptions());
  if (op.input_count() != 3) fail(Fault::unsupported, "several operands");
  ModelFile& file = op.translation.file;
  IndexedWindows windows(op, file.ints(options.window_axes()), file.ints(options.dropped_axes()),
                         file.ints(options.indexed_axes()), options.vector_axis());
  windows.set_window(windows.window_of(fixed_shape(op, 2)));
  Scatter layer{.skips_outside = true};
  if (const std::optional<BinaryOp> body = body_operation(op, options.body())) {
    using enum Scatter::Reduction;
    if (op[op.input(0)].quant) fail(Fault::unsupported, "arithmetic on quantized codes");
    layer.reduction = body == BinaryOp::add        ? add
                      : body == BinaryOp::multiply ? multiply
                      : body == BinaryOp::maximum  ? max
                                                   : min;
  }
  const TensorType plain{op.input_type(0).dtype};
  const ValueId data = in_order(op, op.reinterpreted(op.input(0), plain), windows.order());
  const ValueId updates = windows.from_file_layout(op.reinterpreted(op.input(2), plain));
  const ValueId result = op.add(layer, {data, windows.places(false), updates});
  op.finish_with(0, in_order(op, result, inverse_permutation(windows.order())));
}

// Puts `gaps` of `value` between the elements along each axis, and pads the result.
ValueId spread_and_padded(Operation& op, ValueId value, const Ints& gaps, const Ints& before,
                          Ints after) {
  ValueId x = op.input(0);
  const int rank = op.input_type(0).shape.rank();
  require(std::ssize(gaps) == rank && std::ssize(before) == rank && std::ssize(after) == rank,
          "its padding does not have the ", rank, " axes of its input");
  for (int axis = 0; axis < rank; ++axis) {
    require(gaps[axis] >= 0 && gaps[axis] <= max_elements && after[axis] >= -max_elements,
            "its padding is out of range");
  }
  if (std::ranges::count(gaps, 0) < rank) {
    Shape shape = fixed_shape(op, 0);
    for (int axis = 0; axis < rank; ++axis) {
      if (gaps[axis] == 0 || shape[axis] == 0) continue;
      x = with_dims(op, x, {shape.count(0, axis + 1), 1, shape.count(axis + 1, rank)});
      x = op.add(Pad{.before = {0, 0, 0}, .after = {0, gaps[axis], 0}}, {x, no_value, value});
      shape = shape.with(axis, shape[axis] * (gaps[axis] + 1));
      x = with_dims(op, x, shape.dims());
      after[axis] -= gaps[axis];  // none follows the last element
    }
  }
  return op.add(Pad{.before = before, .after = after}, {x, no_value, value});
}

void translate_spreading_pad(Operation& op) {
  const auto& options = required_options(op.info.more_options_as_SpreadingPadOptions());
  ModelFile& file = op.translation.file;
  const ValueId value = op.reinterpreted(op.input(1), op[op.input(0)]);
  op.finish_with(0, spread_and_padded(op, value, file.ints(options.gaps()),
                                      file.ints(options.before()), file.ints(options.after())));
}

// Folds one axis at a time. PyTorch's pooling and its running totals come as this.
void translate_reduce_window(Operation& op) {
  const auto& options = required_options(op.info.more_options_as_ReduceWindowOptions());
  if (op.input_count() != 2) fail(Fault::unsupported, "several operands");
  const std::optional<BinaryOp> body = body_operation(op, options.body());
  if (!body || body == BinaryOp::multiply) fail(Fault::unsupported, "a product or a replacement");
  const Shape input = fixed_shape(op, 0);
  const int rank = input.rank();
  const auto listed = [&](const auto* stored, std::int64_t count, std::int64_t least) {
    Ints list = op.translation.file.ints(stored);
    if (list.empty()) list.assign(count, std::max<std::int64_t>(least, 0));
    const auto fits = [&](std::int64_t value) { return value >= least && value <= max_elements; };
    require(std::ssize(list) == count && std::ranges::all_of(list, fits), "its list ",
            to_text(list), " does not describe a window over ", input);
    return list;
  };
  const Ints sizes = listed(options.window(), rank, 1);
  const Ints strides = listed(options.strides(), rank, 1);
  const Ints dilations = listed(options.dilations(), rank, 1);
  const Ints pads = listed(options.pads(), std::int64_t{2} * rank, -max_elements);
  Ints gaps = listed(options.spacings(), rank, 1);
  Ints before;
  Ints after;
  Ints dims;
  Ints running_axes;  // where each window reaches back to the first element
  const ValueId start = op.input(1);
  const std::optional<Tensor> known = op.translation.constant_of(start);
  const bool sums_from_zero =
      body == BinaryOp::add && known && known->count() == 1 && known->to_floats()[0] == 0;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    const bool runs = sums_from_zero && sizes[axis] > 1 && sizes[axis] == input[axis] &&
                      pads[2 * axis] == sizes[axis] - 1 && pads[2 * axis + 1] == 0 &&
                      strides[axis] == 1 && dilations[axis] == 1 && gaps[axis] == 1;
    if (runs) running_axes.push_back(axis);
    before.push_back(runs ? 0 : pads[2 * axis]);
    after.push_back(pads[2 * axis + 1]);
    dims.push_back(std::max<std::int64_t>((input[axis] - 1) * gaps[axis] + 1, 0) + before[axis] +
                   after[axis]);
    --gaps[axis];
  }
  ValueId x = spread_and_padded(op, start, gaps, before, after);
  const auto negated = [&](ValueId id) {
    return body == BinaryOp::minimum ? op.add(Unary{{UnaryOp::negate}}, {id}) : id;
  };
  x = negated(x);
  Shape shape = dims;
  for (int axis = 0; axis < rank; ++axis) {
    if (std::ranges::count(running_axes, axis) > 0) {
      x = op.add(CumulativeSum{axis}, {x});
      continue;
    }
    if (sizes[axis] == 1 && strides[axis] == 1) continue;
    if (!is_float(op[x].dtype)) fail(Fault::unsupported, "pooling of ", op[x].dtype);
    Pooling pooling{body == BinaryOp::add ? Pooling::Kind::average : Pooling::Kind::max,
                    {{sizes[axis]}, {strides[axis]}, {dilations[axis]}}};
    const Shape lines = {shape.count(0, axis), shape[axis], shape.count(axis + 1, rank)};
    shape = shape.with(axis, pooling.window.resolve(lines)[1]);
    x = with_dims(op, op.add(pooling, {with_dims(op, x, lines.dims())}), shape.dims());
    if (body == BinaryOp::add)
      x = op.add(Binary{BinaryOp::multiply}, {x, op.scalar(static_cast<float>(sizes[axis]))});
  }
  op.finish_with(0, sums_from_zero ? x : op.add(Binary{*body}, {negated(x), start}));
}

template <BinaryOp operation>
void of_two_operands(Operation& op) {
  op.finish(Binary{operation}, op.inputs());
}

void translate_logical_and(Operation& op) {
  if (op.input_type(0).dtype != DType::boolean) fail(Fault::unsupported, "integers");
  op.finish(Compare{Compare::Op::both}, op.inputs());
}

constexpr OperatorEntry stablehlo_entries[] = {
    {Builtin::STABLEHLO_ADD, Takes::numbers, of_two_operands<BinaryOp::add>},
    {Builtin::STABLEHLO_AND, Takes::booleans, translate_logical_and},
    {Builtin::STABLEHLO_GATHER, Takes::anything, translate_window_gather},
    {Builtin::STABLEHLO_MAXIMUM, Takes::numbers, of_two_operands<BinaryOp::maximum>},
    {Builtin::STABLEHLO_MINIMUM, Takes::numbers, of_two_operands<BinaryOp::minimum>},
    {Builtin::STABLEHLO_MULTIPLY, Takes::numbers, of_two_operands<BinaryOp::multiply>},
    {Builtin::STABLEHLO_PAD, Takes::anything, translate_spreading_pad},
    {Builtin::STABLEHLO_REDUCE_WINDOW, Takes::floats, translate_reduce_window},
    {Builtin::STABLEHLO_SCATTER, Takes::anything, translate_window_scatter},
};

}  // namespace

OperatorEntries stablehlo_operators() { return stablehlo_entries; }

}  // namespace kvant::core::tflite
