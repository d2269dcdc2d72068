#pragma once

#include "backends/cpu/kernels/bytes.h"
#include "backends/cpu/kernels/depthwise.h"
#include "backends/cpu/kernels/float_products.h"
#include "backends/cpu/kernels/integer_gemm.h"
#include "backends/cpu/kernels/reals.h"
#include "backends/cpu/kernels/sliding_depthwise.h"
#include "backends/cpu/kernels/windows.h"

// Fills a `MicroKernels` with the templates' instances for one instruction set.
namespace kvant::core::cpu {

template <class V, int Width>
void add_integer_gemm(GemmKernels& gemm) {
  if constexpr (V::tile_rows[Width - 1] > 0) {
    gemm.multiply[Width - 1] = integer_gemm<V, Width>;
    gemm.vectors = Width;
  }
}

template <class V>
GemmKernels gemm_kernels() {
  GemmKernels gemm{.format = V::format, .stage = stage<V>};
  add_integer_gemm<V, 1>(gemm);
  add_integer_gemm<V, 2>(gemm);
  add_integer_gemm<V, 3>(gemm);
  add_integer_gemm<V, 4>(gemm);
  if constexpr (V::format.element_bytes == 1) gemm.row_sums = row_sums<V>;
  return gemm;
}

template <class V>
void add_depthwise(MicroKernels& kernels) {
  kernels.depthwise_format = V::format;
  kernels.interleave = interleave<V>;
  kernels.depthwise = depthwise<V>;
  kernels.matvec = nullptr;
  kernels.matvec_format = V::format;
  if constexpr (V::format.element_bytes == 1 && V::format.lowest_weight == -128 &&
                requires { V::store_totals; })
    kernels.matvec = matvec<V>;
  if constexpr (!requires { V::keeps_small; }) {
    kernels.sliding_depthwise[0][0] = sliding_depthwise<V, 3, 1>;
    kernels.sliding_depthwise[0][1] = sliding_depthwise<V, 3, 2>;
    kernels.sliding_depthwise[1][0] = sliding_depthwise<V, 5, 1>;
    kernels.sliding_depthwise[1][1] = sliding_depthwise<V, 5, 2>;
  }
}

template <class V>
void add_integer_products(MicroKernels& kernels) {
  kernels.gemm = gemm_kernels<V>();
  kernels.screening = nullptr;
  kernels.winograd[0] = kernels.winograd[1] = {};
  kernels.integer_peak = integer_peak<V>;
  add_depthwise<V>(kernels);
}

template <class V>
void add_float_products(MicroKernels& kernels) {
  kernels.float_lanes = V::lanes;
  kernels.float_gemm_vectors = 2;
  kernels.float_gemm[0] = float_gemm<V, 1>;
  kernels.float_gemm[1] = float_gemm<V, 2>;
  if constexpr (V::tile_rows[3] > 0) {
    kernels.float_gemm_vectors = 4;
    kernels.float_gemm[2] = float_gemm<V, 3>;
    kernels.float_gemm[3] = float_gemm<V, 4>;
  }
  kernels.float_depthwise = float_depthwise<V>;
  kernels.nibble_matvec = nibble_matvec<V>;
  kernels.expand_nibbles = expand_nibbles<V>;
}

// All that needs no dot product and no fused multiply-add.
template <class V>
void add_elementwise(MicroKernels& kernels) {
  kernels.scale_sums = scale_sums<V>;
  kernels.byte_arithmetic = byte_arithmetic<V>;
  kernels.lookup_bytes = lookup_bytes<V>;
  kernels.lookup_words = lookup_words<V>;
  kernels.copy_runs = copy_runs<V>;
  kernels.max_of_bytes = max_of_bytes<V>;
  kernels.mean_of_bytes = mean_of_bytes<V>;
  kernels.max_of_floats = max_of_floats<V>;
  kernels.mean_of_floats = mean_of_floats<V>;
  kernels.arg_max_of_bytes = arg_max_of_bytes<V>;
  kernels.dequantize = dequantize_codes<V>;
  kernels.quantize = quantize_reals<V>;
  kernels.widen_range = widen_range<V>;
  kernels.unary = unary_reals<V>;
  kernels.binary = binary_reals<V>;
  kernels.softmax = softmax_lines<V>;
  kernels.sum = sum_reals<V>;
  kernels.sum_of_squares = sum_of_squares<V>;
  kernels.normalize = normalize_reals<V>;
  kernels.interpolate_pixels = interpolate_pixels<V>;
  kernels.interpolate_floats = interpolate_floats<V>;
  kernels.interpolate_to_bytes = interpolate_to_bytes<V>;
}

template <class V>
void add_all_kernels(MicroKernels& kernels) {
  add_integer_products<V>(kernels);
  add_float_products<V>(kernels);
  add_elementwise<V>(kernels);
}

}  // namespace kvant::core::cpu
