#pragma once

#include "backends/cpu/gemm/problem.h"

namespace kvant::core::cpu {

// 8-bit weights as they lie in memory. Each column has `segments` runs of `length` terms. One of
// the two strides is 1.
struct ByteMatrix {
  const std::uint8_t* codes = nullptr;
  DType dtype = DType::int8;
  const std::int32_t* zero_points = nullptr;  // by column
  std::int64_t column_stride = 0;
  std::int64_t term_stride = 1;
  std::int64_t segments = 1;
  std::int64_t length = 0;
};

// The packed size of one vector of columns.
inline std::int64_t vector_bytes(const DotFormat& format, std::int64_t segments,
                                 std::int64_t length) {
  return segments * round_up(length, format.group) * format.lanes * format.element_bytes;
}

struct PackedPanels {
  Bytes panels;
  std::vector<std::int32_t> column_sums;  // less their zero points
};

// Packs panels for `IntegerGemm`.
class PanelPacker {
 public:
  PanelPacker(const GemmKernels& kernels, std::int64_t segments, std::int64_t length);

  // `packed` must be zeroed. Gives each column's sum, less its zero points, in `sums[column]`.
  void pack(const ByteMatrix& matrix, const Panel& panel, std::byte* packed,
            std::int32_t* sums) const;

 private:
  const GemmKernels& kernels_;
  // The sums are the product of the packed panel and a row of these.
  std::vector<std::uint8_t> ones_;
  std::vector<std::int32_t> zeros_;
};

// The inverse of `PanelPacker::pack`, to dense filters. A code is its packed element plus
// `offsets[column]`, or plus the only offset.
void unpack_panel(const DotFormat& format, std::int64_t segments, std::int64_t length,
                  const std::vector<std::int32_t>& offsets, const Panel& panel,
                  const std::byte* packed, std::uint8_t* filters);
// Those offsets, for weights of this type.
std::vector<std::int32_t> packing_offsets(const DotFormat& format, DType dtype,
                                          const std::vector<std::int32_t>& zero_points);

// Byte formats hold signed weights with their zero points still in. These are the factors of the
// row sums that take them out; there are none if all would be zero.
std::vector<std::int32_t> row_sum_factors(const DotFormat& format, DType dtype,
                                          const std::vector<std::int32_t>& zero_points);

// The largest size that any column's sum can reach with 8-bit codes.
std::int64_t largest_sum(const Filters& filters, const std::vector<std::int32_t>& zero_points);

// Packs a panel for `FloatGemm` into zeroed memory.
void pack_float_panel(int lanes, const float* weights, std::int64_t column_stride,
                      std::int64_t term_stride, std::int64_t depth, const Panel& panel,
                      float* packed);

}  // namespace kvant::core::cpu
