#pragma once

#include <array>

#include "bindings/python/native/handles.h"

// Between NumPy's arrays and a runner's tensors.
namespace kvant::python {

void import_numpy();

// A new array. It holds float32 if `as_reals` and the tensor is quantized, or if NumPy lacks the
// type.
py::object array_of(const kvant_tensor* tensor, bool as_reals);

// Returns false, and does nothing, unless both are contiguous arrays of one type and shape.
bool copy_array(py::handle to, py::handle from);

// An argument for one input of a run.
class InputArray {
 public:
  // Returns false unless the object is a contiguous array of this type, in the machine's byte
  // order.
  bool open(py::handle object, kvant_dtype dtype);

  Shape shape() const;
  bool has_shape(kvant_shape shape) const;
  // These two need no GIL. Returns false, and does nothing, where a copy is as good or is needed.
  bool bind(kvant_runner* runner, std::size_t index, const kvant_tensor* input) const;
  void copy_to(kvant_tensor* input) const;

 private:
  // All but the elements are copied, since another thread may reshape the array.
  py::object array_;
  char* data_ = nullptr;
  std::size_t bytes_ = 0;
  std::size_t rank_ = 0;
  std::array<std::int64_t, 8> dims_{};
  kvant_dtype dtype_ = KVANT_FLOAT32;
};

}  // namespace kvant::python
