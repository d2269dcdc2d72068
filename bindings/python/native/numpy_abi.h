#pragma once

#include "bindings/python/native/handles.h"

// The little of NumPy's C interface that a run needs. It is the same in NumPy 1 and 2, so one build
// serves both, and needs no headers of either. The buffer protocol would double a tiny run's time.
namespace kvant::python {

struct NumpyArray {
  static constexpr int contiguous_and_aligned = 0x101;
  static constexpr int writable = 0x400;

  PyObject head;
  char* data;
  int rank;
  Py_ssize_t* dims;
  Py_ssize_t* strides;
  PyObject* base;
  PyObject* dtype;
  int flags;
};

struct NumpyApi {
  PyTypeObject* array_type = nullptr;
  // It takes over the reference to the dtype.
  PyObject* (*new_array)(PyTypeObject*, PyObject* dtype, int rank, const Py_ssize_t* dims,
                         const Py_ssize_t* strides, void* data, int flags,
                         PyObject* base) = nullptr;
  unsigned char (*are_equivalent)(PyObject* dtype, PyObject* other) = nullptr;

  static NumpyApi load() {
    const std::string version = py::str(py::module_::import("numpy").attr("__version__"));
    const bool is_first = version.starts_with("1.");
    if (!is_first && !version.starts_with("2."))
      throw py::import_error("Kvant needs NumPy 1 or 2, not " + version);
    const py::object capsule =
        py::module_::import(is_first ? "numpy.core.multiarray" : "numpy._core.multiarray")
            .attr("_ARRAY_API");
    auto** table = static_cast<void**>(PyCapsule_GetPointer(capsule.ptr(), nullptr));
    if (table == nullptr) throw py::error_already_set();
    return {static_cast<PyTypeObject*>(table[2]), reinterpret_cast<decltype(new_array)>(table[94]),
            reinterpret_cast<decltype(are_equivalent)>(table[182])};
  }
};

}  // namespace kvant::python
