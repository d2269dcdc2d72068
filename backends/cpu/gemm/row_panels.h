#pragma once

#include "backends/cpu/context.h"
#include "tensor/block_types.h"

// A language model's weights, [columns, depth], interleaved into panels that are no larger than
// they are. Matmuls and embeddings share them, so tied weights are in memory once.
namespace kvant::core::cpu {

// See `BlockGemm` for weights in blocks, and `HalfGemm` for 16-bit floats.
class RowPanels {
 public:
  // Whether it is a constant matrix of either kind.
  static bool suits(const Operand& weights);
  static std::int64_t bytes_for(const Operand& weights, const MicroKernels& kernels);
  static std::shared_ptr<const RowPanels> of(Context& context, const Operand& weights);

  const BlockForm& form() const { return codec_->form(); }
  std::int64_t panel_columns() const { return panel_columns_; }
  std::int64_t panels() const { return divide_up(columns_, panel_columns_); }
  std::int64_t panel_bytes() const { return blocks_ * block_bytes_; }
  const std::uint8_t* at(std::int64_t panel, std::int64_t block = 0) const {
    return packed_.as<std::uint8_t>() + panel * panel_bytes() + block * block_bytes_;
  }
  // The real values of what was one row of the matrix.
  void read_column(std::int64_t column, float* floats) const;

 private:
  RowPanels(const TensorType& type, const MicroKernels& kernels);

  void pack(const Bytes& source, WeightCache& cache);
  void pack_column(const void* source, std::int64_t column) const;
  void restore_column(std::int64_t column, void* source) const;
  std::uint8_t* block_of(std::int64_t column, std::int64_t block) const {
    return const_cast<std::uint8_t*>(at(column / panel_columns_, block));
  }

  std::optional<BlockCodec> codec_;
  DType dtype_;
  std::int64_t columns_;
  std::int64_t panel_columns_ = HalfGemm::width;
  std::int64_t blocks_;  // of a column. One float counts as a block
  std::int64_t block_bytes_ = 2 * HalfGemm::width;
  Bytes packed_;
};

// Whether it is a matmul of float32 by such a matrix of 16-bit floats.
bool is_half_matmul(const Layer& layer, const Operands& operands);
// The input that the layer's kernel keeps as `RowPanels`, if any.
std::optional<std::size_t> row_panels_input(const Layer& layer, const Operands& operands);

}  // namespace kvant::core::cpu
