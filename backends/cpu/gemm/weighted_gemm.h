#pragma once

#include "backends/cpu/gemm/dynamic_quantizer.h"
#include "backends/cpu/gemm/epilogue.h"
#include "backends/cpu/gemm/problem.h"
#include "layers/nn/convolution.h"

namespace kvant::core::cpu {

// A convolution or matmul whose weights and bias are constant.
struct WeightedGemm {
  GemmSpec product;
  ProblemShape shape;
  Filters filters;
  const void* bias = nullptr;
  // For `Dynamic::per_row`: the runs of the input that each have their own range.
  std::int64_t dynamic_rows = 1;
  std::vector<EpilogueStep> epilogue;
  bool is_winograd = false;
  // For floats: there are no `filters`. Inputs 1 and 2 are the packed weights and the padded bias.
  bool is_computed = false;
  bool takes_codes = false;  // input 0 is `dynamic_codes`

  // Whether the kernels below can compute it.
  bool is_supported() const;
  bool takes_epilogue() const;
  DynamicCodes dynamic_codes() const {
    return {product.left().count(),
            product.options().dynamic == GemmOptions::Dynamic::per_row ? dynamic_rows : 1};
  }
};

// Whether inputs 1 and 2 are constant, and there is something to compute.
bool has_constant_weights(const Operands& operands);
// Nothing, unless it is such a layer and is supported.
std::optional<WeightedGemm> weighted_gemm(const Layer& layer, const Operands& operands);

// Of a convolution over one or two axes.
ProblemShape convolution_shape(const Convolution& layer, const Operands& operands);

// Each kernel reads input 0 and writes output 0.
Kernel prepare_weighted_gemm(Context& context, const WeightedGemm& work);
Kernel prepare_integer_gemm(Context& context, const WeightedGemm& work);
Kernel prepare_float_gemm(Context& context, const WeightedGemm& work);
Kernel prepare_float_winograd(Context& context, const WeightedGemm& work);
// Nothing unless it has so few columns that vectors had better run across pixels.
std::optional<Kernel> prepare_float_pixels(Context& context, const WeightedGemm& work);
Kernel prepare_int4_gemm(Context& context, const WeightedGemm& work);

// Up to this depth, any sum of products of bytes fits int32.
inline constexpr std::int64_t safe_sum_depth = 0x7fff;
// Whether an exact product's types let it be built from such sums.
bool has_byte_operands(const GemmSpec& product);
std::vector<std::int32_t> column_zero_points(const GemmSpec& product);
// The codes of the output, if micro-kernels can write them with these endings.
std::optional<ByteCodes> direct_codes(const GemmSpec& product,
                                      const std::vector<Requantization>& requantizations);

// As [columns, depth]; and as the panels that `make_panels` gives for the float kernels.
Tensor float_filters(const WeightedGemm& work);
std::shared_ptr<const Bytes> float_panels(Context& context, const WeightedGemm& work,
                                          const std::vector<Panel>& panels);
// The bias as floats, or zeros, padded to whole panels.
Bytes real_biases(const GemmSpec& product, const void* bias);
// Names a form of the weights for floats in a `WeightCache`.
struct FloatWeightsKey {
  enum class Form : std::uint8_t { rows, panels, winograd, pixels, depthwise, int4_panels };

  Form form;
  FilterView view;
  TensorType weights;
  std::int64_t columns;
  std::int64_t groups;
  int panel_lanes;
  int panel_vectors;

  FloatWeightsKey(Form packed, const WeightedGemm& work, int lanes = 0, int vectors = 0)
      : form(packed),
        view(work.filters.view),
        weights(work.product.right()),
        columns(work.shape.columns),
        groups(work.shape.groups),
        panel_lanes(lanes),
        panel_vectors(vectors) {}
  bool operator==(const FloatWeightsKey&) const = default;
};

// Whether these weights stay 4-bit: a matmul's, in blocks along its sums.
bool keeps_int4(const WeightedGemm& work);

}  // namespace kvant::core::cpu
