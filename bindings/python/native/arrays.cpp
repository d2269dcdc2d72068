#include "bindings/python/native/arrays.h"

#include <algorithm>
#include <cstring>

#include "bindings/python/native/numpy_abi.h"

namespace kvant::python {
namespace {

struct NumpyType {
  const char* name;  // null if NumPy lacks it
  std::size_t bytes;
  PyObject* dtype = nullptr;  // never released, since the module is never unloaded
};

NumpyApi numpy;
// In the order of `kvant_dtype`.
NumpyType numpy_types[] = {{"float32", 4}, {"float16", 2}, {"int8", 1},  {"uint8", 1},
                           {"int16", 2},   {"uint16", 2},  {"int32", 4}, {"int64", 8},
                           {nullptr, 0},   {nullptr, 0},   {"bool", 1},  {"float64", 8},
                           {nullptr, 0},   {"uint32", 4},  {"uint64", 8}};

const NumpyType& numpy_type(kvant_dtype dtype) {
  detail::require(static_cast<std::size_t>(dtype) < std::size(numpy_types),
                  "a tensor has a type that is newer than this package");
  return numpy_types[dtype];
}

// Null for any other object.
const NumpyArray* contiguous_array(py::handle object) {
  if (Py_TYPE(object.ptr()) != numpy.array_type) return nullptr;
  const auto* array = reinterpret_cast<const NumpyArray*>(object.ptr());
  return (~array->flags & NumpyArray::contiguous_and_aligned) == 0 ? array : nullptr;
}

}  // namespace

void import_numpy() {
  numpy = NumpyApi::load();
  const py::object dtype = py::module_::import("numpy").attr("dtype");
  for (NumpyType& type : numpy_types) {
    if (type.name != nullptr) type.dtype = dtype(type.name).release().ptr();
  }
}

py::object array_of(const kvant_tensor* tensor, bool as_reals) {
  const kvant_dtype dtype = kvant_tensor_dtype(tensor);
  const bool converts =
      numpy_type(dtype).name == nullptr ||
      (as_reals && kvant_tensor_quantization(tensor).scheme != KVANT_NOT_QUANTIZED);
  const kvant_shape shape = kvant_tensor_shape(tensor);
  std::array<Py_ssize_t, 8> dims{};
  detail::require(shape.rank <= dims.size(), "an output has over 8 dimensions");
  std::copy_n(shape.dims, shape.rank, dims.begin());
  PyObject* made = numpy.new_array(
      numpy.array_type, Py_NewRef(numpy_type(converts ? KVANT_FLOAT32 : dtype).dtype),
      static_cast<int>(shape.rank), dims.data(), nullptr, nullptr, 0, nullptr);
  if (made == nullptr) throw py::error_already_set();
  auto array = py::reinterpret_steal<py::object>(made);
  char* data = reinterpret_cast<NumpyArray*>(made)->data;
  if (converts) {
    detail::check(kvant_tensor_read_floats(tensor, reinterpret_cast<float*>(data),
                                           kvant_tensor_count(tensor)));
  } else if (const std::size_t bytes = kvant_tensor_bytes(tensor); bytes > 0) {
    std::memcpy(data, kvant_tensor_data(tensor), bytes);
  }
  return array;
}

bool copy_array(py::handle to, py::handle from) {
  const NumpyArray* target = contiguous_array(to);
  const NumpyArray* source = contiguous_array(from);
  if (target == nullptr || source == nullptr || (target->flags & NumpyArray::writable) == 0 ||
      target->dtype != source->dtype ||
      !std::equal(target->dims, target->dims + target->rank, source->dims,
                  source->dims + source->rank))
    return false;
  const NumpyType* type = std::ranges::find(numpy_types, target->dtype, &NumpyType::dtype);
  if (type == std::end(numpy_types)) return false;
  std::size_t bytes = type->bytes;
  for (int axis = 0; axis < target->rank; ++axis) bytes *= target->dims[axis];
  std::memmove(target->data, source->data, bytes);
  return true;
}

bool InputArray::open(py::handle object, kvant_dtype dtype) {
  const NumpyType& type = numpy_type(dtype);
  const NumpyArray* found = contiguous_array(object);
  if (found == nullptr || type.dtype == nullptr) return false;
  const NumpyArray& array = *found;
  if (array.dtype != type.dtype && numpy.are_equivalent(array.dtype, type.dtype) == 0) return false;
  detail::require(array.rank <= std::ssize(dims_), "an input has over 8 dimensions");
  array_ = py::reinterpret_borrow<py::object>(object);
  data_ = array.data;
  dtype_ = dtype;
  rank_ = array.rank;
  bytes_ = type.bytes;
  for (std::size_t axis = 0; axis < rank_; ++axis) bytes_ *= dims_[axis] = array.dims[axis];
  return true;
}

Shape InputArray::shape() const { return {dims_.begin(), dims_.begin() + rank_}; }

bool InputArray::has_shape(kvant_shape shape) const {
  return std::equal(dims_.begin(), dims_.begin() + rank_, shape.dims, shape.dims + shape.rank);
}

bool InputArray::bind(kvant_runner* runner, std::size_t index, const kvant_tensor* input) const {
  constexpr std::size_t worth_binding = 32 << 10;
  constexpr std::uintptr_t smallest_page = 4096;
  // Wider integers may be indexes, which another thread could change after they were checked.
  const bool is_data = dtype_ == KVANT_FLOAT32 || dtype_ == KVANT_FLOAT16 || dtype_ == KVANT_INT8 ||
                       dtype_ == KVANT_UINT8;
  // Kernels read a little past the end, and never use it. Within the last page that cannot fault.
  const std::uintptr_t last = reinterpret_cast<std::uintptr_t>(data_) + bytes_ - 1;
  if (bytes_ < worth_binding || !is_data || dtype_ != kvant_tensor_dtype(input) ||
      last % smallest_page + KVANT_BIND_SLACK >= smallest_page)
    return false;
  detail::check(
      kvant_runner_bind_input(runner, index, KVANT_HOST_MEMORY, data_, bytes_ + KVANT_BIND_SLACK));
  return true;
}

void InputArray::copy_to(kvant_tensor* input) const {
  if (dtype_ != kvant_tensor_dtype(input)) {
    detail::check(kvant_tensor_write_floats(input, reinterpret_cast<const float*>(data_),
                                            bytes_ / sizeof(float)));
  } else if (dtype_ == KVANT_BOOL) {
    // NumPy's may be any byte.
    std::transform(data_, data_ + bytes_, static_cast<bool*>(kvant_tensor_data(input)),
                   [](char byte) { return byte != 0; });
  } else if (bytes_ > 0) {
    std::memcpy(kvant_tensor_data(input), data_, bytes_);
  }
}

}  // namespace kvant::python
