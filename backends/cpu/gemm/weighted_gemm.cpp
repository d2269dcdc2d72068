#include "backends/cpu/gemm/weighted_gemm.h"

#include <cmath>

#include "backends/cpu/gemm/integer_problem.h"
#include "backends/cpu/gemm/packing.h"
#include "backends/cpu/gemm/row_panels.h"
#include "backends/cpu/ops/float_streams.h"
#include "backends/cpu/ops/operators.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"

namespace kvant::core::cpu {
namespace {

WeightedGemm start_work(GemmSpec product, const Operands& operands) {
  QuantizedTensor weights(operands.input(1).require_constant("its weights"),
                          operands.input(1).quant);
  return {.product = std::move(product),
          .filters = {weights.codes(), {}, [weights] { return weights; }},
          .bias = operands.has_input(2) ? operands.input(2).constant_data() : nullptr};
}

std::optional<WeightedGemm> from_convolution(const Convolution& layer, const Operands& operands) {
  const Shape& input = operands.input(0).shape;
  if (input.rank() > 4) return std::nullopt;
  WeightedGemm work = start_work(layer.product(operands), operands);
  work.shape = convolution_shape(layer, operands);
  work.dynamic_rows = input[0];
  work.is_winograd = layer.winograd;
  return work;
}

std::optional<WeightedGemm> from_matmul(const MatMul& layer, const Operands& operands) {
  const MatMulGeometry sizes = layer.geometry(operands);
  if (layer.transpose_left || operands.input(1).count() != sizes.depth * sizes.columns)
    return std::nullopt;
  WeightedGemm work = start_work(layer.product(operands), operands);
  work.dynamic_rows = sizes.batch.count() * sizes.rows;
  work.shape = ProblemShape::flat(work.dynamic_rows, sizes.depth, sizes.columns);
  if (const int rank = operands.input(1).shape.rank(); !layer.transpose_right && rank > 1) {
    Ints order;
    for (int axis = 0; axis < rank; ++axis)
      order.push_back(axis < rank - 2 ? axis : 2 * rank - 3 - axis);
    work.filters.view.is_transposed = true;
    work.filters.read = [read = work.filters.read, order] { return read().transposed(order); };
  }
  return work;
}

// Whether these very weights keep every sum within int32, as trained ones do at far greater depths.
bool has_small_weights(const WeightedGemm& work) {
  return is_8_bit(work.product.right().dtype) &&
         largest_sum(work.filters, column_zero_points(work.product)) <= INT32_MAX;
}

}  // namespace

ProblemShape convolution_shape(const Convolution& layer, const Operands& operands) {
  const Shape& input = operands.input(0).shape;
  const WindowGeometry geometry = layer.window.geometry(input, operands.output().shape);
  ProblemShape shape{input[0],  geometry.axes[1], geometry.axes[2],
                     input[-1], layer.groups,     operands.output().shape[-1]};
  shape.turn_upright();
  const auto is_dense = [](const WindowAxis& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.input == axis.output;
  };
  if (is_dense(shape.height) && is_dense(shape.width) && !shape.is_depthwise()) {
    shape = ProblemShape::flat(shape.batch * shape.pixels(), shape.channels, shape.columns);
    shape.groups = layer.groups;
  }
  return shape;
}

bool has_constant_weights(const Operands& operands) {
  return operands.input(1).constant && (!operands.has_input(2) || operands.input(2).constant) &&
         operands.input(0).count() > 0 && operands.output().count() > 0;
}

bool WeightedGemm::is_supported() const {
  // Offsets within an item are 32-bit, and a staged element takes up to 4 bytes.
  const double padded =
      static_cast<double>(max(Reach(shape.height).size(), shape.height.input) + 8) *
      static_cast<double>(max(Reach(shape.width).size(), shape.width.input)) *
      static_cast<double>(shape.channels);
  if ((shape.is_flat() ? static_cast<double>(shape.channels) * 1024 : padded) >= 0x1p28)
    return false;
  // Staging would be nearly all padding that no window touches.
  const double touched =
      static_cast<double>(shape.input_size()) +
      static_cast<double>(shape.pixels()) * static_cast<double>(shape.taps() * shape.channels);
  if (padded > 0x1p22 + 16 * touched) return false;
  return product.is_exact() ? has_byte_operands(product) &&
                                  (shape.depth() <= safe_sum_depth || has_small_weights(*this))
                            : is_streamable(product.left()) && is_streamable(product.output());
}

bool has_byte_operands(const GemmSpec& product) {
  const TensorType& left = product.left();
  const TensorType& output = product.output();
  if (bits_of(product.right().dtype) > 8) return false;
  if (product.is_dynamic()) return output.dtype == DType::float32;
  const bool one_scale = left.quant.has_one_scale();
  if (is_16_bit(left.dtype)) return one_scale && is_streamable(output);
  return is_8_bit(left.dtype) && one_scale &&
         (is_streamable(output) || (output.dtype == DType::int32 && !output.quant));
}

std::vector<std::int32_t> column_zero_points(const GemmSpec& product) {
  const auto& zero_points = product.right().quant.zero_points();
  return zero_points.size() == 1 ? std::vector(product.layout().columns, zero_points[0])
                                 : zero_points;
}

std::optional<WeightedGemm> weighted_gemm(const Layer& layer, const Operands& operands) {
  std::optional<WeightedGemm> work;
  if (const auto* fused = layer.as<Fused>()) {
    work = weighted_gemm(fused->product, fused->gemm_operands);
    if (work) work->epilogue = fused->epilogue;
    if (work) work->takes_codes = fused->takes_codes;
  } else if (const auto* convolution = layer.as<Convolution>();
             convolution != nullptr && has_constant_weights(operands)) {
    work = from_convolution(*convolution, operands);
  } else if (const auto* matmul = layer.as<MatMul>(); matmul != nullptr &&
                                                      has_constant_weights(operands) &&
                                                      !is_half_matmul(layer, operands)) {
    work = from_matmul(*matmul, operands);
  }
  return work && work->is_supported() ? std::move(work) : std::nullopt;
}

Kernel prepare_weighted_gemm(Context& context, const WeightedGemm& work) {
  Kernel kernel;
  if (work.product.is_exact()) {
    kernel = prepare_integer_gemm(context, work);
  } else {
    kernel = through_floats(
        context, {work.product.left()}, work.product.output(),
        keeps_int4(work) ? prepare_int4_gemm(context, work) : prepare_float_gemm(context, work));
  }
  kernel.name += epilogue_name(work.epilogue);
  kernel.keeps_weights = true;
  return kernel;
}

bool WeightedGemm::takes_epilogue() const {
  return product.is_exact() || (product.left().dtype == DType::float32 &&
                                product.output().dtype == DType::float32 && !keeps_int4(*this));
}

KernelFactory weighted_gemm_operator(const Layer& layer, const Operands& operands) {
  auto work = weighted_gemm(layer, operands);
  if (!work) return {};
  return
      [work = std::move(*work)](Context& context) { return prepare_weighted_gemm(context, work); };
}

std::optional<ByteCodes> direct_codes(const GemmSpec& product,
                                      const std::vector<Requantization>& requantizations) {
  if (!product.output().is_byte_codes()) return std::nullopt;
  for (const Requantization& ending : requantizations) {
    const double largest =
        product.largest_sum() + std::abs(static_cast<double>(ending.integer_bias));
    if (!fits_int32_steps(largest * std::abs(ending.multiplier) + std::abs(ending.bias)))
      return std::nullopt;
  }
  return ByteCodes::of(product.output().dtype, product.options().clamp.rounding(product.output()));
}

}  // namespace kvant::core::cpu
