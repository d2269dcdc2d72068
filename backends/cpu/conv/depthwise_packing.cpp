#include "backends/cpu/conv/depthwise_packing.h"

#include <algorithm>

#include "backends/cpu/ops/transposing.h"

namespace kvant::core::cpu {
namespace {

// [tap][channel], less their zero points, with the channels repeated for each pixel of a place and
// padded with zeros to `width`.
std::vector<std::int16_t> centred_taps(const IntegerProblem& problem, std::int64_t pixels,
                                       std::int64_t width) {
  const std::int64_t channels = problem.shape.channels;
  const std::int64_t taps = problem.shape.taps();
  const QuantizedTensor filters = problem.filters.read();
  std::vector<std::uint8_t> codes(taps * channels);
  transpose_matrix({filters.codes().data(), taps, codes.data(), channels, taps, channels, 1});
  const int flip = flip_to_unsigned(problem.weight_dtype);
  std::vector<std::int16_t> centred(taps * width);
  for (std::int64_t tap = 0; tap < taps; ++tap) {
    for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
      std::int16_t* to = &centred[tap * width + pixel * channels];
      for (std::int64_t c = 0; c < channels; ++c) {
        to[c] = static_cast<std::int16_t>((codes[tap * channels + c] ^ flip) - flip -
                                          problem.columns->weight_zero_points[c]);
      }
    }
  }
  return centred;
}

}  // namespace

DepthwiseLayout::DepthwiseLayout(const IntegerProblem& problem, const DotFormat& format,
                                 bool has_sliding_kernels)
    : group(format.group), lines(divide_up(problem.shape.height.size, group)), line_step(lines) {
  const WindowAxis& down = problem.shape.height;
  const WindowAxis& across = problem.shape.width;
  if (down.stride == 1) phases = min(down.dilation, down.output);
  if (down.stride == 1 || down.dilation == 1) {
    block_rows = (lines * group - down.size) / down.stride + 1;
    if (block_rows * down.stride == group) line_step = 1;
  }

  const bool may_slide =
      has_sliding_kernels && (across.size == 3 || across.size == 5) && problem.output &&
      std::all_of(problem.columns->requantizations.begin(), problem.columns->requantizations.end(),
                  [](const Requantization& ending) { return ending.bias == 0; });
  std::int64_t least_cost = INT64_MAX;
  const std::int64_t channels = problem.shape.channels;
  for (std::int64_t count = 1;
       count <= (across.stride == 1 ? min<std::int64_t>(across.output, 16) : 1); count *= 2) {
    const std::int64_t advance = count * across.stride;
    const bool slides = may_slide && (advance == across.dilation || advance == 2 * across.dilation);
    if (count > 1 && count * channels > 288 && advance != across.dilation) continue;
    // Larger places make larger weights, so they must gain clearly.
    const std::int64_t cost = divide_up(across.output, count) *
                              divide_up(count * channels, format.lanes) * (slides ? 10 : 15);
    if (cost * 11 / 10 >= least_cost) continue;
    least_cost = cost;
    pixels = count;
    slide = slides ? advance / across.dilation : 0;
  }
}

PackedDepthwise pack_depthwise(const IntegerProblem& problem, const DepthwiseLayout& layout,
                               const DotFormat& format, WeightCache& cache) {
  const ProblemShape& shape = problem.shape;
  const std::int64_t lanes = format.lanes;
  const std::int64_t width = round_up(layout.pixels * shape.channels, lanes);
  std::vector<std::int16_t> rest = centred_taps(problem, layout.pixels, width);
  PackedDepthwise packed{.column_sums = std::vector<std::int32_t>(shape.channels)};
  for (std::int64_t tap = 0; tap < shape.taps(); ++tap) {
    for (std::int64_t c = 0; c < shape.channels; ++c)
      packed.column_sums[c] += rest[tap * width + c];
  }
  const int bits = 8 * format.element_bytes;
  const auto most = static_cast<std::int16_t>((1 << (bits - 1)) - 1);
  const auto least = static_cast<std::int16_t>(bits == 8 ? format.lowest_weight : -most);
  std::int16_t lowest = 0;
  std::int16_t highest = 0;
  for (const std::int16_t weight : rest) {
    lowest = min(lowest, weight);
    highest = max(highest, weight);
  }
  packed.parts = std::max<std::int64_t>({1, divide_up(highest, most), divide_up(-lowest, -least)});

  const std::int64_t part_words = layout.lines * shape.width.size * lanes;
  const std::int64_t row_words = width / lanes * packed.parts * part_words;
  packed.weights = cache.allocate(layout.block_rows * row_words * 4);
  std::vector<std::uint32_t> pieces(width);
  for (std::int64_t part_tap = 0; part_tap < packed.parts * shape.taps(); ++part_tap) {
    const std::int64_t tap = part_tap % shape.taps();
    for (std::int64_t c = 0; c < width; ++c) {
      std::int16_t& weight = rest[tap * width + c];
      const std::int16_t piece = clamped(weight, least, most);
      weight = static_cast<std::int16_t>(weight - piece);
      pieces[c] = static_cast<std::uint32_t>(piece) & ((1U << bits) - 1);
    }
    for (std::int64_t row = 0; row < layout.block_rows; ++row) {
      const std::int64_t slot = row * shape.height.stride + tap / shape.width.size;
      const auto shift = static_cast<int>(slot % layout.group * bits);
      std::uint32_t* words =
          packed.weights.as<std::uint32_t>() + row * row_words +
          part_tap / shape.taps() * part_words +
          (slot / layout.group * shape.width.size + tap % shape.width.size) * lanes;
      for (std::int64_t first = 0; first < width;
           first += lanes, words += packed.parts * part_words) {
        for (std::int64_t lane = 0; lane < lanes; ++lane)
          words[lane] |= pieces[first + lane] << shift;
      }
    }
  }
  return packed;
}

}  // namespace kvant::core::cpu
