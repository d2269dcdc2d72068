#include "tensor/strided_copy.h"

#include <cstring>

#include "tensor/elements.h"

namespace kvant::core {
namespace {

// Calls `line(from, to)` at the start of each run along the last `inner_axes` axes.
template <class Line>
void for_each_line(const StridedCopy& copy, std::size_t axis, std::int64_t from, std::int64_t to,
                   const Line& line, std::size_t inner_axes = 1) {
  if (axis + inner_axes == copy.sizes.size()) return line(from, to);
  for (std::int64_t i = 0; i < copy.sizes[axis]; ++i) {
    for_each_line(copy, axis + 1, from + i * copy.from_strides[axis],
                  to + i * copy.to_strides[axis], line, inner_axes);
  }
}

template <class Element>
void copy_elements(const StridedCopy& copy, const void* source, void* target) {
  const std::int64_t size = copy.sizes.back();
  const std::int64_t from_step = copy.from_strides.back();
  const std::int64_t to_step = copy.to_strides.back();
  const auto* from = static_cast<const Element*>(source);
  auto* to = static_cast<Element*>(target);
  for_each_line(copy, 0, copy.from_offset, copy.to_offset, [=](std::int64_t a, std::int64_t b) {
    if (from_step == 1 && to_step == 1) {
      std::memcpy(to + b, from + a, size * sizeof(Element));
      return;
    }
    for (std::int64_t i = 0; i < size; ++i) {
      std::memcpy(to + b + i * to_step, from + a + i * from_step, sizeof(Element));
    }
  });
}

// Eight rows of eight bytes, each row a word: swaps ever larger squares across the diagonal.
void transpose_square(const std::uint8_t* from, std::int64_t from_step, std::uint8_t* to,
                      std::int64_t to_step) {
  std::uint64_t rows[8];
  for (int i = 0; i < 8; ++i) std::memcpy(&rows[i], from + i * from_step, 8);
  const auto swap_squares = [&](int side, std::uint64_t mask) {
    for (int i = 0; i < 8; ++i) {
      if ((i & side) != 0) continue;
      const std::uint64_t differing = (rows[i] >> 8 * side ^ rows[i + side]) & mask;
      rows[i] ^= differing << 8 * side;
      rows[i + side] ^= differing;
    }
  };
  swap_squares(1, 0x00ff00ff00ff00ff);
  swap_squares(2, 0x0000ffff0000ffff);
  swap_squares(4, 0x00000000ffffffff);
  for (int i = 0; i < 8; ++i) std::memcpy(to + i * to_step, &rows[i], 8);
}

// Making a model's weights channels-last is a large part of loading it.
void copy_bytes(const StridedCopy& copy, const void* source, void* target) {
  const std::size_t last = copy.sizes.size() - 1;
  if (last == 0 || copy.from_strides[last - 1] != 1 || copy.to_strides[last] != 1) {
    return copy_elements<std::uint8_t>(copy, source, target);
  }
  const std::int64_t rows = copy.sizes[last - 1];
  const std::int64_t columns = copy.sizes[last];
  const std::int64_t from_step = copy.from_strides[last];
  const std::int64_t to_step = copy.to_strides[last - 1];
  const auto transpose = [=](std::int64_t a, std::int64_t b) {
    const auto* from = static_cast<const std::uint8_t*>(source) + a;
    auto* to = static_cast<std::uint8_t*>(target) + b;
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::int64_t in_squares = row < rows / 8 * 8 ? columns / 8 * 8 : 0;
      for (std::int64_t i = 0; i < in_squares && row % 8 == 0; i += 8) {
        transpose_square(from + row + i * from_step, from_step, to + row * to_step + i, to_step);
      }
      for (std::int64_t i = in_squares; i < columns; ++i) {
        to[row * to_step + i] = from[row + i * from_step];
      }
    }
  };
  for_each_line(copy, 0, copy.from_offset, copy.to_offset, transpose, 2);
}

void copy_int4(const StridedCopy& copy, const void* from, void* to) {
  for_each_line(copy, 0, copy.from_offset, copy.to_offset, [&](std::int64_t a, std::int64_t b) {
    for (std::int64_t i = 0; i < copy.sizes.back(); ++i) {
      store_integer(DType::uint4, to, b + i * copy.to_strides.back(),
                    load_integer(DType::uint4, from, a + i * copy.from_strides.back()));
    }
  });
}

}  // namespace

StridedCopy StridedCopy::simplified() const {
  StridedCopy simple{.from_offset = from_offset, .to_offset = to_offset};
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    const std::int64_t size = sizes[axis];
    if (size == 0) return {.sizes = {0}, .from_strides = {1}, .to_strides = {1}};
    if (size == 1) continue;
    if (!simple.sizes.empty() && simple.from_strides.back() == size * from_strides[axis] &&
        simple.to_strides.back() == size * to_strides[axis]) {
      simple.sizes.back() *= size;
      simple.from_strides.back() = from_strides[axis];
      simple.to_strides.back() = to_strides[axis];
    } else {
      simple.sizes.push_back(size);
      simple.from_strides.push_back(from_strides[axis]);
      simple.to_strides.push_back(to_strides[axis]);
    }
  }
  if (simple.sizes.empty()) simple.sizes = simple.from_strides = simple.to_strides = {1};
  return simple;
}

void StridedCopy::run(DType dtype, const void* from, void* to) const {
  switch (bits_of(dtype)) {
    case 4:
      return copy_int4(*this, from, to);
    case 8:
      return copy_bytes(*this, from, to);
    case 16:
      return copy_elements<std::uint16_t>(*this, from, to);
    case 32:
      return copy_elements<std::uint32_t>(*this, from, to);
    default:
      return copy_elements<std::uint64_t>(*this, from, to);
  }
}

}  // namespace kvant::core
