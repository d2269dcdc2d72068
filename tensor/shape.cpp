#include "tensor/shape.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"

namespace kvant::core {

Shape::Shape(Ints dims) : dims_(std::move(dims)) { check(false); }

Shape Shape::partial(Ints dims) {
  Shape shape;
  shape.dims_ = std::move(dims);
  shape.check(true);
  return shape;
}

bool Shape::is_known() const {
  return std::all_of(dims_.begin(), dims_.end(), [](std::int64_t size) { return size >= 0; });
}

void Shape::check(bool allows_unknown) const {
  if (dims_.size() > max_rank) {
    fail(Fault::limit, "a tensor has rank ", dims_.size(), "; the limit is ", max_rank);
  }
  std::int64_t product = 1;
  for (const std::int64_t size : dims_) {
    require(size >= 0 || (allows_unknown && !core::is_known(size)), "the shape ", *this,
            " has a negative size");
    if (size > max_elements || (product *= std::max<std::int64_t>(size, 1)) > max_elements) {
      fail(Fault::limit, "the shape ", *this, " has over ", max_elements, " elements");
    }
  }
}

int Shape::resolve_axis(std::int64_t axis) const {
  require(axis >= -rank() && axis < rank(), "the shape ", *this, " has no axis ", axis);
  return static_cast<int>(axis < 0 ? axis + rank() : axis);
}

std::int64_t Shape::count(std::int64_t first_axis, std::int64_t end_axis) const {
  std::int64_t product = 1;
  std::int64_t unknown = 1;
  for (std::int64_t axis = first_axis; axis < end_axis; ++axis) {
    if (dims_[axis] >= 0) {
      product *= dims_[axis];
    } else {
      unknown = unknown == 1 ? dims_[axis] : unknown_size;
    }
  }
  if (unknown == 1 || product == 0) return product;
  return product == 1 ? unknown : unknown_size;
}

Ints Shape::strides() const {
  Ints strides(dims_.size(), 1);
  for (int axis = rank() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * dims_[axis];
  return strides;
}

Shape Shape::with(std::int64_t axis, std::int64_t size) const {
  Ints dims = dims_;
  dims[resolve_axis(axis)] = size;
  return partial(std::move(dims));
}

std::string to_text(const Shape& shape) { return to_text(shape.dims()); }

bool may_be_equal(const Shape& a, const Shape& b) {
  return std::ranges::equal(a.dims(), b.dims(),
                            [](std::int64_t x, std::int64_t y) { return may_be_equal(x, y); });
}

Shape broadcast(const Shape& a, const Shape& b) {
  Ints dims(std::max(a.rank(), b.rank()));
  for (int back = 1; back <= std::ssize(dims); ++back) {
    const std::int64_t left = back <= a.rank() ? a[-back] : 1;
    const std::int64_t right = back <= b.rank() ? b[-back] : 1;
    require(may_be_equal(left, right) || left == 1 || right == 1, "the shapes ", a, " and ", b,
            " do not broadcast");
    std::int64_t& size = dims[dims.size() - back];
    size = left == 1 || (!is_known(left) && right != 1) ? right : left;
    if (left != right && !is_known(left) && !is_known(right)) size = unknown_size;
  }
  return Shape::partial(std::move(dims));
}

Ints broadcast_strides(const Shape& from, const Shape& to) {
  require(broadcast(from, to) == to, "the shape ", from, " does not broadcast to ", to);
  const Ints own = from.strides();
  Ints strides(to.rank(), 0);
  for (int back = 1; back <= from.rank(); ++back) {
    if (from[-back] != 1) strides[to.rank() - back] = own[from.rank() - back];
  }
  return strides;
}

std::int64_t strided_offset(std::int64_t index, const Shape& shape, const Ints& strides) {
  std::int64_t offset = 0;
  for (int axis = shape.rank() - 1; axis >= 0 && index > 0; --axis) {
    offset += index % shape.dims()[axis] * strides[axis];
    index /= shape.dims()[axis];
  }
  return offset;
}

}  // namespace kvant::core
