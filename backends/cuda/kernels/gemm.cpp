#include "backends/cuda/kernels/gemm.h"

#include "backends/cuda/kernels/ending.h"

namespace kvant::core::cuda {
namespace {

// One word of a tap's left bytes, made signed.
KVANT_DEVICE std::uint32_t left_word(const ByteGemm& kernel, const void* left, std::uint32_t start,
                                     std::int32_t pixel, std::uint32_t word) {
  if (pixel < 0) return kernel.padding ^ kernel.flip;
  const Run run{start + pixel * kernel.items.pixel_stride + word * 4,
                static_cast<int>(min(kernel.items.channels - word * 4, 4U))};
  const std::uint32_t rest = run.length < 4 ? kernel.padding << 8 * run.length : 0;
  return (load_bytes(left, run) | rest) ^ kernel.flip;
}

// Calls `visit(left element or -1, right element)` for each term of one output.
template <class Visit>
KVANT_DEVICE void visit_terms(const PlainGemm& kernel, std::uint32_t item, std::uint32_t row,
                              std::uint32_t column, const Visit& visit) {
  const Walk::Offsets start = kernel.items.starts(item);
  const VolumeWindow::Origin origin = kernel.window.origin(row);
  std::uint32_t right =
      start.second * kernel.right_matrix_stride + column * kernel.right_column_stride;
  KVANT_ROLLED
  for (std::uint32_t tap = 0; tap < kernel.window.taps(); ++tap) {
    const std::int32_t pixel = kernel.window.source(origin, tap);
    std::uint32_t left = start.first + pixel * kernel.items.pixel_stride;
    KVANT_ROLLED
    for (std::uint32_t channel = 0; channel < kernel.items.channels; ++channel) {
      visit(pixel < 0 ? -1 : static_cast<std::int32_t>(left), right);
      left += kernel.left_term_stride;
      right += kernel.right_term_stride;
    }
  }
}

KVANT_DEVICE std::int32_t load_centred(const Coding& coding, const void* data,
                                       std::uint32_t index) {
  return static_cast<std::int32_t>(load_integer(coding.dtype, data, index) -
                                   coding.quantize.rounding.zero_point);
}

}  // namespace

template <int Lanes, int RowsEach>
KVANT_DEVICE void run(const DotGemm<Lanes, RowsEach>& kernel, const Addresses& addresses) {
  const Team<Lanes> team(kernel);
  const GemmItems& items = kernel.items;
  std::uint32_t item = team.task();
  const Run run = items.columns.take(item);
  const std::uint32_t first_row = kernel.row_groups.take(item) * RowsEach;
  const Walk::Offsets start = items.starts(item);
  const std::uint32_t column = start.second * kernel.right.columns + run.first;
  const std::uint32_t tap_words = kernel.tap_words.value();

  PlaneWindow::Origin origins[RowsEach];
  KVANT_UNROLLED
  for (int r = 0; r < RowsEach; ++r)
    origins[r] = kernel.window.origin(min(first_row + r, items.rows - 1));
  Quad<std::int32_t> sums[RowsEach] = {};
  std::int32_t row_sums[RowsEach] = {};
  KVANT_ROLLED
  for (std::uint32_t tap = 0; tap < kernel.window.taps(); ++tap) {
    std::int32_t pixels[RowsEach];
    KVANT_UNROLLED
    for (int r = 0; r < RowsEach; ++r) pixels[r] = kernel.window.source(origins[r], tap);
    KVANT_ROLLED
    for (std::uint32_t word = team.lane(); word < tap_words; word += Lanes) {
      const auto right =
          load_aligned<Quad<std::uint32_t>>(static_cast<const std::uint32_t*>(addresses.at[1]) +
                                            kernel.right.word_at(column, tap * tap_words + word));
      KVANT_UNROLLED
      for (int r = 0; r < RowsEach; ++r) {
        const std::uint32_t left = left_word(kernel, addresses.at[0], start.first, pixels[r], word);
        sums[r] = quad_of([&](int i) { return add_products(left, right.at[i], sums[r].at[i]); });
        row_sums[r] = add_products(left, word_of_ones, row_sums[r]);
      }
    }
  }

  const RunEnding ending(addresses.at[2], column);
  KVANT_ROLLED
  for (std::uint32_t row = first_row; row < first_row + RowsEach; ++row) {
    const Quad<std::int32_t> totals = quad_of([&](int i) { return team.total(sums[0].at[i]); });
    const std::int32_t row_sum = team.total(row_sums[0]);
    if (team.leads() && row < items.rows) {
      ending.store(kernel.output, addresses.at[3], items.target(item, row, run), totals, row_sum);
    }
    KVANT_UNROLLED
    for (int r = 1; r < RowsEach; ++r) {
      sums[r - 1] = sums[r];
      row_sums[r - 1] = row_sums[r];
    }
  }
}
KVANT_KERNEL(ShallowDots)
KVANT_KERNEL(DeepDots)

KVANT_DEVICE void run(const PackColumns& kernel, const Addresses& addresses) {
  const Team<PackColumns::lanes> team(kernel);
  std::uint32_t matrix = team.task();
  const std::uint32_t column = kernel.padded_columns.take(matrix);
  const std::uint32_t start =
      matrix * kernel.columns * kernel.depth + column * kernel.column_stride;
  std::int32_t sum = 0;
  KVANT_ROLLED
  for (std::uint32_t word = team.lane(); word < kernel.layout.words; word += PackColumns::lanes) {
    std::uint32_t bytes = 0;
    if (column < kernel.columns && word * 4 < kernel.depth) {
      const Run run{start + word * 4 * kernel.term_stride,
                    static_cast<int>(min(kernel.depth - word * 4, 4U)), kernel.term_stride};
      bytes = load_bytes(addresses.at[0], run) ^ kernel.flip >> 8 * (4 - run.length);
    }
    sum = add_products(bytes, word_of_ones, sum);
    if (team.stores())
      static_cast<std::uint32_t*>(addresses.at[1])[kernel.layout.word_at(team.task(), word)] =
          bytes;
  }
  sum = team.total(sum);
  if (!team.leads() || addresses.at[2] == nullptr) return;
  ColumnEnding ending = kernel.requantizations[column];
  ending.offset -= kernel.left_zero_point * sum;
  store_aligned(static_cast<ColumnEnding*>(addresses.at[2]) + team.task(), ending);
}
KVANT_KERNEL(PackColumns)

KVANT_DEVICE void run(const DepthwiseGemm& kernel, const Addresses& addresses,
                      std::uint32_t index) {
  const Run run = kernel.columns.take(index);
  const PlaneWindow::Origin origin = kernel.window.origin(index);
  const std::size_t padded_columns = std::size_t{kernel.columns.runs.value()} * 4;
  Quad<std::int32_t> sums{};
  KVANT_ROLLED
  for (std::uint32_t tap = 0; tap < kernel.window.taps(); ++tap) {
    const std::int32_t pixel = kernel.window.source(origin, tap);
    if (pixel < 0) continue;
    const std::uint32_t start = pixel * kernel.channels;
    const Quad<std::int32_t> codes =
        kernel.multiplier.value() == 1
            ? load_codes(kernel.input, addresses.at[0], run.from(start + run.first))
            : load_each(run, [&](std::uint32_t column) {
                return load_code(kernel.input.dtype, addresses.at[0],
                                 start + kernel.multiplier.quotient(column));
              });
    const auto weights =
        load_aligned<Quad<std::int16_t>>(kernel.weights + tap * padded_columns + run.first);
    sums = quad_of([&](int i) {
      return sums.at[i] + (codes.at[i] - kernel.input.narrow.zero_point) * weights.at[i];
    });
  }
  RunEnding(kernel.requantizations, run.first)
      .store(kernel.output, addresses.at[1], run.from(index * kernel.columns.width + run.first),
             sums, 0);
}
KVANT_KERNEL(DepthwiseGemm)

template <int Size>
KVANT_DEVICE void run(const SquareDepthwise<Size>& kernel, const Addresses& addresses,
                      std::uint32_t index) {
  constexpr int pairs = SquareDepthwise<Size>::tap_pairs;
  const std::uint32_t channels = kernel.columns.width;
  const Run run = kernel.columns.take(index);
  const PlaneWindow& window = kernel.window;
  const PlaneWindow::Origin origin = window.origin(index);
  std::uint32_t words[2 * pairs] = {};
  KVANT_UNROLLED
  for (int tap = 0; tap < Size * Size; ++tap) {
    const auto y = static_cast<std::uint32_t>(origin.y + tap / Size * window.height.dilation);
    const auto x = static_cast<std::uint32_t>(origin.x + tap % Size * window.width.dilation);
    const std::uint32_t at = ((origin.image_row + y) * window.width.input + x) * channels;
    words[tap] = window.height.holds(y) && window.width.holds(x)
                     ? load_aligned<std::uint32_t>(
                           static_cast<const std::uint8_t*>(addresses.at[0]) + (at + run.first))
                     : kernel.padding;
  }
  const RunEnding ending(kernel.requantizations, run.first);
  Quad<std::int32_t> sums{};
  KVANT_UNROLLED
  for (std::uint32_t pair = 0; pair < pairs; ++pair) {
    const auto weights = load_aligned<Quad<std::uint32_t>>(
        kernel.weights + std::size_t{pair * channels + run.first} * 2);
    KVANT_UNROLLED
    for (int i = 0; i < 4; i += 2) {
      const std::uint32_t terms =
          pick_bytes(words[2 * pair], words[2 * pair + 1], i == 0 ? 0x5140 : 0x7362) ^ kernel.flip;
      sums.at[i] = add_pair_products<0>(weights.at[i], terms, sums.at[i]);
      sums.at[i + 1] = add_pair_products<1>(weights.at[i + 1], terms, sums.at[i + 1]);
    }
  }
  ending.store(kernel.output, addresses.at[1], {(index * channels + run.first) & ~3U, 4}, sums, 0);
}
KVANT_KERNEL(SquareDepthwise<3>)
KVANT_KERNEL(SquareDepthwise<5>)

KVANT_DEVICE void run(const PlainGemm& kernel, const Addresses& addresses, std::uint32_t index) {
  const std::uint32_t column = kernel.columns.take(index);
  const std::uint32_t row = kernel.rows.take(index);
  const std::uint32_t place = kernel.items.target(index, row, {column}).first;
  const PlainGemm::Ending ending = kernel.requantizations[index * kernel.item_endings + column];
  const GemmOutput& output = kernel.output;
  if (!kernel.is_exact) {
    float sum = 0;
    visit_terms(kernel, index, row, column, [&](std::int32_t left, std::uint32_t right) {
      sum = fused_multiply_add(left < 0 ? 0.0F : load_real(kernel.left, addresses.at[0], left),
                               load_real(kernel.right, addresses.at[1], right), sum);
    });
    store_real(output.coding, addresses.at[2], place, output.limits(sum + ending.bias));
    return;
  }
  // Unsigned, so that plain int32 operands wrap.
  auto sum = static_cast<std::uint64_t>(ending.integer_bias);
  visit_terms(kernel, index, row, column, [&](std::int32_t left, std::uint32_t right) {
    if (left < 0) return;
    sum += std::int64_t{load_centred(kernel.left, addresses.at[0], left)} *
           load_centred(kernel.right, addresses.at[1], right);
  });
  const auto total = static_cast<std::int64_t>(sum);
  if (output.keeps_sums) return store_integer(output.coding.dtype, addresses.at[2], place, total);
  const float steps = scale_sum(static_cast<float>(total), ending.multiplier, ending.bias);
  store_step(output.coding, addresses.at[2], place,
             output.coding.is_float ? output.limits(steps) : steps);
}
KVANT_KERNEL(PlainGemm)

}  // namespace kvant::core::cuda
