#pragma once

#include "tensor/block_arithmetic.h"
#include "tensor/tensor_type.h"

namespace kvant::core {

// Where some bits of each of a block's numbers lie. The first `run` numbers take the low bits of as
// many bytes, the next `run` the bits above those, and so on until the bytes are full.
struct BitPlane {
  std::uint8_t offset = 0;
  std::uint8_t bits = 0;
  std::uint8_t run = 1;
};

// The bytes of one block.
struct BlockType {
  BlockForm form;
  int bytes = 0;
  int scale_offset = 0;  // the minimum follows it
  BitPlane codes[2];     // the low bits first
  BitPlane fields[2];
  // Q4_K's and Q5_K's fields, which are no planes, start at this byte.
  int folded_fields = 0;
};

const BlockType& block_type(DType dtype);

// One block in its `BlockForm`. All its numbers are unsigned.
struct UnpackedBlock {
  std::uint32_t scale = 0;  // its bits
  std::uint16_t min = 0;
  std::uint8_t fields[32];
  std::uint8_t codes[most_block_terms];

  std::int32_t centred(const BlockForm& form, int term) const {
    return (form.is_nonlinear ? nonlinear_codes[codes[term]] : codes[term]) - form.zero;
  }
  float group_scale(const BlockForm& form, int group) const;
  float group_offset(const BlockForm& form, int group) const;  // if the form has any
  void dequantize(const BlockForm& form, float* floats) const;
};

// Reads and writes the blocks of a tensor, which count through all its rows.
class BlockCodec {
 public:
  // A block type, or a matrix of 4-bit or 8-bit codes whose rows are blocks of whole runs.
  static bool accepts(const TensorType& type);
  explicit BlockCodec(const TensorType& type);

  const BlockForm& form() const { return type_.form; }
  std::int64_t block_bytes() const { return type_.bytes; }
  void read(const void* data, std::int64_t index, UnpackedBlock& block) const;
  // Only what `read` takes from `data`.
  void write(const UnpackedBlock& block, std::int64_t index, void* data) const;

 private:
  BlockType type_;
  QuantParams params_;  // unless it is a block type
  std::int64_t blocks_per_scale_ = 1;
  std::uint8_t flip_ = 0;  // makes the codes unsigned
};

}  // namespace kvant::core
