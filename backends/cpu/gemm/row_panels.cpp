#include "backends/cpu/gemm/row_panels.h"

#include "backends/cpu/kernels/vectors.h"
#include "layers/nn/block_matmul.h"
#include "layers/nn/matmul.h"
#include "layers/shape/gather.h"
#include "tensor/elements.h"

namespace kvant::core::cpu {
namespace {

constexpr std::uint32_t each_word_byte = 0x01010101;

bool is_16_bit_float(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

// One column's share of a panel's block.
class PanelLane {
 public:
  PanelLane(const BlockForm& form, std::uint8_t* block, std::int64_t columns, std::int64_t lane)
      : form_(form), columns_(columns), scale_bytes_(form.has_float_scale ? 4 : 2) {
    scale_ = block + lane * scale_bytes_;
    block += columns * scale_bytes_;
    min_ = block + lane * 2;
    block += form.has_min ? columns * 2 : 0;
    fields_ = block + lane;
    codes_ = block + columns * field_rows(form) + lane * 4;
  }

  // Into zeros.
  void write(const UnpackedBlock& block) const {
    form_.has_float_scale ? store(scale_, block.scale)
                          : store(scale_, static_cast<std::uint16_t>(block.scale));
    if (form_.has_min) store(min_, block.min);
    for_each_field_part([&](int i, std::uint8_t& byte, int shift, int below, int mask) {
      byte |= (block.fields[i] >> below & mask) << shift;
    });
    for_each_plane([&](auto plane_bits, int first, int below, std::uint8_t* rows) {
      constexpr int bits = plane_bits;
      KVANT_UNROLLED for (int row = 0; row < bits; ++row) {
        std::uint32_t word = 0;
        KVANT_UNROLLED for (int shift = 0; shift < 8; shift += bits) {
          const auto step =
              load<std::uint32_t>(block.codes + (first + (row * 8 + shift) / bits * 4));
          word |= (step >> below & ((1U << bits) - 1) * each_word_byte) << shift;
        }
        store(rows + row * columns_ * 4, word);
      }
    });
  }

  UnpackedBlock read() const {
    UnpackedBlock block{};
    std::memcpy(&block.scale, scale_, scale_bytes_);
    if (form_.has_min) block.min = load<std::uint16_t>(min_);
    for_each_field_part([&](int i, std::uint8_t byte, int shift, int below, int mask) {
      block.fields[i] |= (byte >> shift & mask) << below;
    });
    for_each_plane([&](int bits, int first, int below, const std::uint8_t* rows) {
      for (int step = 0; step < 8; ++step) {
        const auto word = load<std::uint32_t>(rows + step * bits / 8 * columns_ * 4);
        std::uint8_t* codes = block.codes + (first + step * 4);
        store(codes, load<std::uint32_t>(codes) |
                         (word >> step * bits % 8 & ((1U << bits) - 1) * each_word_byte) << below);
      }
    });
    return block;
  }

 private:
  // Calls `visit(field, byte, the part's place in the byte, and in the field, its mask)`.
  template <class Visit>
  void for_each_field_part(const Visit& visit) const {
    for (int i = 0, count = form_.field_count(); i < count; ++i) {
      if (form_.field_bits == 8) {
        visit(i, fields_[i * columns_], 0, 0, 255);
        continue;
      }
      visit(i, fields_[i / 2 * columns_], i % 2 * 4, 0, 15);
      if (form_.field_bits == 6) visit(i, fields_[(count / 2 + i / 4) * columns_], i % 4 * 2, 4, 3);
    }
  }

  // Calls `visit(its bits, the run's first term, the bits below it, its rows)`.
  template <class Visit>
  void for_each_plane(const Visit& visit) const {
    std::uint8_t* rows = codes_;
    for (int first = 0; first < form_.terms; first += run_terms) {
      for (int below = 0, bits = low_plane_bits(form_.bits); bits > 0; bits = form_.bits - below) {
        if (bits == 1) visit(std::integral_constant<int, 1>(), first, below, rows);
        if (bits == 2) visit(std::integral_constant<int, 2>(), first, below, rows);
        if (bits == 4) visit(std::integral_constant<int, 4>(), first, below, rows);
        if (bits == 8) visit(std::integral_constant<int, 8>(), first, below, rows);
        rows += bits * columns_ * 4;
        below += bits;
      }
    }
  }

  const BlockForm& form_;
  std::int64_t columns_;
  int scale_bytes_;
  std::uint8_t* scale_;
  std::uint8_t* min_;
  std::uint8_t* fields_;
  std::uint8_t* codes_;
};

struct RowPanelsKey {
  TensorType type;
  std::int64_t panel_columns;

  bool operator==(const RowPanelsKey&) const = default;
};

}  // namespace

bool RowPanels::suits(const Operand& weights) {
  return weights.constant && weights.shape.rank() == 2 && weights.count() > 0 &&
         (is_16_bit_float(weights.dtype) || BlockCodec::accepts(weights));
}

RowPanels::RowPanels(const TensorType& type, const MicroKernels& kernels)
    : dtype_(type.dtype), columns_(type.shape[0]), blocks_(type.shape[1]) {
  if (is_float(dtype_)) return;
  const BlockForm& blocks = codec_.emplace(type).form();
  panel_columns_ = kernels.panel_columns;
  blocks_ /= blocks.terms;
  block_bytes_ = panel_columns_ * ((blocks.has_float_scale ? 4 : 2) + (blocks.has_min ? 2 : 0) +
                                   field_rows(blocks) + blocks.terms * blocks.bits / 8);
}

std::int64_t RowPanels::bytes_for(const Operand& weights, const MicroKernels& kernels) {
  const RowPanels panels(weights, kernels);
  return round_up(panels.panels() * panels.panel_bytes(), byte_alignment);
}

std::shared_ptr<const RowPanels> RowPanels::of(Context& context, const Operand& weights) {
  RowPanels panels(weights, context.kernels);
  const Tensor& codes = weights.require_constant("its weights");
  return context.weights->get(codes, RowPanelsKey{weights, panels.panel_columns_}, [&] {
    panels.pack(codes.bytes(), *context.weights);
    return panels;
  });
}

void RowPanels::pack(const Bytes& source, WeightCache& cache) {
  packed_ = cache.reserve(panels() * panel_bytes());
  Lease lease(source);
  lease.begin_eviction([*this](std::byte* restored) {
    for (std::int64_t column = 0; column < columns_; ++column) restore_column(column, restored);
  });
  // Pages come and go in steps of about a megabyte, which repay their system calls.
  const std::int64_t step = divide_up(1 << 20, panel_bytes());
  for (std::int64_t first = 0; first < panels(); first += step) {
    const std::int64_t end = min(first + step, panels());
    prefault(packed_.data() + first * panel_bytes(), (end - first) * panel_bytes());
    const std::int64_t end_column = min(end * panel_columns_, columns_);
    for (std::int64_t column = first * panel_columns_; column < end_column; ++column)
      pack_column(lease.data(), column);
    lease.evict_before(source.size() / columns_ * end_column);
  }
}

void RowPanels::pack_column(const void* source, std::int64_t column) const {
  const std::int64_t lane = column % panel_columns_;
  std::uint8_t* to = block_of(column, 0);
  if (!codec_) {
    const auto* halves = static_cast<const std::uint16_t*>(source) + column * blocks_;
    for (std::int64_t i = 0; i < blocks_; ++i)
      store(to + (i * HalfGemm::width + lane) * 2, halves[i]);
    return;
  }
  UnpackedBlock block;
  for (std::int64_t i = 0; i < blocks_; ++i, to += block_bytes_) {
    codec_->read(source, column * blocks_ + i, block);
    PanelLane(form(), to, panel_columns_, lane).write(block);
  }
}

void RowPanels::restore_column(std::int64_t column, void* source) const {
  const std::int64_t lane = column % panel_columns_;
  std::uint8_t* from = block_of(column, 0);
  for (std::int64_t i = column * blocks_; i < (column + 1) * blocks_; ++i, from += block_bytes_) {
    if (codec_) {
      codec_->write(PanelLane(form(), from, panel_columns_, lane).read(), i, source);
    } else {
      static_cast<std::uint16_t*>(source)[i] = load<std::uint16_t>(from + lane * 2);
    }
  }
}

void RowPanels::read_column(std::int64_t column, float* floats) const {
  const std::int64_t lane = column % panel_columns_;
  std::uint8_t* from = block_of(column, 0);
  for (std::int64_t i = 0; i < blocks_; ++i, from += block_bytes_) {
    if (codec_) {
      PanelLane(form(), from, panel_columns_, lane)
          .read()
          .dequantize(form(), floats + i * form().terms);
    } else {
      floats[i] = load_float(dtype_, from, lane);
    }
  }
}

bool is_half_matmul(const Layer& layer, const Operands& operands) {
  const auto* matmul = layer.as<MatMul>();
  return matmul != nullptr && is_16_bit_float(operands.input(1).dtype) &&
         RowPanels::suits(operands.input(1)) && matmul->transpose_right &&
         !matmul->transpose_left && matmul->options.clamp.is_open() &&
         operands.input(0).dtype == DType::float32 && operands.output().dtype == DType::float32 &&
         (!operands.has_input(2) || (operands.input(2).constant && operands.input(2).is_real()));
}

std::optional<std::size_t> row_panels_input(const Layer& layer, const Operands& operands) {
  if (layer.as<BlockMatMul>() != nullptr || is_half_matmul(layer, operands)) return 1;
  const auto* gather = layer.as<Gather>();
  if (gather != nullptr && gather->axis == 0 && gather->batch_dims == 0 &&
      !operands.input(0).quant && RowPanels::suits(operands.input(0)) &&
      operands.output().dtype == DType::float32) {
    return 0;
  }
  return std::nullopt;
}

}  // namespace kvant::core::cpu
