#pragma once

#include "backends/cpu/kernels/block_gemm.h"
#include "backends/cpu/kernels/bytes.h"
#include "backends/cpu/kernels/depthwise.h"
#include "backends/cpu/kernels/float_arithmetic.h"
#include "backends/cpu/kernels/float_depthwise.h"
#include "backends/cpu/kernels/float_rows.h"
#include "backends/cpu/kernels/float_winograd.h"
#include "backends/cpu/kernels/half_gemm.h"
#include "backends/cpu/kernels/int4_floats.h"
#include "backends/cpu/kernels/integer_gemm.h"
#include "backends/cpu/kernels/sliding_depthwise.h"
#include "backends/cpu/kernels/weighted_sum.h"
#include "backends/cpu/kernels/windows.h"
#include "backends/cpu/kernels/winograd.h"

// Each family of kernels, as the templates' instances for one instruction set.
namespace kvant::core::cpu {

template <class V, int Width>
constexpr void add_integer_gemm(GemmKernels& gemm) {
  if constexpr (V::tile_rows[Width - 1] > 0) {
    gemm.multiply[Width - 1] = integer_gemm<V, Width>;
    gemm.vectors = Width;
  }
}

// `Stager` prepares the rows that `V` multiplies.
template <class V, class Stager = V>
constexpr GemmKernels gemm_kernels() {
  GemmKernels gemm{.format = V::format, .stage = stage<Stager>};
  add_integer_gemm<V, 1>(gemm);
  add_integer_gemm<V, 2>(gemm);
  add_integer_gemm<V, 3>(gemm);
  add_integer_gemm<V, 4>(gemm);
  if constexpr (V::format.element_bytes == 1) gemm.row_sums = row_sums<Stager>;
  return gemm;
}

template <class V>
inline constexpr IntegerGemmFamily integer_gemm_family{.gemm = gemm_kernels<V>(),
                                                       .integer_peak = integer_peak<V>};

template <class V, int Tile>
inline constexpr WinogradKernels winograd_transforms{winograd_input<V, Tile>,
                                                     winograd_output<V, Tile>};

// For a set `V` of a byte format, whose `Words` multiply int16 at half its rate. Small tiles would
// gain nothing there.
template <class V, class Words>
inline constexpr WinogradFamily large_winograd_family = [] {
  WinogradFamily family{.gemm = {.format = Words::format},
                        .tile_rows = Words::tile_rows[1],
                        .stage = stage<V>,
                        .large = winograd_transforms<Words, 4>,
                        .term_cost = 1.0F / Words::format.group,
                        .direct_term_cost = 0.5F / Words::format.group};
  add_integer_gemm<Words, 1>(family.gemm);
  add_integer_gemm<Words, 2>(family.gemm);
  add_integer_gemm<Words, 3>(family.gemm);
  add_integer_gemm<Words, 4>(family.gemm);
  return family;
}();

template <class V>
inline constexpr MatVecFamily matvec_family = [] {
  MatVecFamily family{.matvec_format = V::format};
  if constexpr (V::format.element_bytes == 1 && V::format.lowest_weight == -128 &&
                requires { V::store_totals; }) {
    family.matvec = matvec<V>;
  }
  return family;
}();

template <class V>
inline constexpr DepthwiseFamily depthwise_family = [] {
  DepthwiseFamily family{V::format, interleave<V>, depthwise<V>};
  if constexpr (!requires { V::keeps_small; }) {
    family.sliding_depthwise[0][0] = sliding_depthwise<V, 3, 1>;
    family.sliding_depthwise[0][1] = sliding_depthwise<V, 3, 2>;
    family.sliding_depthwise[1][0] = sliding_depthwise<V, 5, 1>;
    family.sliding_depthwise[1][1] = sliding_depthwise<V, 5, 2>;
  }
  return family;
}();

template <class V>
inline constexpr FloatGemmFamily float_gemm_family = [] {
  constexpr int vectors = float_panel_vectors<V>;
  FloatGemmFamily family{.float_lanes = V::lanes,
                         .float_gemm_vectors = vectors,
                         .float_gemm = {float_gemm<V, 1>, float_gemm<V, 2>},
                         .float_row = float_row<V, vectors>,
                         .float_pixels = float_pixels<V>,
                         .double_gemm = double_gemm<V>,
                         .transform_inputs = transform_float_inputs<V>,
                         .transform_weights = transform_float_weights<V>,
                         .transform_sums = transform_float_sums<V>,
                         .end_tiles = end_float_tiles<V>,
                         .float_depthwise = float_depthwise<V>,
                         .int4_matvec = int4_matvec<V>,
                         .expand_int4 = expand_int4<V>,
                         .add_weighted_rows = add_weighted_rows<V>};
  if constexpr (vectors == 4) {
    family.float_gemm[2] = float_gemm<V, 3>;
    family.float_gemm[3] = float_gemm<V, 4>;
  }
  if constexpr (!requires { V::keeps_small; }) {
    family.sliding_floats[0][0] = sliding_floats<V, 3, 1>;
    family.sliding_floats[0][1] = sliding_floats<V, 3, 2>;
    family.sliding_floats[1][0] = sliding_floats<V, 5, 1>;
    family.sliding_floats[1][1] = sliding_floats<V, 5, 2>;
    family.sliding_floats[2][0] = sliding_floats<V, 7, 1>;
  }
  return family;
}();

template <class V, auto Arithmetic = byte_arithmetic<V>>
inline constexpr ByteFamily byte_family{Arithmetic, copy_runs<V>, max_of_bytes<V>,
                                        mean_of_bytes<V>};

template <class V>
inline constexpr WordLookupFamily word_lookup_family{lookup_words<V>};

template <class V>
inline constexpr ElementwiseFamily elementwise_family{
    .scale_sums = scale_sums<V>,
    .scale_wide_sums = scale_wide_sums<V>,
    .max_of_floats = max_of_floats<V>,
    .mean_of_floats = mean_of_floats<V>,
    .arg_max_of_bytes = arg_max_of_bytes<V>,
    .dequantize = dequantize_codes<V>,
    .quantize = quantize_floats<V>,
    .widen_range = widen_range<V>,
    .unary = unary_floats<V>,
    .binary = binary_floats<V>,
    .softmax = softmax_rows<V>,
    .log_softmax = log_softmax<V>,
    .sum = sum_floats<V>,
    .sum_of_squares = sum_of_squares<V>,
    .normalize = normalize_floats<V>,
    .interpolate_pixels = interpolate_pixels<V>,
    .interpolate_floats = interpolate_floats<V>,
    .interpolate_to_bytes = interpolate_to_bytes<V>};

}  // namespace kvant::core::cpu
