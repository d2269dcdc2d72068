#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

namespace kvant::core {

using Ints = std::vector<std::int64_t>;

// Sizes that are known to be within the limits, so no product of them overflows. Row-major.
class Shape {
 public:
  Shape() = default;  // a scalar
  Shape(Ints dims);
  Shape(std::initializer_list<std::int64_t> dims) : Shape(Ints(dims)) {}

  int rank() const { return static_cast<int>(dims_.size()); }
  const Ints& dims() const { return dims_; }
  // A negative axis counts from the end; one outside the rank is an error.
  std::int64_t operator[](std::int64_t axis) const { return dims_[resolve_axis(axis)]; }
  int resolve_axis(std::int64_t axis) const;

  std::int64_t count() const { return count(0, rank()); }
  std::int64_t count(std::int64_t first_axis, std::int64_t end_axis) const;
  Ints strides() const;  // in elements
  Shape with(std::int64_t axis, std::int64_t size) const;
  // Cuts the first axis down to at most `size`, without allocating.
  void shorten(std::int64_t size);

  bool operator==(const Shape&) const = default;

 private:
  Ints dims_;
};

std::string to_text(const Ints& dims);
std::string to_text(const Shape& shape);

// NumPy's rule.
Shape broadcast(const Shape& a, const Shape& b);

// The strides that read `from` as if it had the shape `to`: 0 along repeated axes.
Ints broadcast_strides(const Shape& from, const Shape& to);

// Where element `index` of `shape` lies under other strides.
std::int64_t strided_offset(std::int64_t index, const Shape& shape, const Ints& strides);

constexpr std::int64_t divide_up(std::int64_t value, std::int64_t step) {
  return (value + step - 1) / step;
}
constexpr std::int64_t round_up(std::int64_t value, std::int64_t step) {
  return divide_up(value, step) * step;
}

}  // namespace kvant::core
