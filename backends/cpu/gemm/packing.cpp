#include "backends/cpu/gemm/packing.h"

#include <algorithm>

#include "backends/cpu/ops/transposing.h"

namespace kvant::core::cpu {
namespace {

// Packs the terms from `first_term` of each segment on.
template <class Element>
void pack_terms(const DotFormat& format, const ByteMatrix& matrix, const Panel& panel,
                std::int64_t first_term, Element* packed) {
  const std::uint8_t flip = flip_to_unsigned(matrix.dtype);
  const std::int64_t group = format.group;
  const std::int64_t width = std::int64_t{panel.vectors} * format.lanes;
  std::uint8_t centres[most_panel_vectors * 16];
  for (std::int64_t c = 0; c < panel.columns; ++c) {
    centres[c] = sizeof(Element) == 1
                     ? 128
                     : static_cast<std::uint8_t>(matrix.zero_points[panel.first + c] + flip);
  }
  const std::int64_t stride = matrix.column_stride;
  for (std::int64_t segment = 0; segment < matrix.segments; ++segment) {
    for (std::int64_t k = first_term; k < matrix.length; ++k) {
      const std::uint8_t* from =
          matrix.codes + panel.first * stride + (segment * matrix.length + k) * matrix.term_stride;
      Element* to = packed +
                    (segment * round_up(matrix.length, group) + k / group * group) * width +
                    k % group;
      for (std::int64_t c = 0, count = panel.columns; c < count; ++c) {
        to[c * group] = static_cast<Element>((from[c * stride] ^ flip) - centres[c]);
      }
    }
  }
}

// Whole groups of bytes, which move as `Words` words. Returns the terms done in each segment.
template <std::int64_t Words>
std::int64_t pack_words(const DotFormat& format, const ByteMatrix& matrix, const Panel& panel,
                        std::uint32_t* packed) {
  constexpr std::int64_t group = 4 * Words;
  const std::int64_t steps = matrix.length / group;
  const std::int64_t width = std::int64_t{panel.vectors} * format.lanes * Words;
  const std::int64_t columns = panel.columns;
  const std::uint32_t flip = matrix.dtype == DType::int8 ? 0 : 0x80808080U;
  for (std::int64_t segment = 0; segment < matrix.segments; ++segment) {
    const std::uint8_t* from = matrix.codes + panel.first * matrix.column_stride +
                               segment * matrix.length * matrix.term_stride;
    std::uint32_t* to = packed + segment * divide_up(matrix.length, group) * width;
    if (matrix.term_stride == 1)
      transpose_matrix({from, matrix.column_stride, to, width * 4, steps, columns, group});
    if (matrix.term_stride == 1 && flip == 0) continue;
    const std::int64_t line = matrix.term_stride;
    for (std::int64_t step = 0; step < steps; ++step, to += width, from += group * line) {
      if (line == 1) {
        for (std::int64_t i = 0; i < columns * Words; ++i) to[i] ^= flip;
        continue;
      }
      for (std::int64_t c = 0; c < columns; ++c) {
        for (std::int64_t word = 0; word < Words; ++word) {
          const std::uint8_t* four = from + 4 * word * line + c;
          to[c * Words + word] = (four[0] | four[line] << 8 | four[2 * line] << 16 |
                                  std::uint32_t{four[3 * line]} << 24) ^
                                 flip;
        }
      }
    }
  }
  return steps * group;
}

// The same for pairs of int16, which are first widened a piece at a time.
std::int64_t pack_pairs(const DotFormat& format, const ByteMatrix& matrix, const Panel& panel,
                        std::uint32_t* packed) {
  constexpr std::int64_t piece = 64;
  const std::uint8_t flip = flip_to_unsigned(matrix.dtype);
  const std::int64_t width = std::int64_t{panel.vectors} * format.lanes;
  const std::int64_t terms = matrix.length / 2 * 2;
  alignas(16) std::int16_t wide[most_panel_vectors * 16][piece];
  for (std::int64_t segment = 0; segment < matrix.segments; ++segment) {
    for (std::int64_t first = 0; first < terms; first += piece) {
      const std::int64_t count = min(piece, terms - first);
      for (std::int64_t c = 0; c < panel.columns; ++c) {
        const std::uint8_t* from = matrix.codes + (panel.first + c) * matrix.column_stride +
                                   segment * matrix.length + first;
        const auto centre = static_cast<std::int16_t>(matrix.zero_points[panel.first + c] + flip);
        for (std::int64_t k = 0; k < count; ++k)
          wide[c][k] = static_cast<std::int16_t>((from[k] ^ flip) - centre);
      }
      transpose_matrix({wide, sizeof wide[0],
                        packed + (segment * divide_up(matrix.length, 2) + first / 2) * width,
                        width * 4, count / 2, panel.columns, 4});
    }
  }
  return terms;
}

// And for pairs whose terms are lines of neighbouring columns.
std::int64_t pack_line_pairs(const DotFormat& format, const ByteMatrix& matrix, const Panel& panel,
                             std::uint32_t* packed) {
  const std::uint8_t flip = flip_to_unsigned(matrix.dtype);
  const std::int64_t width = std::int64_t{panel.vectors} * format.lanes;
  const std::int64_t line = matrix.term_stride;
  const std::int64_t columns = panel.columns;
  const std::int64_t steps = matrix.length / 2;
  std::uint16_t centres[most_panel_vectors * 16];
  for (std::int64_t c = 0; c < columns; ++c)
    centres[c] = static_cast<std::uint16_t>(matrix.zero_points[panel.first + c] + flip);
  for (std::int64_t segment = 0; segment < matrix.segments; ++segment) {
    const std::uint8_t* from = matrix.codes + panel.first + segment * matrix.length * line;
    std::uint32_t* to = packed + segment * divide_up(matrix.length, 2) * width;
    for (std::int64_t step = 0; step < steps; ++step, to += width, from += 2 * line) {
      for (std::int64_t c = 0; c < columns; ++c) {
        const auto centred = [&](std::uint8_t code) -> std::uint32_t {
          return static_cast<std::uint16_t>((code ^ flip) - centres[c]);
        };
        to[c] = centred(from[c]) | centred(from[line + c]) << 16;
      }
    }
  }
  return 2 * steps;
}

}  // namespace

PanelPacker::PanelPacker(const GemmKernels& kernels, std::int64_t segments, std::int64_t length)
    : kernels_(kernels),
      ones_(length * kernels.format.element_bytes + 2 * read_slack),
      zeros_(max<std::int64_t>(segments, 16 * most_panel_vectors)) {
  for (std::size_t i = 0; i < ones_.size(); i += kernels.format.element_bytes) ones_[i] = 1;
}

void PanelPacker::pack(const ByteMatrix& matrix, const Panel& panel, std::byte* packed,
                       std::int32_t* sums) const {
  const DotFormat& format = kernels_.format;
  if (format.element_bytes == 2) {
    const auto pack_groups = matrix.term_stride == 1 ? pack_pairs : pack_line_pairs;
    const std::int64_t done =
        format.group == 2
            ? pack_groups(format, matrix, panel, reinterpret_cast<std::uint32_t*>(packed))
            : 0;
    pack_terms(format, matrix, panel, done, reinterpret_cast<std::int16_t*>(packed));
  } else {
    const auto pack_groups = format.group == 4 ? pack_words<1> : pack_words<2>;
    const std::int64_t done =
        pack_groups(format, matrix, panel, reinterpret_cast<std::uint32_t*>(packed));
    pack_terms(format, matrix, panel, done, reinterpret_cast<std::int8_t*>(packed));
  }
  const Rows ones{reinterpret_cast<const std::byte*>(ones_.data()),
                  zeros_.data(),
                  1,
                  zeros_.data(),
                  as_count(matrix.segments),
                  as_count(matrix.length)};
  kernels_.multiply[panel.vectors - 1](
      {.rows = ones,
       .weights = packed,
       .columns = as_count(panel.columns),
       .terms = {zeros_.data()},
       .output = reinterpret_cast<std::byte*>(sums + panel.first)});
  const std::int32_t centre = 128 - flip_to_unsigned(matrix.dtype);
  const auto depth = static_cast<std::int32_t>(matrix.segments * matrix.length);
  for (std::int64_t c = panel.first; format.element_bytes == 1 && c < panel.first + panel.columns;
       ++c)
    sums[c] += depth * (centre - matrix.zero_points[c]);
}

void unpack_panel(const DotFormat& format, std::int64_t segments, std::int64_t length,
                  const std::vector<std::int32_t>& offsets, const Panel& panel,
                  const std::byte* packed, std::uint8_t* filters) {
  const std::int64_t group = format.group;
  const std::int64_t size = format.element_bytes;  // the low byte comes first
  const std::int64_t step = group * size * panel.vectors * format.lanes;
  for (std::int64_t c = 0; c < panel.columns; ++c) {
    const std::int32_t offset = offsets[offsets.size() == 1 ? 0 : panel.first + c];
    const auto* from = reinterpret_cast<const std::uint8_t*>(packed) + c * group * size;
    for (std::int64_t segment = 0; segment < segments; ++segment) {
      for (std::int64_t k = 0; k < length; k += group, from += step) {
        for (std::int64_t i = 0, count = min(group, length - k); i < count; ++i)
          *filters++ = static_cast<std::uint8_t>(from[i * size] + offset);
      }
    }
  }
}

std::vector<std::int32_t> packing_offsets(const DotFormat& format, DType dtype,
                                          const std::vector<std::int32_t>& zero_points) {
  if (format.element_bytes == 2) return zero_points;
  return {128 - flip_to_unsigned(dtype)};
}

std::vector<std::int32_t> row_sum_factors(const DotFormat& format, DType dtype,
                                          const std::vector<std::int32_t>& zero_points) {
  const std::int32_t centre = 128 - flip_to_unsigned(dtype);
  if (format.element_bytes == 2 ||
      std::count(zero_points.begin(), zero_points.end(), centre) == std::ssize(zero_points))
    return {};
  std::vector<std::int32_t> factors(zero_points.size() + read_slack / 4);
  for (std::size_t c = 0; c < zero_points.size(); ++c) factors[c] = centre - zero_points[c];
  return factors;
}

std::int64_t largest_sum(const Filters& filters, const std::vector<std::int32_t>& zero_points) {
  const bool is_transposed = filters.view == FilterView{.is_transposed = true};
  const Tensor weights = is_transposed ? filters.source : filters.read().codes();
  const int flip = flip_to_unsigned(weights.dtype());
  const std::int64_t columns = std::ssize(zero_points);
  const std::int64_t depth = weights.count() / columns;
  const Lease lease(weights.bytes());
  const auto* codes = reinterpret_cast<const std::uint8_t*>(lease.data());
  Ints above(columns);
  Ints below(columns);
  const auto add = [&](std::int64_t column, std::int64_t& positive, std::int64_t& negative) {
    const int weight = (*codes++ ^ flip) - flip - zero_points[column];
    positive += max(weight, 0);
    negative += max(-weight, 0);
  };
  for (std::int64_t k = 0; is_transposed && k < depth; ++k) {
    for (std::int64_t c = 0; c < columns; ++c) add(c, above[c], below[c]);
  }
  std::int64_t largest = 0;
  for (std::int64_t c = 0; c < columns; ++c) {
    std::int64_t positive = above[c];
    std::int64_t negative = below[c];
    for (std::int64_t k = 0; !is_transposed && k < depth; ++k) add(c, positive, negative);
    largest = std::max({largest, positive, negative});
  }
  return 255 * largest;
}

void pack_float_panel(int lanes, const float* weights, std::int64_t column_stride,
                      std::int64_t term_stride, std::int64_t depth, const Panel& panel,
                      float* packed) {
  const std::int64_t width = std::int64_t{panel.vectors} * lanes;
  const float* first = weights + panel.first * column_stride;
  if (term_stride == 1)
    return transpose_matrix({first, column_stride * 4, packed, width * 4, depth, panel.columns, 4});
  for (std::int64_t k = 0; k < depth; ++k) {
    for (std::int64_t c = 0; c < panel.columns; ++c)
      packed[k * width + c] = first[k * term_stride + c];
  }
}

}  // namespace kvant::core::cpu
