#include "tensor/shape.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"

namespace kvant::core {

Shape::Shape(Ints dims) : dims_(std::move(dims)) {
  if (dims_.size() > max_rank) {
    fail(Fault::limit, "a tensor has rank ", dims_.size(), "; the limit is ", max_rank);
  }
  std::int64_t product = 1;
  for (const std::int64_t size : dims_) {
    require(size >= 0, "the shape ", *this, " has a negative size");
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
  for (std::int64_t axis = first_axis; axis < end_axis; ++axis) product *= dims_[axis];
  return product;
}

Ints Shape::strides() const {
  Ints strides(dims_.size(), 1);
  for (int axis = rank() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * dims_[axis];
  return strides;
}

Shape Shape::with(std::int64_t axis, std::int64_t size) const {
  Ints dims = dims_;
  dims[resolve_axis(axis)] = size;
  return dims;
}

void Shape::shorten(std::int64_t size) {
  dims_.at(0) = std::clamp<std::int64_t>(size, 0, dims_.at(0));
}

std::string to_text(const Ints& dims) {
  std::string shown = "[";
  for (const std::int64_t size : dims) shown += text(shown.size() > 1 ? ", " : "", size);
  return shown + "]";
}

std::string to_text(const Shape& shape) { return to_text(shape.dims()); }

Shape broadcast(const Shape& a, const Shape& b) {
  Ints dims(std::max(a.rank(), b.rank()));
  for (int back = 1; back <= std::ssize(dims); ++back) {
    const std::int64_t left = back <= a.rank() ? a[-back] : 1;
    const std::int64_t right = back <= b.rank() ? b[-back] : 1;
    require(left == right || left == 1 || right == 1, "the shapes ", a, " and ", b,
            " do not broadcast");
    dims[dims.size() - back] = left == 1 ? right : left;
  }
  return dims;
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
