#include "layers/math/reduce.h"

#include <algorithm>

#include "layers/nn/pooling.h"
#include "tensor/binary_function.h"
#include "tensor/elements.h"
#include "tensor/summation.h"

namespace kvant::core {
namespace {

Shape reduced_shape(const Shape& input, const Ints& axes, bool keep_dims) {
  Ints dims;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const bool reduced = std::binary_search(axes.begin(), axes.end(), axis);
    if (!reduced || keep_dims) dims.push_back(reduced ? 1 : input[axis]);
  }
  return Shape::partial(dims);
}

// The input elements that each output folds.
struct Folding {
  Shape kept;
  Shape folded;
  Ints strides;

  Folding(const Shape& input, const Ints& axes)
      : kept(reduced_shape(input, axes, true)), strides(input.strides()) {
    Ints dims(input.rank(), 1);
    for (const std::int64_t axis : axes) dims[axis] = input[axis];
    folded = dims;
  }

  // Calls `visit(input element)` for each term of an output, in order.
  template <class Visit>
  void for_each_term(std::int64_t output, const Visit& visit) const {
    const std::int64_t first = strided_offset(output, kept, strides);
    for (std::int64_t k = 0, terms = folded.count(); k < terms; ++k) {
      visit(first + strided_offset(k, folded, strides));
    }
  }
};

struct FoldStep {
  BinaryOp op;
  float start;
};

FoldStep fold_step(Reduce::Kind kind) {
  if (kind == Reduce::Kind::max) return {BinaryOp::maximum, -infinity};
  if (kind == Reduce::Kind::min) return {BinaryOp::minimum, infinity};
  return kind == Reduce::Kind::product ? FoldStep{BinaryOp::multiply, 1}
                                       : FoldStep{BinaryOp::add, 0};
}

float fold_floats(const Folding& folding, FoldStep step, const float* x, std::int64_t output) {
  const auto for_each = [&](const auto& visit) {
    folding.for_each_term(output, [&](std::int64_t i) { visit(x[i]); });
  };
  if (step.op == BinaryOp::add) return blocked_sum<float>(for_each);
  if (step.op == BinaryOp::multiply) return long_product(folding.folded.count(), for_each);
  float extreme = step.start;
  for_each([&](float term) { extreme = apply(step.op, extreme, term); });
  return extreme;
}

}  // namespace

KVANT_SETUP void Reduce::fields(Fields& fields) {
  fields.choice("kind", kind, {"sum", "mean", "max", "min", "product"});
  fields("axes", axes);
  fields("keep_dims", keep_dims);
  fields.choice("no_axes", no_axes, {"none", "all", "spatial"});
}

KVANT_SETUP void Reduce::infer(Operands& operands) {
  operands.expect(1, 2);
  operands.absorb(1, "its list of axes", axes);
  const Operand& input = operands.input(0);
  if (input.is_real() || !input.same_encoding(operands.output())) operands.expect_reals();
  if (axes.empty() && no_axes != NoAxes::none) {
    for (int axis = no_axes == NoAxes::all ? 0 : 2; axis < input.shape.rank(); ++axis)
      axes.push_back(axis);
  }
  no_axes = NoAxes::none;
  for (std::int64_t& axis : axes) axis = input.shape.resolve_axis(axis);
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  operands.outputs[0].shape = reduced_shape(input.shape, axes, keep_dims);
}

bool Reduce::permute(const Ints& order) {
  for (std::int64_t& axis : axes) axis = order[axis];
  std::sort(axes.begin(), axes.end());
  return keep_dims;
}

KVANT_SETUP Kernel Reduce::reference(const Operands& operands) const {
  const TensorType& input = operands.input(0);
  const TensorType& output = operands.output();
  const Folding folding(input.shape, axes);
  const FoldStep step = fold_step(kind);
  const std::int64_t divisor = kind == Kind::mean ? folding.folded.count() : 1;
  const bool sums_codes =
      step.op == BinaryOp::add && input.is_narrow_codes() && output.is_narrow_codes();
  if (sums_codes || !input.is_real()) {
    const Rounding rounding = output.quantizer().rounding;
    const float multiplier = average_multiplier(input, output, divisor);
    return {.run = [=, zero_point = input.quant.zero_point()](const Buffers& buffers) {
      for (std::int64_t i = 0, count = output.count(); i < count && !is_cancelled(); ++i) {
        std::int64_t total = sums_codes ? 0 : rounding(step.start);
        folding.for_each_term(i, [&](std::int64_t term) {
          total =
              apply(step.op, total, load_integer(input.dtype, buffers.input(0), term) - zero_point);
        });
        store_integer(output.dtype, buffers.output(), i,
                      sums_codes ? rounding(static_cast<float>(total) * multiplier)
                                 : apply(BinaryOp::divide, total, divisor));
      }
    }};
  }
  const auto run = [=, count = output.count()](const Buffers& buffers) {
    for (std::int64_t i = 0; i < count && !is_cancelled(); ++i) {
      buffers.output<float>()[i] =
          fold_floats(folding, step, buffers.input<float>(0), i) / static_cast<float>(divisor);
    }
  };
  return float_kernel(operands, {.run = run});
}

KVANT_SETUP void ArgExtreme::fields(Fields& fields) {
  fields("axis", axis);
  fields("smallest", smallest);
  fields("last_of_equals", last_of_equals);
  fields("keep_dims", keep_dims);
}

KVANT_SETUP void ArgExtreme::infer(Operands& operands) {
  operands.expect(1, 2);
  operands.absorb(1, "its axis", axis);
  const Shape& shape = operands.input(0).shape;
  const Operand& output = operands.output();
  axis = shape.resolve_axis(axis);
  require(shape[axis] != 0, "axis ", axis, " of its input ", shape, " is empty");
  require(!output.quant && (output.dtype == DType::int32 || output.dtype == DType::int64),
          "its output is ", output.dtype, "; expected plain int32 or int64");
  operands.outputs[0].shape = reduced_shape(shape, {axis}, keep_dims);
}

bool ArgExtreme::permute(const Ints& order) {
  axis = order[axis];
  return keep_dims;
}

KVANT_SETUP Kernel ArgExtreme::reference(const Operands& operands) const {
  Kernel kernel;
  const TensorType& input = operands.input(0);
  const AxisRows lines(input.shape, axis);
  const auto floats = kernel.reserve<float>(input.is_real() ? input.count() : 0);
  kernel.run = [=, *this, index_type = operands.output().dtype](const Buffers& buffers) {
    const auto search = [&](const auto& load) {
      for (std::int64_t line = 0; line < lines.count() && !is_cancelled(); ++line) {
        const std::int64_t start = lines.start(line);
        std::int64_t best = 0;
        auto leader = load(start);
        for (std::int64_t i = 1; i < lines.length; ++i) {
          const auto x = load(start + i * lines.inner);
          if ((smallest ? x < leader : x > leader) || (last_of_equals && x == leader)) {
            best = i;
            leader = x;
          }
        }
        store_integer(index_type, buffers.output(), line, best);
      }
    };
    if (input.is_real()) {
      input.read_floats(buffers.input(0), floats.in(buffers));
      search([&](std::int64_t i) { return floats.in(buffers)[i]; });
    } else {
      search([&](std::int64_t i) { return load_integer(input.dtype, buffers.input(0), i); });
    }
  };
  return kernel;
}

}  // namespace kvant::core
