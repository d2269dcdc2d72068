#include "layers/math/wide_kernels.h"

#include <algorithm>

#include "layers/math/binary.h"
#include "layers/math/compare.h"
#include "layers/math/cumulative_sum.h"
#include "layers/math/float64.h"
#include "layers/math/reduce.h"
#include "layers/math/unary.h"
#include "layers/nn/matmul.h"
#include "layers/nn/softmax.h"
#include "layers/quant/convert.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

// The operands of one run, as numbers of the type that is computed in.
template <class Number>
struct WideOperands {
  static constexpr bool is_whole = std::is_integral_v<Number>;

  const Buffers& buffers;
  const DType* input_types;
  DType output_type;

  Number operator()(std::size_t input, std::int64_t index) const {
    if constexpr (is_whole)
      return load_integer(input_types[input], buffers.input(input), index);
    else
      return load_double(input_types[input], buffers.input(input), index);
  }
  void give(std::int64_t index, Number value) const {
    if constexpr (is_whole)
      store_integer(output_type, buffers.output(), index, static_cast<std::int64_t>(value));
    else
      store_double(output_type, buffers.output(), index, value);
  }
};

// Calls `compute(operands, item)` for each item.
template <class Number>
Kernel for_each_item(
    const Operands& operands, std::int64_t items,
    const std::function<void(const WideOperands<Number>&, std::int64_t)>& compute) {
  std::vector<DType> types;
  types.reserve(operands.inputs.size());
  for (const auto& input : operands.inputs) types.push_back(input ? input->dtype : DType::float32);
  return {.run = [=, output = operands.output().dtype](const Buffers& buffers) {
    const WideOperands<Number> wide{buffers, types.data(), output};
    for (std::int64_t i = 0; i < items && !is_cancelled(); ++i) compute(wide, i);
  }};
}

double wide_result(BinaryOp op, double a, double b) { return float64_arithmetic(op, a, b); }

std::uint64_t wide_result(BinaryOp op, std::uint64_t a, std::uint64_t b) {
  switch (op) {
    case BinaryOp::divide:
    case BinaryOp::floor_divide:
      return b == 0 ? 0 : a / b;
    case BinaryOp::floor_remainder:
    case BinaryOp::truncated_remainder:
      return b == 0 ? 0 : a % b;
    case BinaryOp::minimum:
      return min(a, b);
    case BinaryOp::maximum:
      return max(a, b);
    case BinaryOp::prelu:
      return a;
    default:
      return apply(op, static_cast<std::int64_t>(a), static_cast<std::int64_t>(b));
  }
}

// The nearest number to `limit` on the side of zero.
template <class Number>
Number wide_limit(float limit) {
  Number number = 0;
  store_double(std::is_integral_v<Number> ? DType::uint64 : DType::float64, &number, 0, limit);
  return number;
}

template <class Number>
Number wide_clamped(Number x, const Clamp& clamp) {
  if (clamp.is_open()) return x;
  return clamped(x, wide_limit<Number>(clamp.lowest), wide_limit<Number>(clamp.highest));
}

std::optional<double> wide_result(const UnaryFunction& function, double x) {
  return float64_function(function, x);
}

// Only the functions that would take the top bit for a sign.
std::optional<std::uint64_t> wide_result(const UnaryFunction& function, std::uint64_t x) {
  if (function.op == UnaryOp::abs) return x;
  if (function.op == UnaryOp::sign) return x != 0 ? 1 : 0;
  if (function.op == UnaryOp::clamp) return wide_clamped(x, {function.alpha, function.beta});
  return std::nullopt;
}

template <class Number>
Kernel wide_elementwise(const Layer& layer, const Operands& operands) {
  using Wide = WideOperands<Number>;
  const Shape& shape = operands.output().shape;
  if (const auto* unary = layer.as<Unary>()) {
    if (!wide_result(unary->function, Number{})) return {};
    return for_each_item<Number>(operands, shape.count(),
                                 [function = unary->function](const Wide& x, std::int64_t i) {
                                   x.give(i, wide_result(function, x(0, i)).value_or(0));
                                 });
  }
  const auto* binary = layer.as<Binary>();
  const auto* compare = layer.as<Compare>();
  if (binary == nullptr && compare == nullptr) return {};
  const BroadcastIndex a(operands.input(0).shape, shape);
  const BroadcastIndex b(operands.input(1).shape, shape);
  if (binary != nullptr) {
    return for_each_item<Number>(
        operands, shape.count(), [=, own = *binary](const Wide& x, std::int64_t i) {
          x.give(i, wide_clamped(wide_result(own.op, x(0, a(i)), x(1, b(i))), own.clamp));
        });
  }
  return for_each_item<Number>(operands, shape.count(),
                               [=, op = compare->op](const Wide& x, std::int64_t i) {
                                 x.give(i, comparison_holds(op, x(0, a(i)), x(1, b(i))) ? 1 : 0);
                               });
}

template <class Number>
Kernel wide_reduction(const Reduce& reduce, const Operands& operands) {
  // In the order of `Reduce::Kind`.
  constexpr std::pair<BinaryOp, float> folds[] = {{BinaryOp::add, 0},
                                                  {BinaryOp::add, 0},
                                                  {BinaryOp::maximum, -infinity},
                                                  {BinaryOp::minimum, infinity},
                                                  {BinaryOp::multiply, 1}};
  const auto fold = folds[static_cast<int>(reduce.kind)];
  const Shape& input = operands.input(0).shape;
  Ints kept = input.dims();
  Ints folded(input.rank(), 1);
  for (const std::int64_t axis : reduce.axes) std::swap(kept[axis], folded[axis]);
  const std::int64_t terms = Shape(folded).count();
  const auto divisor = static_cast<Number>(reduce.kind == Reduce::Kind::mean ? terms : 1);
  return for_each_item<Number>(
      operands, operands.output().count(),
      [=, outer = Shape(kept), inner = Shape(folded), strides = input.strides()](
          const WideOperands<Number>& x, std::int64_t i) {
        const std::int64_t first = strided_offset(i, outer, strides);
        auto total = wide_limit<Number>(fold.second);
        for (std::int64_t k = 0; k < terms; ++k)
          total = wide_result(fold.first, total, x(0, first + strided_offset(k, inner, strides)));
        x.give(i, wide_result(BinaryOp::divide, total, divisor));
      });
}

template <class Number>
Kernel wide_arg_extreme(const ArgExtreme& layer, const Operands& operands) {
  const AxisRows lines(operands.input(0).shape, layer.axis);
  return for_each_item<Number>(operands, lines.count(),
                               [=](const WideOperands<Number>& x, std::int64_t line) {
                                 const std::int64_t start = lines.start(line);
                                 std::int64_t best = 0;
                                 for (std::int64_t i = 1; i < lines.length; ++i) {
                                   const Number leader = x(0, start + best * lines.inner);
                                   const Number next = x(0, start + i * lines.inner);
                                   if ((layer.smallest ? next < leader : next > leader) ||
                                       (layer.last_of_equals && next == leader))
                                     best = i;
                                 }
                                 x.give(line, static_cast<Number>(best));
                               });
}

template <class Number>
Kernel ordering_or_arithmetic(const Layer& layer, const Operands& operands) {
  if (const auto* reduce = layer.as<Reduce>()) return wide_reduction<Number>(*reduce, operands);
  if (const auto* arg = layer.as<ArgExtreme>()) return wide_arg_extreme<Number>(*arg, operands);
  return wide_elementwise<Number>(layer, operands);
}

using Float64Operands = WideOperands<double>;

Kernel float64_cumulative_sum(const CumulativeSum& layer, const Operands& operands) {
  const AxisRows lines(operands.output().shape, layer.axis);
  return for_each_item<double>(
      operands, lines.count(), [=](const Float64Operands& x, std::int64_t line) {
        double total = 0;
        for (std::int64_t i = 0; i < lines.length; ++i) {
          const std::int64_t place =
              lines.start(line) + (layer.reverse ? lines.length - 1 - i : i) * lines.inner;
          const double before = total;
          total += x(0, place);
          x.give(place, layer.exclusive ? before : total);
        }
      });
}

Kernel float64_softmax(const Softmax& layer, const Operands& operands) {
  const Shape& shape = operands.output().shape;
  const AxisRows lines(shape, layer.axis, layer.through_last_axis ? shape.rank() : layer.axis + 1);
  return for_each_item<double>(
      operands, lines.count(), [=](const Float64Operands& x, std::int64_t line) {
        const std::int64_t start = lines.start(line);
        const std::int64_t end = start + lines.length * lines.inner;
        double largest = -infinity;
        for (std::int64_t i = start; i < end; i += lines.inner) largest = max(largest, x(0, i));
        const auto exponent = [&](std::int64_t i) { return (x(0, i) - largest) * layer.beta; };
        double sum = 0;
        for (std::int64_t i = start; i < end; i += lines.inner) sum += float64_exp(exponent(i));
        const double logarithm = float64_log(sum);
        for (std::int64_t i = start; i < end; i += lines.inner)
          x.give(i, layer.logarithmic ? exponent(i) - logarithm : float64_exp(exponent(i)) / sum);
      });
}

Kernel float64_matmul(const MatMul& layer, const Operands& operands) {
  const MatMulGeometry sizes = layer.geometry(operands);
  const std::int64_t left_step = layer.transpose_left ? sizes.rows : 1;
  const std::int64_t right_step = layer.transpose_right ? 1 : sizes.columns;
  return for_each_item<double>(
      operands, operands.output().count(),
      [=, has_bias = operands.has_input(2)](const Float64Operands& x, std::int64_t i) {
        const std::int64_t column = i % sizes.columns;
        const std::int64_t row = i / sizes.columns % sizes.rows;
        const std::int64_t item = i / sizes.columns / sizes.rows;
        const std::int64_t left = strided_offset(item, sizes.batch, sizes.left_strides) +
                                  row * (layer.transpose_left ? 1 : sizes.depth);
        const std::int64_t right = strided_offset(item, sizes.batch, sizes.right_strides) +
                                   column * (layer.transpose_right ? sizes.depth : 1);
        double sum = 0;
        for (std::int64_t k = 0; k < sizes.depth; ++k)
          sum += x(0, left + k * left_step) * x(1, right + k * right_step);
        x.give(i, wide_clamped(has_bias ? sum + x(2, column) : sum, layer.options.clamp));
      });
}

Kernel float64_copy(const Operands& operands) {
  return for_each_item<double>(
      operands, operands.output().count(),
      [](const Float64Operands& x, std::int64_t i) { x.give(i, x(0, i)); });
}

}  // namespace

Kernel wide_kernel(const Layer& layer, const Operands& operands) {
  if (!operands.has_type(is_rare) || !operands.has_input(0) || operands.outputs.size() != 1)
    return {};
  const Operand& input = operands.input(0);
  const Operand& output = operands.output();
  const bool has_float64 = operands.has_type([](DType dtype) { return dtype == DType::float64; });
  if (layer.as<Cast>() != nullptr) {
    const bool is_wide = has_float64 || (is_float(input.dtype) && output.dtype == DType::uint64);
    return is_wide ? float64_copy(operands) : Kernel{};
  }
  const auto is_codes = [](const auto& operand) { return operand && operand->quant; };
  if (output.quant || std::ranges::any_of(operands.inputs, is_codes)) return {};
  if (!has_float64) {
    const bool is_wide = input.dtype == DType::uint64 && !operands.has_type(is_float);
    return is_wide ? ordering_or_arithmetic<std::uint64_t>(layer, operands) : Kernel{};
  }
  if (const auto* sum = layer.as<CumulativeSum>()) return float64_cumulative_sum(*sum, operands);
  if (const auto* softmax = layer.as<Softmax>()) return float64_softmax(*softmax, operands);
  if (const auto* matmul = layer.as<MatMul>()) return float64_matmul(*matmul, operands);
  return ordering_or_arithmetic<double>(layer, operands);
}

}  // namespace kvant::core
