#include "layers/reduce.h"

#include <algorithm>

#include "layers/pooling.h"
#include "tensor/binary_function.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

Shape reduced_shape(const Shape& input, const Ints& axes, bool keep_dims) {
  Ints dims;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const bool reduced = std::binary_search(axes.begin(), axes.end(), axis);
    if (!reduced || keep_dims) dims.push_back(reduced ? 1 : input[axis]);
  }
  return dims;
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

  template <class Total, class Load, class Store>
  void run(BinaryOp op, Total start, const Load& load, const Store& store) const {
    const std::int64_t terms = folded.count();
    for (std::int64_t i = 0, count = kept.count(); i < count; ++i) {
      const std::int64_t first = strided_offset(i, kept, strides);
      Total total = start;
      for (std::int64_t k = 0; k < terms; ++k) {
        total = apply(op, total, load(first + strided_offset(k, folded, strides)));
      }
      store(i, total);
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

}  // namespace

void Reduce::fields(Fields& fields) {
  fields.choice("kind", kind, {"sum", "mean", "max", "min", "product"});
  fields("axes", axes);
  fields("keep_dims", keep_dims);
  fields.choice("no_axes", no_axes, {"none", "all", "spatial"});
}

void Reduce::infer(Signature& signature) {
  signature.expect(1, 2);
  signature.absorb(1, "its list of axes", axes);
  const Operand& input = signature.input(0);
  if (input.is_real() || !input.same_encoding(signature.output())) signature.expect_reals();
  if (axes.empty() && no_axes != NoAxes::none) {
    for (int axis = no_axes == NoAxes::all ? 0 : 2; axis < input.shape.rank(); ++axis)
      axes.push_back(axis);
  }
  no_axes = NoAxes::none;
  for (std::int64_t& axis : axes) axis = input.shape.resolve_axis(axis);
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  signature.outputs[0].shape = reduced_shape(input.shape, axes, keep_dims);
}

bool Reduce::permute(const Ints& order) {
  for (std::int64_t& axis : axes) axis = order[axis];
  std::sort(axes.begin(), axes.end());
  return keep_dims;
}

Kernel Reduce::reference(const Signature& signature) const {
  const TensorType& input = signature.input(0);
  const TensorType& output = signature.output();
  const Folding folding(input.shape, axes);
  const FoldStep step = fold_step(kind);
  const std::int64_t divisor = kind == Kind::mean ? folding.folded.count() : 1;
  const bool sums_codes =
      step.op == BinaryOp::add && input.is_narrow_codes() && output.is_narrow_codes();
  if (sums_codes || !input.is_real()) {
    const Rounding rounding = output.quantizer().rounding;
    const float multiplier = average_multiplier(input, output, divisor);
    return {.run = [=, zero_point = input.quant.zero_point()](const Buffers& buffers) {
      folding.run(
          step.op, sums_codes ? 0 : rounding(step.start),
          [&](std::int64_t i) {
            return load_integer(input.dtype, buffers.input(0), i) - zero_point;
          },
          [&](std::int64_t i, std::int64_t total) {
            store_integer(output.dtype, buffers.output(), i,
                          sums_codes ? rounding(static_cast<float>(total) * multiplier)
                                     : apply(BinaryOp::divide, total, divisor));
          });
    }};
  }
  return real_kernel(signature, {.run = [=](const Buffers& buffers) {
                       folding.run(
                           step.op, step.start,
                           [&](std::int64_t i) { return buffers.input<float>(0)[i]; },
                           [&](std::int64_t i, float total) {
                             buffers.output<float>()[i] = total / static_cast<float>(divisor);
                           });
                     }});
}

void ArgExtreme::fields(Fields& fields) {
  fields("axis", axis);
  fields("smallest", smallest);
  fields("last_of_equals", last_of_equals);
  fields("keep_dims", keep_dims);
}

void ArgExtreme::infer(Signature& signature) {
  signature.expect(1, 2);
  signature.absorb(1, "its axis", axis);
  const Shape& shape = signature.input(0).shape;
  const Operand& output = signature.output();
  axis = shape.resolve_axis(axis);
  require(shape[axis] > 0, "axis ", axis, " of its input ", shape, " is empty");
  require(!output.quant && (output.dtype == DType::int32 || output.dtype == DType::int64),
          "its output is ", output.dtype, "; expected plain int32 or int64");
  signature.outputs[0].shape = reduced_shape(shape, {axis}, keep_dims);
}

bool ArgExtreme::permute(const Ints& order) {
  axis = order[axis];
  return keep_dims;
}

Kernel ArgExtreme::reference(const Signature& signature) const {
  Kernel kernel;
  const TensorType& input = signature.input(0);
  const Lines lines(input.shape, axis);
  const auto reals = kernel.reserve<float>(input.is_real() ? input.count() : 0);
  kernel.run = [=, *this, index_type = signature.output().dtype](const Buffers& buffers) {
    const auto search = [&](const auto& load) {
      for (std::int64_t line = 0; line < lines.count(); ++line) {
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
      input.read_reals(buffers.input(0), reals.in(buffers));
      search([&](std::int64_t i) { return reals.in(buffers)[i]; });
    } else {
      search([&](std::int64_t i) { return load_integer(input.dtype, buffers.input(0), i); });
    }
  };
  return kernel;
}

}  // namespace kvant::core
