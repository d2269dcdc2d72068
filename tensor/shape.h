#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

namespace kvant::core {

using Ints = std::vector<std::int64_t>;

// While a model is lowered, sizes may be unknown. This number says no more than that. Each one
// below it is a symbol, which stands for the same size wherever it occurs. All fit an int32.
inline constexpr std::int64_t unknown_size = -(std::int64_t{1} << 30);
constexpr bool is_known(std::int64_t size) { return size > unknown_size; }
constexpr bool may_be_equal(std::int64_t a, std::int64_t b) {
  return a == b || !is_known(a) || !is_known(b);
}
constexpr bool is_surely_equal(std::int64_t a, std::int64_t b) {
  return a == b && a != unknown_size;
}

// Sizes that are known to be within the limits, so no product of them overflows. Row-major.
class Shape {
 public:
  Shape() = default;  // a scalar
  Shape(Ints dims);
  Shape(std::initializer_list<std::int64_t> dims) : Shape(Ints(dims)) {}
  // One whose sizes may be unknown. A count of such sizes is unknown too.
  static Shape partial(Ints dims);

  int rank() const { return static_cast<int>(dims_.size()); }
  const Ints& dims() const { return dims_; }
  bool is_known() const;
  // A negative axis counts from the end; one outside the rank is an error.
  std::int64_t operator[](std::int64_t axis) const { return dims_[resolve_axis(axis)]; }
  int resolve_axis(std::int64_t axis) const;

  std::int64_t count() const { return count(0, rank()); }
  std::int64_t count(std::int64_t first_axis, std::int64_t end_axis) const;
  Ints strides() const;  // in elements
  Shape with(std::int64_t axis, std::int64_t size) const;

  bool operator==(const Shape&) const = default;

 private:
  void check(bool allows_unknown) const;

  Ints dims_;
};

std::string to_text(const Shape& shape);

bool may_be_equal(const Shape& a, const Shape& b);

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
