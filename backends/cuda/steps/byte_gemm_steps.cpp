#include <algorithm>

#include "backends/cuda/steps/describe.h"
#include "backends/cuda/steps/signed_bytes.h"
#include "tensor/elements.h"

namespace kvant::core::cuda {
namespace {

struct PackedWeights {
  Bytes on_device;
  std::vector<std::uint32_t> column_sums;
};

// Prepares both operands of a `ByteGemm`, and launches it.
class ByteGemmPlanner {
 public:
  ByteGemmPlanner(StepBuilder& step, const GemmForm& form)
      : step_(step), form_(form), left_(step.input(0)) {
    const TensorType& left = form.product.left();
    tiled_ = step.device().has_tensor_cores() &&
             std::min({form.rows, form.columns, form.channels}) >= 8 &&
             (form.is_matmul || form.channels % 4 == 0);
    const std::int64_t tap_bytes = round_up(form.channels, tiled_ ? chunk_bytes : 4);
    const std::int64_t terms = tap_bytes * form.geometry.taps();
    // It must not depend on the rows, since the packed weights outlive a resize.
    const bool suits_warpgroups = step.device().has_warpgroups() && terms > 256;
    const std::int64_t slice_bytes =
        suits_warpgroups ? WarpgroupGemm::slice_bytes : LargeTiles::slice_bytes;
    const std::int64_t column_bytes = round_up(terms, tiled_ ? slice_bytes : 4);
    kernel_ = {.items = form.kernel_items(),
               .window = window_of(form.geometry, form.is_transposed).plane,
               .right = {static_cast<std::uint32_t>(round_up(form.columns, 4)),
                         static_cast<std::uint32_t>(column_bytes / 4), !tiled_},
               .tap_words = Divisor(tap_bytes / 4),
               .flip = in_each_byte(sign_shift(left)),
               .padding = in_each_byte(left.quant.zero_point()),
               .output = form.kernel_output(step)};
    terms_ = static_cast<std::uint32_t>(column_bytes);
    if (form.left_term_stride != 1 || (tiled_ && form.channels % 4 != 0)) pack_left(tap_bytes);
    for (std::int64_t column = 0; column < form.product.right().quant.count(); ++column)
      kernel_.needs_row_sums |= signed_zero_point(form.product.right(), column) != 0;
    by_warpgroups_ = tiled_ && suits_warpgroups && stores_words() && !kernel_.needs_row_sums &&
                     pays<WarpgroupGemm>(multiprocessors() / 2);
    left_zero_point_ = signed_zero_point(left) + (by_warpgroups_ ? kernel_.flip & 128 : 0);
    step.operands().input(1).constant ? upload_right() : pack_right();
  }

  void launch() {
    if (!tiled_) {
      // With few outputs, only sharing each sum among a warp keeps the device busy.
      const bool deep = kernel_.tap_words.value() >= warp_size / 2 &&
                        form_.product.output().count() < multiprocessors() * 2048;
      return deep ? launch_dots<DeepDots>() : launch_dots<ShallowDots>();
    }
    if (by_warpgroups_) return launch_tiles<WarpgroupGemm>();
    if (form_.columns <= NarrowTiles::tile_columns) return launch_tiles<NarrowTiles>();
    return terms_ > LargeTiles::slice_bytes && pays<LargeTiles>(multiprocessors())
               ? launch_tiles<LargeTiles>()
               : launch_tiles<SmallTiles>();
  }

 private:
  std::int64_t multiprocessors() const { return step_.device().multiprocessors(); }

  // Large tiles read the least, if there are enough of them and they are mostly filled.
  template <class Tiles>
  bool pays(std::int64_t fewest) const {
    constexpr int area = Tiles::tile_rows * Tiles::tile_columns;
    constexpr int small_area = SmallTiles::tile_rows * SmallTiles::tile_columns;
    return tiles<Tiles>() >= fewest &&
           3 * area * tiles<Tiles>() <= 4 * small_area * tiles<SmallTiles>();
  }

  bool stores_words() const { return kernel_.output.is_bytes() && form_.columns % 8 == 0; }

  // Copies a matmul's left rows into whole chunks of signed bytes.
  void pack_left(std::int64_t row_bytes) {
    const std::int64_t rows = form_.product.left().count() / form_.channels;
    const PackColumns pack{.layout = {static_cast<std::uint32_t>(form_.rows),
                                      static_cast<std::uint32_t>(row_bytes / 4)},
                           .padded_columns = Divisor(form_.rows),
                           .columns = static_cast<std::uint32_t>(form_.rows),
                           .depth = static_cast<std::uint32_t>(form_.channels),
                           .column_stride = static_cast<std::uint32_t>(form_.left_pixel_stride),
                           .term_stride = static_cast<std::uint32_t>(form_.left_term_stride),
                           .flip = kernel_.flip};
    const Place packed = step_.scratch(rows * row_bytes);
    step_.launch(pack, rows, {left_, packed});
    left_ = packed;
    kernel_.padding ^= kernel_.flip;
    kernel_.flip = 0;
    terms_ -= static_cast<std::uint32_t>(row_bytes - form_.channels);  // those hold zeros
    form_.left_pixel_stride = row_bytes;
    form_.left_item_stride = form_.rows * row_bytes;
    kernel_.items = form_.kernel_items();
    kernel_.items.channels = static_cast<std::uint32_t>(row_bytes);
  }

  // All of a column's ending but the share of its own sum.
  ColumnEnding ending_of(std::int64_t output_column) const {
    ColumnEnding ending = column_ending(form_, step_.operands(), output_column);
    ending.zero_point = signed_zero_point(form_.product.right(), output_column);
    ending.offset += terms_ * left_zero_point_ * ending.zero_point;
    return ending;
  }

  PackedWeights pack_weights(const Operand& weights) const {
    const PackedLayout& layout = kernel_.right;
    std::vector<std::uint32_t> sums(form_.matrices() * layout.columns);
    std::vector<std::int8_t> bytes(sums.size() * layout.words * 4);
    const void* codes = weights.constant_data();
    for (std::uint32_t packed = 0; packed < sums.size(); ++packed) {
      const std::int64_t column = packed % layout.columns;
      if (column >= form_.columns) continue;
      std::int64_t from = form_.right_element(packed / layout.columns, column, 0);
      for (std::uint32_t tap = 0; tap < form_.geometry.taps(); ++tap) {
        for (std::uint32_t channel = 0; channel < form_.channels;
             ++channel, from += form_.right_term_stride) {
          const std::int64_t code = load_integer(weights.dtype, codes, from) - sign_shift(weights);
          bytes[layout.word_at(packed, tap * kernel_.tap_words.value() + channel / 4) * 4 +
                channel % 4] = static_cast<std::int8_t>(code);
          sums[packed] += static_cast<std::uint32_t>(code);
        }
      }
    }
    return {step_.device().upload(bytes.data(), bytes.size()), std::move(sums)};
  }

  void upload_right() {
    const Operand& right = step_.operands().input(1);
    const auto weights = step_.shared(
        right,
        {tiled_ ? UploadLayout::Form::tiles : UploadLayout::Form::dots, form_.right_layout()},
        [&] { return pack_weights(right); });
    std::vector<ColumnEnding> requantizations(weights->column_sums.size());
    for (std::int64_t matrix = 0; matrix < form_.matrices(); ++matrix) {
      for (std::int64_t column = 0; column < form_.columns; ++column) {
        const std::size_t packed = matrix * kernel_.right.columns + column;
        requantizations[packed] = ending_of(form_.output_column(matrix, column));
        requantizations[packed].offset -= left_zero_point_ * weights->column_sums[packed];
      }
    }
    right_.address = weights->on_device.data();
    requantizations_.address = step_.upload(requantizations);
  }

  void pack_right() {
    const PackedLayout& layout = kernel_.right;
    std::vector<ColumnEnding> requantizations(layout.columns);
    for (std::int64_t column = 0; column < form_.columns; ++column)
      requantizations[column] = ending_of(column);
    const PackColumns pack{.layout = layout,
                           .padded_columns = Divisor(layout.columns),
                           .columns = static_cast<std::uint32_t>(form_.columns),
                           .depth = static_cast<std::uint32_t>(form_.depth()),
                           .column_stride = static_cast<std::uint32_t>(form_.right_column_stride),
                           .term_stride = static_cast<std::uint32_t>(form_.right_term_stride),
                           .flip = in_each_byte(sign_shift(form_.product.right())),
                           .requantizations = step_.upload(requantizations),
                           .left_zero_point = left_zero_point_};
    const std::int64_t columns = form_.matrices() * layout.columns;
    right_ = step_.scratch(columns * layout.words * 4);
    requantizations_ = step_.scratch(columns * std::int64_t{sizeof(ColumnEnding)});
    step_.launch(pack, columns, {step_.input(1), right_, requantizations_});
  }

  std::vector<Place> places() const {
    return {left_, right_, requantizations_, StepBuilder::output()};
  }

  template <class Tiles>
  std::int64_t tiles() const {
    return form_.items.count() * divide_up(form_.rows, Tiles::tile_rows) *
           divide_up(form_.columns, Tiles::tile_columns);
  }

  template <class Tiles>
  void launch_tiles() {
    const std::int64_t row_tiles = divide_up(form_.rows, Tiles::tile_rows);
    const std::int64_t bands = divide_up(row_tiles, 8);
    const std::int64_t band_tiles = divide_up(row_tiles, bands);
    const std::int64_t column_tiles = divide_up(form_.columns, Tiles::tile_columns);
    const std::int64_t slices = kernel_.right.words * 4 / Tiles::slice_bytes;
    step_.launch_blocks(Tiles{{kernel_, stores_words(), Divisor(band_tiles), Divisor(column_tiles),
                               Divisor(bands)}},
                        form_.items.count() * bands * column_tiles * band_tiles, places(),
                        min<std::int64_t>(slices + 1, Tiles::stages) * Tiles::stage_bytes);
  }

  template <class Dots>
  void launch_dots() {
    const std::int64_t row_groups = divide_up(form_.rows, Dots::rows_each);
    step_.launch(Dots{kernel_, {}, Divisor(row_groups)},
                 form_.items.count() * row_groups * kernel_.items.columns.runs.value(), places());
  }

  StepBuilder& step_;
  GemmForm form_;
  bool tiled_ = false;
  bool by_warpgroups_ = false;
  std::uint32_t left_zero_point_ = 0;  // of the bytes as they are multiplied
  ByteGemm kernel_;
  std::uint32_t terms_ = 0;  // of each sum, with the padding that holds the left zero point
  Place left_;
  Place right_;
  Place requantizations_;
};

}  // namespace

bool multiplies_bytes(const GemmForm& form, const Operands& operands) {
  const Operand& right = operands.input(1);
  const WindowAxis& depth = form.geometry.axes[0];
  const bool over_a_plane =
      depth.input == 1 && depth.output == 1 && depth.size == 1 && depth.pad_before == 0;
  const bool packable =
      right.constant ? bits_of(right.dtype) <= 8 : form.is_matmul && is_8_bit(right.dtype);
  // Padding must not take a packed operand past what 32 bits index.
  const std::int64_t packed_lines =
      std::max(form.product.left().count() / form.channels * (form.is_matmul ? 1 : 0),
               form.matrices() * round_up(form.columns, 4));
  return form.product.is_exact() && is_8_bit(form.product.left().dtype) && packable &&
         over_a_plane && form.product.largest_sum() < 0x1p31 &&
         packed_lines * (form.geometry.taps() * round_up(form.channels, chunk_bytes) +
                         WarpgroupGemm::slice_bytes) <=
             max_elements;
}

void launch_byte_gemm(StepBuilder& step, const GemmForm& form) {
  if (!form.is_matmul && form.channels == 1 && form.items.count() > 1)
    return launch_depthwise(step, form);
  ByteGemmPlanner(step, form).launch();
}

}  // namespace kvant::core::cuda
