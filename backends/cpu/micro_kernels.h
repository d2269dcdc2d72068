#pragma once

#include "backends/cpu/block_kernels.h"
#include "tensor/binary_function.h"
#include "tensor/dtype.h"
#include "tensor/quantize.h"
#include "tensor/unary_function.h"

// All that an instruction set provides. Micro-kernels take plain pointers and parameters that were
// prepared once; tiling, packing and threads belong to the operators. Each may read `read_slack`
// bytes past its inputs, and writes nothing past its outputs unless it says "spills": then the
// output is scratch memory with that many spare bytes.
namespace kvant::core::cpu {

// For sizes that the limits on tensors keep within any architecture's `Count`.
KVANT_FUNCTOR Count as_count(std::int64_t size) { return static_cast<Count>(size); }

KVANT_FUNCTOR std::uint8_t flip_to_unsigned(DType dtype) { return dtype == DType::int8 ? 0x80 : 0; }

// Kernels see 8-bit codes as unsigned; `flip` (0x80 for int8, else 0) is XORed on the way in or
// out.
struct ByteCodes {
  std::uint8_t flip = 0;
  std::uint8_t zero_point = 0;  // after the flip, as are the limits
  std::uint8_t lowest = 0;
  std::uint8_t highest = 255;

  KVANT_FUNCTOR static ByteCodes of(DType dtype, const Rounding& rounding) {
    const std::uint8_t flip = flip_to_unsigned(dtype);
    return {flip, static_cast<std::uint8_t>(rounding.zero_point + flip),
            static_cast<std::uint8_t>(rounding.lowest + flip),
            static_cast<std::uint8_t>(rounding.highest + flip)};
  }
};

// How the dot-product instruction wants its operands.
struct DotFormat {
  int lanes = 0;  // 32-bit sums in a vector
  int group = 0;  // consecutive terms that each sum takes at once
  // 1: bytes, with signed weights. 2: int16, with the weights' zero points already subtracted.
  int element_bytes = 0;
  bool signed_activations = false;  // then they are the unsigned codes less 128
  int lowest_weight = -128;         // of a depthwise format of bytes

  bool operator==(const DotFormat&) const = default;
};

// The left operand of a product, read in place. Row r is `segments` runs of `length` elements, at
// the bytes `base + offsets[r] + segment_offsets[s]`. A run is read on to a whole `group`.
struct Rows {
  const std::byte* base = nullptr;
  const std::int32_t* offsets = nullptr;
  Count count = 0;
  const std::int32_t* segment_offsets = nullptr;
  Count segments = 0;
  Count length = 0;
};

// By column, padded to whole vectors. Sums start from `start`. With no `multiplier` they are stored
// as int32; else as 8-bit codes, and no scaled sum may be NaN or reach 2^31 in size.
struct ColumnTerms {
  const std::int32_t* start = nullptr;
  const float* multiplier = nullptr;
  const float* bias = nullptr;
  ByteCodes codes;
  bool has_bias = false;  // or else it is all zeros
};

// Rows times one panel of weights, which is laid out [segment][step][column][group].
struct IntegerGemm {
  Rows rows;
  const std::byte* weights = nullptr;
  Count columns = 0;  // that are stored; the panel is padded to whole vectors
  ColumnTerms terms;
  // For weights with zero points: each sum also gains row_sums[row] * row_sum_factors[column].
  const std::int32_t* row_sums = nullptr;
  const std::int32_t* row_sum_factors = nullptr;
  std::byte* output = nullptr;
  Count output_stride = 0;  // bytes
  // The weights that come next, which the kernel may prefetch.
  const std::byte* upcoming = nullptr;
  Count upcoming_bytes = 0;
};

// The same in floats, with a panel laid out [term][column]: clamp(sum + bias).
struct FloatGemm {
  Rows rows;
  const float* weights = nullptr;
  Count columns = 0;
  const float* bias = nullptr;
  float lowest = 0;
  float highest = 0;
  float* output = nullptr;
  Count output_stride = 0;  // floats
  bool prefetches = false;  // the panel that follows `weights`
};

// One panel of 4-bit weights. Byte i of a term holds columns i and i + 32 as unsigned nibbles.
struct Int4Panel {
  static constexpr int columns = 64;
  const std::uint8_t* codes = nullptr;  // [term][32]
  // [block][64] floats. Or finite halves, as [block][64 low bytes, 64 high bytes].
  const std::uint8_t* scales = nullptr;
  const std::uint8_t* zero_points = nullptr;  // [block][64], or [64] for all blocks
  Count depth = 0;
  Count block_size = 0;
  bool has_half_scales = false;
  bool shares_zero_points = false;
};

// Copies lines of codes into a `DotFormat`, between runs of `fill`. Spills.
struct Staging {
  const std::uint8_t* input = nullptr;  // unread if `length` is 0
  Count input_stride = 0;
  Count lines = 0;
  Count before = 0;  // elements
  Count length = 0;
  Count after = 0;
  std::uint8_t flip = 0;  // takes the input to the format's signedness
  std::uint8_t fill = 0;  // in that signedness
  std::byte* output = nullptr;
};

// Puts element i of `group` lines into 32-bit word i, between runs of `fill`. Spills.
struct Interleaving {
  const std::uint8_t* lines[4] = {};
  Count before = 0;
  Count length = 0;
  Count after = 0;
  std::uint8_t flip = 0;
  std::uint8_t fill = 0;  // after the flip
  std::uint32_t* output = nullptr;
};

// output[output_offsets[p] + c] = the sum over taps of dot(words[input_offsets[p] + tap_offsets[t]
// + c], weights), with weights laid out [vector][tap][lane][group]. Offsets count elements.
struct Depthwise {
  const std::uint32_t* words = nullptr;
  const std::int32_t* input_offsets = nullptr;
  const std::int32_t* output_offsets = nullptr;
  Count places = 0;
  const std::int32_t* tap_offsets = nullptr;
  Count taps = 0;
  const std::byte* weights = nullptr;
  Count channels = 0;
  ColumnTerms terms;
  std::byte* output = nullptr;
};

// The same to codes with no bias, for rows of windows that share most of their columns. A place is
// `place_pixels` neighbouring outputs, whose `channels` lie side by side; a row has at least one.
struct SlidingDepthwise {
  const std::uint32_t* words = nullptr;
  Count rows = 0;
  Count row_words = 0;
  Count pixels = 0;  // of a row of the output
  Count pixel_words = 0;
  Count place_pixels = 1;
  Count column_pitch = 0;  // words between a window's columns
  const std::int32_t* line_offsets = nullptr;
  Count lines = 0;
  const std::byte* weights = nullptr;
  Count channels = 0;
  ColumnTerms terms;
  std::byte* output = nullptr;
  Count row_bytes = 0;
};

// Each of `count` windows, `step` elements apart, folds `slices` x `rows` x `columns` pixels of
// `channels` elements, in that order. Outputs are dense.
struct Windows {
  const void* input = nullptr;
  void* output = nullptr;
  Count count = 1;
  Count step = 0;
  Count rows = 1;
  Count row_stride = 0;
  Count columns = 1;
  Count column_stride = 0;
  Count channels = 0;
  Count slices = 1;  // only in pooling
  Count slice_stride = 0;
};

// `CodeArithmetic` on 8-bit codes. No result may reach 2^31 steps.
struct ByteArithmetic {
  bool multiplies = false;
  ByteCodes a;
  ByteCodes b;
  ByteCodes output;
  float a_multiplier = 0;
  float b_multiplier = 0;
};

// A table of unsigned codes that is two rising lines, as leaky ReLU's is. An entry is `level`, plus
// or less the slope times the code's distance from `corner`, with halves rounded up, and saturated.
struct PiecewiseLinear {
  static constexpr std::int32_t unit_slope = 1 << 15;

  std::uint8_t input_flip = 0;
  std::uint8_t output_flip = 0;
  std::uint8_t corner = 0;
  std::uint8_t level = 0;
  std::int32_t slope_above = 0;  // both below 128 units
  std::int32_t slope_below = 0;
};

// Turns int32 sums into clamp(float(sum - zero_point * column_sums[c]) * (scale * multiplier[c]) +
// bias[c]), in place.
struct SumScaling {
  std::int32_t zero_point = 0;
  float scale = 1;
  const std::int32_t* column_sums = nullptr;
  const float* multiplier = nullptr;
  const float* bias = nullptr;
  float lowest = 0;
  float highest = 0;
};

struct FloatRange {
  float lowest = 0;
  float highest = 0;
};

// By column, and padded by 16: how sums of more than 32 bits end. All are exact in doubles.
struct WideScaling {
  const double* integer_bias = nullptr;
  const float* multiplier = nullptr;
  const float* bias = nullptr;
};

// Exact for integers: [rows][depth] times [depth][`float_lanes`], to clamp(scaled sum). `left` has
// its rows in sixes.
struct DoubleGemm {
  const double* left = nullptr;
  Count rows = 0;
  Count depth = 0;
  const double* panel = nullptr;
  Count columns = 0;
  WideScaling scaling;
  FloatRange clamp;
  float* output = nullptr;
  Count output_stride = 0;
};

inline constexpr int most_panel_vectors = 4;

struct GemmKernels {
  DotFormat format;
  int vectors = 0;                                                // in the widest panel
  void (*multiply[most_panel_vectors])(const IntegerGemm&) = {};  // by vectors less one
  void (*stage)(const Staging&) = nullptr;
  // Of each row's `length` elements, as the format reads them. Only byte formats need it. Spills.
  void (*row_sums)(const Rows&, std::int32_t* sums) = nullptr;
};

struct CheckedKernels;  // in checked_kernels.h

// The transformed terms of one tile of a 3x3 convolution's output, from the codes that it
// reads. Term i of a channel is `output[i * plane + channel]`. Spills.
struct WinogradInput {
  const std::uint8_t* input = nullptr;
  Count row_stride = 0;
  Count channels = 0;
  std::int16_t* output = nullptr;
  Count plane = 0;
};

// Where a tile goes, and how much of it lies inside the output.
struct TilePlace {
  std::int32_t pixel;
  std::int16_t rows;
  std::int16_t columns;
};

// Turns one panel's transformed sums, `sums[tile * tile_stride + i * plane + column]`, into
// outputs.
struct WinogradOutput {
  const std::int32_t* sums = nullptr;
  Count tile_stride = 0;
  Count plane = 0;
  const TilePlace* places = nullptr;
  Count tiles = 0;
  Count columns = 0;
  ColumnTerms terms;
  std::byte* output = nullptr;
  Count pixel_bytes = 0;
  Count row_bytes = 0;
};

struct WinogradKernels {
  void (*transform_input)(const WinogradInput&) = nullptr;
  void (*transform_output)(const WinogradOutput&) = nullptr;
};

struct WinogradFamily {
  GemmKernels gemm;  // of int16; it may give only sums
  int tile_rows = 0;
  void (*stage)(const Staging&) = nullptr;  // to bytes
  WinogradKernels small;                    // for tiles of 2 pixels a side; may be empty
  WinogradKernels large;                    // of 4
  // In instructions for a vector of columns: a term here, and one of the plain convolution.
  float term_cost = 0;
  float direct_term_cost = 0;
};

// Kernels come in families, each of which is taken whole from one instruction set. Element-wise
// kernels may write over an input that has the output's element size.

struct IntegerGemmFamily {
  GemmKernels gemm;
  // Both may be null. The first serves sets whose `gemm` multiplies int16.
  const CheckedKernels* saturation_check = nullptr;
  const WinogradFamily* winograd = nullptr;
  // Runs the bare multiply instructions of 8-bit products; returns the multiply-accumulates done.
  std::int64_t (*integer_peak)(Count rounds) = nullptr;
};

struct MatVecFamily {
  // May be null. The sums of `row`, which is followed by zeros, times each of the dense `columns`
  // XORed with `flip`.
  void (*matvec)(const std::uint8_t* row, const std::uint8_t* columns, std::uint8_t flip,
                 Count depth, Count count, std::int32_t* sums) = nullptr;
  DotFormat matvec_format;
};

struct DepthwiseFamily {
  DotFormat depthwise_format;  // a group fills 32 bits
  void (*interleave)(const Interleaving&) = nullptr;
  void (*depthwise)(const Depthwise&) = nullptr;
  // For windows of 3 and 5 columns, with places 1 and 2 columns apart. May all be null.
  void (*sliding_depthwise[2][2])(const SlidingDepthwise&) = {};
};

// One row of a float depthwise convolution, with no padded copy. It skips the padding, so its
// weights must be finite.
struct SlidingFloats {
  const float* input = nullptr;  // the first row that the window has inside the image
  Count rows = 0;                // of those
  Count row_stride = 0;
  Count width = 0;
  Count pad_before = 0;
  Count channels = 0;
  const float* weights = nullptr;  // [tap][channel], from that row on
  const float* bias = nullptr;
  FloatRange clamp;
  float* output = nullptr;
  Count pixels = 0;
};

// Six lines of floats to six others, `stride` apart. Spills.
struct FloatTransform {
  const float* lines[6] = {};
  Count count = 0;
  float* output = nullptr;
  Count stride = 0;
};

// One point down of a panel's weights, [tap][count], at all points across.
struct WeightTransform {
  const float* weights = nullptr;
  Count count = 0;  // whole vectors
  int taps_down = 1;
  int taps_across = 1;
  int point_down = 0;
  float* output = nullptr;  // [point across][count]
};

// The last transform of some tiles' sums, [point][tile][width], to clamp(result + bias).
struct TileEnding {
  struct Place {
    Count offset;
    Count outputs;  // that lie inside the image
  };

  const float* sums = nullptr;
  Count point_stride = 0;
  Count width = 0;
  const Place* places = nullptr;
  Count tiles = 0;
  int outputs = 4;
  Count columns = 0;
  const float* bias = nullptr;
  FloatRange clamp;
  float* output = nullptr;
  Count output_stride = 0;
};

struct FloatGemmFamily {
  int float_lanes = 0;
  int float_gemm_vectors = 0;
  void (*float_gemm[most_panel_vectors])(const FloatGemm&) = {};
  // For one row: as many whole panels of the widest kind as make `row_vectors`.
  static constexpr int row_vectors = 8;
  void (*float_row)(const FloatGemm&) = nullptr;
  // Vectors run across outputs: sums[i] is the chain of weights[t] * terms[offsets[t] + i]. It
  // reads and spills up to four vectors.
  void (*float_pixels)(const float* weights, const float* terms, const std::int32_t* offsets,
                       Count depth, float* sums, Count count) = nullptr;
  void (*double_gemm)(const DoubleGemm&) = nullptr;
  // For windows of 3, 5 and 7 columns, and strides of 1 and 2. May be null.
  void (*sliding_floats[3][2])(const SlidingFloats&) = {};
  // The steps of layers/nn/winograd.h. `transform_sums` gives `outputs` lines.
  void (*transform_inputs)(const FloatTransform&) = nullptr;
  void (*transform_weights)(const WeightTransform&) = nullptr;
  void (*transform_sums)(const FloatTransform&, int outputs) = nullptr;
  void (*end_tiles)(const TileEnding&) = nullptr;
  // Weights are [tap][channel].
  void (*float_depthwise)(const Windows&, const float* weights, const float* bias,
                          FloatRange clamp) = nullptr;
  void (*int4_matvec)(const Int4Panel&, const float* row, float* sums) = nullptr;
  // Writes columns [first, first + count) as a float panel.
  void (*expand_int4)(const Int4Panel&, Count first, Count count, float* panel) = nullptr;
  // Goes on with the chains of `sums`, over `count` dense rows and a weight for each. Spills.
  void (*add_weighted_rows)(const float* weights, const float* rows, Count count, Count length,
                            float* sums) = nullptr;
};

// From bytes to bytes, with floats only on the way to a code.
struct ByteFamily {
  void (*byte_arithmetic)(const ByteArithmetic&, const std::uint8_t* a, const std::uint8_t* b,
                          std::uint8_t* output, Count count) = nullptr;
  void (*copy_runs)(const std::byte* from, Count from_stride, std::byte* to, Count to_stride,
                    Count bytes, Count runs) = nullptr;
  void (*max_of_bytes)(const Windows&, ByteCodes codes) = nullptr;
  // At most 2^23 pixels a window.
  void (*mean_of_bytes)(const Windows&, ByteCodes input, float multiplier,
                        ByteCodes output) = nullptr;
};

struct LookupFamily {
  void (*lookup_bytes)(const std::uint8_t* table, const std::uint8_t* input, std::uint8_t* output,
                       Count count) = nullptr;
  // Null where looking up is as quick.
  void (*apply_piecewise_linear)(const PiecewiseLinear&, const std::uint8_t* input,
                                 std::uint8_t* output, Count count) = nullptr;
};

struct WordLookupFamily {
  // `planes` is the same table as four tables of bytes, the lowest first.
  void (*lookup_words)(const std::uint32_t* table, const std::uint8_t* planes,
                       const std::uint8_t* input, std::uint32_t* output, Count count) = nullptr;
};

// All else that needs no dot product and no fused multiply-add.
struct ElementwiseFamily {
  void (*scale_sums)(const SumScaling&, void* sums, Count count) = nullptr;
  // Turns each of `lows` into a float: the scaled sum of it and 256 times its high part.
  void (*scale_wide_sums)(const WideScaling&, const std::int32_t* highs, void* lows,
                          Count count) = nullptr;
  void (*max_of_floats)(const Windows&, FloatRange clamp) = nullptr;
  void (*mean_of_floats)(const Windows&, float divisor, FloatRange clamp) = nullptr;
  // The first place of the largest `code ^ flip` in each line, of at most 2^23.
  void (*arg_max_of_bytes)(const std::uint8_t* input, Count lines, Count length, std::uint8_t flip,
                           std::int32_t* places) = nullptr;
  // For 8-bit and 16-bit codes.
  void (*dequantize)(DType dtype, Dequantize function, const void* codes, float* floats,
                     Count count) = nullptr;
  void (*quantize)(DType dtype, const Quantize& function, const float* floats, void* codes,
                   Count count) = nullptr;
  // Widens `range` to hold all that is not NaN.
  FloatRange (*widen_range)(FloatRange range, const float* floats, Count count) = nullptr;
  void (*unary)(UnaryFunction function, const float* input, float* output, Count count) = nullptr;
  void (*binary)(BinaryOp op, FloatRange clamp, const float* a, const float* b, float* output,
                 Count count) = nullptr;
  // `scratch` is as long as the output, and may be it if no other thread writes what follows.
  void (*softmax)(float beta, const float* input, float* scratch, float* output, Count lines,
                  Count length) = nullptr;
  // Of one line, which may be its output but not its `scratch`.
  void (*log_softmax)(float beta, const float* input, float* scratch, float* output,
                      Count length) = nullptr;
  // The `ordered_sum` of the elements, or of (element - centre)^2.
  float (*sum)(const float* input, Count count) = nullptr;
  float (*sum_of_squares)(const float* input, float centre, Count count) = nullptr;
  // (x - mean) * factor * gain + shift; `gain` and `shift` may be null.
  void (*normalize)(const float* input, float mean, float factor, const float* gain,
                    const float* shift, float* output, Count count) = nullptr;
  // Output pixel i interpolates the pixels at elements low[i] and high[i]. Spills.
  void (*interpolate_pixels)(const float* input, const std::int32_t* low, const std::int32_t* high,
                             const float* shares, Count pixels, Count channels,
                             float* output) = nullptr;
  void (*interpolate_floats)(const float* a, const float* b, float share, float* output,
                             Count count) = nullptr;
  void (*interpolate_to_bytes)(const float* a, const float* b, float share, float multiplier,
                               ByteCodes codes, std::uint8_t* output, Count count) = nullptr;
};

// What one instruction set brings. Null where an earlier set's family is as good. It is plain data,
// so choosing among sets runs none of their code.
struct KernelSet {
  const IntegerGemmFamily* integer_gemm = nullptr;
  const MatVecFamily* matvec = nullptr;
  const DepthwiseFamily* depthwise = nullptr;
  const FloatGemmFamily* float_gemm = nullptr;
  const ByteFamily* bytes = nullptr;
  const LookupFamily* lookup = nullptr;
  const WordLookupFamily* word_lookup = nullptr;
  const ElementwiseFamily* elementwise = nullptr;
  const BlockFamily* blocks = nullptr;
  const BlockPairsFamily* block_pairs = nullptr;
  const HalfGemmFamily* half_gemm = nullptr;
};

// The best of each family.
struct MicroKernels : IntegerGemmFamily,
                      MatVecFamily,
                      DepthwiseFamily,
                      FloatGemmFamily,
                      ByteFamily,
                      LookupFamily,
                      WordLookupFamily,
                      ElementwiseFamily,
                      BlockFamily,
                      BlockPairsFamily,
                      HalfGemmFamily {
  const char* isa = nullptr;
};

}  // namespace kvant::core::cpu
