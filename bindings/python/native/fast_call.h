#pragma once

#include "bindings/python/native/handles.h"

namespace kvant::python {

template <auto function, std::size_t... index>
PyObject* call_with(PyObject* const* arguments, std::index_sequence<index...> /*indexes*/) {
  try {
    return py::object(function(py::handle(arguments[index])...)).release().ptr();
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const Error& error) {
    set_python_error(error);
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_TypeError, error.what());
  }
  return nullptr;
}

// Defines a function of `count` objects that every run calls. pybind11's own dispatch would take a
// third of a tiny model's time.
template <auto function, Py_ssize_t count>
void define_fast(py::module_& module, const char* name) {
  constexpr auto call = +[](PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t given) {
    if (given != count) return PyErr_Format(PyExc_TypeError, "expected %zd arguments", count);
    return call_with<function>(arguments, std::make_index_sequence<count>());
  };
  static PyMethodDef definition[2] = {
      {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call)), METH_FASTCALL,
       nullptr}};
  if (PyModule_AddFunctions(module.ptr(), definition) != 0) throw py::error_already_set();
}

}  // namespace kvant::python
