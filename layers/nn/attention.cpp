#include "layers/nn/attention.h"

#include <algorithm>

#include "layers/nn/softmax.h"
#include "tensor/unary_function.h"

namespace kvant::core {
namespace {

// The scores' shape may have more elements than any tensor, and so be no `Shape`.
bool broadcasts_to(const Shape& shape, const Ints& dims) {
  return shape.rank() <= std::ssize(dims) &&
         std::equal(shape.dims().rbegin(), shape.dims().rend(), dims.rbegin(),
                    [](std::int64_t own, std::int64_t size) {
                      return own == 1 || may_be_equal(own, size);
                    });
}

void check_key_counts(const Operands& operands, std::size_t index, std::string_view what,
                      const Ints& shape) {
  if (!operands.has_input(index)) return;
  const Operand& counts = operands.input(index);
  require(is_integer(counts.dtype) && !counts.quant && broadcasts_to(counts.shape, shape), "its ",
          what, " are ", counts, "; expected plain integers that broadcast to ", shape);
}

}  // namespace

KVANT_SETUP void Attention::fields(Fields& fields) {
  fields("scale", scale);
  fields("scales_by_width", scales_by_width);
  fields("soft_cap", soft_cap);
  fields("causal", causal);
  fields("window", window);
}

KVANT_SETUP void Attention::infer(Operands& operands) const {
  operands.expect(3, 6);
  require(is_finite(scale), "its scale is ", scale, "; expected a finite number");
  require(soft_cap >= 0 && is_finite(soft_cap), "its soft cap is ", soft_cap,
          "; expected a finite number, 0 or more");
  require(window >= 0, "its window is ", window, "; expected 0 or more");
  require(causal || (window == 0 && !operands.has_input(positions_input)),
          "it has a window or positions, but is not causal");
  const Operand& queries = operands.input(0);
  const Operand& keys = operands.input(1);
  const Operand& values = operands.input(2);
  for (const Operand* operand : {&queries, &keys, &values}) {
    require(operand->dtype == DType::float32 && operand->shape.rank() == 4, "an operand is ",
            *operand, "; expected float32 [items, heads, sequence, width]");
  }
  require(operands.output().dtype == DType::float32, "its output is ", operands.output().dtype,
          "; expected float32");
  const Shape& q = queries.shape;
  const Shape& k = keys.shape;
  const Shape& v = values.shape;
  require(may_be_equal(q[0], k[0]) && may_be_equal(q[3], k[3]) && q[3] != 0 &&
              may_be_equal(k.with(3, 1), v.with(3, 1)),
          "its queries are ", q, ", its keys ", k, " and its values ", v, ", which do not fit");
  require(k[1] != 0 && (!is_known(q[1]) || !is_known(k[1]) || q[1] % k[1] == 0), "its ", q[1],
          " heads make no whole groups for the ", k[1], " of its keys");
  if (operands.has_input(mask_input)) {
    const Operand& mask = operands.input(mask_input);
    const Ints scores = {q[0], q[1], q[2], k[2]};
    require((mask.dtype == DType::float32 || mask.dtype == DType::boolean) &&
                broadcasts_to(mask.shape, scores),
            "its mask is ", mask, "; expected float32 or bool that broadcasts to ", scores);
  }
  check_key_counts(operands, lengths_input, "lengths", {q[0]});
  check_key_counts(operands, positions_input, "positions", {q[0], q[2]});
  operands.outputs[0].shape = q.with(3, v[3]);
}

AttentionSpec Attention::spec(const Operands& operands) const {
  const Shape& queries = operands.input(0).shape;
  const Shape& values = operands.input(2).shape;
  AttentionSpec spec{.rows = queries.count(0, 3),
                     .heads = queries[1],
                     .queries = queries[2],
                     .group_rows = queries[1] / values[1] * queries[2],
                     .capacity = values[2],
                     .width = queries[3],
                     .value_width = values[3],
                     .causal = causal,
                     .window = window,
                     .soft_cap = soft_cap};
  const float factor = scales_by_width
                           ? scale * UnaryFunction{UnaryOp::rsqrt}(static_cast<float>(spec.width))
                           : scale;
  // As lowering folds a factor that stands just before a softmax.
  const bool is_beta =
      !causal && soft_cap == 0 && !operands.has_input(mask_input) && Softmax::suits_beta(factor);
  (is_beta ? spec.beta : spec.score_scale) = factor;

  const auto find_strides = [&](std::size_t index, std::int64_t* strides, int rank) {
    const Shape& shape = operands.input(index).shape;
    const Ints own = shape.strides();
    for (int axis = 0; axis < shape.rank(); ++axis)
      strides[rank - shape.rank() + axis] = shape[axis] == 1 ? 0 : own[axis];
    return operands.input(index).dtype;
  };
  if (operands.has_input(mask_input))
    spec.mask_is_boolean = find_strides(mask_input, spec.mask_strides, 4) == DType::boolean;
  if (operands.has_input(lengths_input))
    spec.length_dtype = find_strides(lengths_input, &spec.length_stride, 1);
  if (operands.has_input(positions_input))
    spec.position_dtype = find_strides(positions_input, spec.position_strides, 2);
  return spec;
}

KVANT_SETUP Kernel Attention::reference(const Operands& operands) const {
  Kernel kernel;
  const auto row_of_shares = kernel.reserve<float>(operands.input(1).shape[2]);
  kernel.run = [row_of_shares, spec = spec(operands),
                input_count = operands.inputs.size()](const Buffers& buffers) {
    const KeyLimits limits(buffers, input_count);
    float* shares = row_of_shares.in(buffers);
    float* output = buffers.output<float>();
    for (std::int64_t row = 0; row < spec.rows && !is_cancelled(); ++row) {
      const KeySpan span = limits.span(spec, row);
      for (std::int64_t key = span.first; key < span.end; ++key) {
        shares[key - span.first] =
            spec.score(row, key, buffers.input<float>(0), buffers.input<float>(1), limits.mask);
      }
      Softmax{.beta = spec.beta}.compute_line(shares, shares, span.size(), 1);
      for (std::int64_t column = 0; column < spec.value_width; ++column)
        *output++ = spec.result(row, column, span, shares, buffers.input<float>(2));
    }
  };
  return kernel;
}

std::int64_t Attention::multiply_accumulates(const Operands& operands) {
  return (operands.input(0).count() + operands.output().count()) * operands.input(1).shape[2];
}

}  // namespace kvant::core
