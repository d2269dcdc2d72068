#pragma once

#include <array>
#include <cstring>
#include <utility>

#include "backends/cpu/ops/float_streams.h"
#include "layers/math/binary.h"

// Broadcasting is done here, by repeating the smaller operand in scratch memory, so that
// micro-kernels only see two runs of the same length.
namespace kvant::core::cpu {

// The output as planes of `rows` by `length`, and pieces of a plane that are dense in the output.
class BroadcastPieces {
 public:
  BroadcastPieces(Context& context, Kernel& kernel, const Operands& operands,
                  std::array<std::int64_t, 2> element_bytes, double cycles_each)
      : parallel_(context, cycles_each * static_cast<double>(operands.output().count())) {
    const Shape& output = operands.output().shape;
    StridedCopy both =
        StridedCopy{output.dims(), broadcast_strides(operands.input(0).shape, output),
                    broadcast_strides(operands.input(1).shape, output)}
            .simplified();
    if (both.sizes.size() == 1) {
      both.sizes.insert(both.sizes.begin(), 1);
      for (Ints* strides : {&both.from_strides, &both.to_strides})
        strides->insert(strides->begin(), 0);
    }
    length_ = both.sizes.back();
    rows_ = both.sizes.end()[-2];
    planes_ = Ints(both.sizes.begin(), both.sizes.end() - 2);
    piece_length_ = min(length_, rows_ * planes_.count() == 1
                                     ? parallel_.piece(length_, stream_piece, byte_alignment)
                                     : stream_piece);
    piece_rows_ = length_ == piece_length_ ? min(stream_piece / length_, rows_) : 1;
    for (std::size_t i = 0; i < 2; ++i) {
      const Ints& strides = i == 0 ? both.from_strides : both.to_strides;
      operands_[i] = {
          Ints(strides.begin(), strides.end() - 2), strides.end()[-2], strides.back(),
          element_bytes[i],
          parallel_.reserve<std::byte>(kernel, piece_rows_ * piece_length_ * element_bytes[i])};
    }
    row_pieces_ = divide_up(length_, piece_length_);
    plane_pieces_ = divide_up(rows_, piece_rows_) * row_pieces_;
  }

  const ParallelFor& parallel() const { return parallel_; }

  // Calls `use(a, b, first output, count, thread)`.
  template <class Use>
  void run(const Buffers& buffers, std::array<const void*, 2> inputs, const Use& use) const {
    const std::int64_t pieces = planes_.count() * plane_pieces_;
    if (pieces == 1 && is_dense(operands_[0]) && is_dense(operands_[1]))
      return use(inputs[0], inputs[1], 0, rows_ * length_, 0);
    parallel_.run_pieces(
        pieces, parallel_.piece(pieces, 32),
        [&](std::int64_t first, std::int64_t count, int thread) {
          std::array<const std::byte*, 2> repeated{};  // what each one's scratch was filled from
          for (std::int64_t index = first; index < first + count; ++index) {
            const std::int64_t plane = index / plane_pieces_;
            const std::int64_t row = index % plane_pieces_ / row_pieces_ * piece_rows_;
            const std::int64_t column = index % row_pieces_ * piece_length_;
            const std::int64_t rows = min(piece_rows_, rows_ - row);
            std::array<const std::byte*, 2> runs{};
            for (std::size_t i = 0; i < 2; ++i) {
              const Side& side = operands_[i];
              runs[i] = static_cast<const std::byte*>(inputs[i]) +
                        (strided_offset(plane, planes_, side.plane_strides) +
                         row * side.row_stride + column * side.stride) *
                            side.size;
              if (is_dense(side)) continue;
              std::byte* scratch = side.scratch.in(buffers, thread);
              if (std::exchange(repeated[i], runs[i]) != runs[i])
                repeat(side, runs[i], side.row_stride == 0 ? piece_rows_ : rows, scratch);
              runs[i] = scratch;
            }
            use(runs[0], runs[1], (plane * rows_ + row) * length_ + column,
                rows * min(piece_length_, length_ - column), thread);
          }
        });
  }

 private:
  struct Side {
    Ints plane_strides;
    std::int64_t row_stride = 0;
    std::int64_t stride = 0;  // 0 or 1
    std::int64_t size = 0;
    ThreadScratch<std::byte> scratch;
  };

  bool is_dense(const Side& side) const {
    return side.stride == 1 && (piece_rows_ == 1 || side.row_stride == length_);
  }

  static void double_up(std::byte* bytes, std::int64_t filled, std::int64_t total) {
    for (; filled < total; filled *= 2)
      std::memcpy(bytes + filled, bytes, min(filled, total - filled));
  }

  void repeat(const Side& side, const std::byte* from, std::int64_t rows, std::byte* to) const {
    const std::int64_t row_bytes = piece_length_ * side.size;
    const std::int64_t distinct_rows = side.row_stride == 0 ? 1 : rows;
    for (std::int64_t row = 0; row < distinct_rows; ++row, from += side.row_stride * side.size) {
      std::byte* line = to + row * row_bytes;
      if (side.stride == 1) {
        std::memcpy(line, from, row_bytes);
        continue;
      }
      // Eight bytes hold a whole number of elements; the scratch has room for the excess.
      std::array<std::byte, 8> word{};
      for (std::size_t i = 0; i < word.size(); ++i) word[i] = from[i & (side.size - 1)];
      for (std::int64_t at = 0; at < row_bytes; at += 8) std::memcpy(line + at, word.data(), 8);
    }
    double_up(to, distinct_rows * row_bytes, rows * row_bytes);
  }

  ParallelFor parallel_;
  Shape planes_;
  std::int64_t rows_ = 1;
  std::int64_t length_ = 1;
  std::int64_t piece_rows_ = 1;
  std::int64_t piece_length_ = 1;
  std::int64_t row_pieces_ = 1;
  std::int64_t plane_pieces_ = 1;
  std::array<Side, 2> operands_;
};

}  // namespace kvant::core::cpu
