#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <kvant/kvant.hpp>
#include <typeinfo>

// What the parts of the extension share.
namespace kvant::python {

namespace py = pybind11;

// Objects cross as capsules, which Python code can neither forge nor leave half made.
template <class T>
py::object to_capsule(std::unique_ptr<T> object) {
  const auto destroy = [](PyObject* capsule) {
    delete static_cast<T*>(PyCapsule_GetPointer(capsule, typeid(T).name()));
  };
  PyObject* capsule = PyCapsule_New(object.get(), typeid(T).name(), destroy);
  if (capsule == nullptr) throw py::error_already_set();
  static_cast<void>(object.release());
  return py::reinterpret_steal<py::object>(capsule);
}

template <class T>
T& from_capsule(py::handle capsule) {
  void* object = PyCapsule_GetPointer(capsule.ptr(), typeid(T).name());
  if (object == nullptr) throw py::error_already_set();
  return *static_cast<T*>(object);
}

// Names from a file need not be UTF-8.
py::str to_str(std::string_view bytes);

void set_python_error(const Error& error) noexcept;

// Takes the GIL back. A daemon thread that gets here while Python exits stays here.
void take_gil(PyThreadState* state) noexcept;

class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  ~WithoutGil() { take_gil(state_); }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  template <class Action>
  auto with_gil(const Action& action) const {
    take_gil(state_);
    const std::unique_ptr<PyThreadState, void (*)(PyThreadState*)> release(
        state_, [](PyThreadState* /*state*/) { PyEval_SaveThread(); });
    return action();
  }

 private:
  PyThreadState* state_;
};

template <class Action>
auto without_gil(const Action& action) {
  const WithoutGil released;
  return action();
}

// An object's memory, which must be contiguous.
class Buffer {
 public:
  explicit Buffer(py::handle object) {
    if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_SIMPLE) != 0) throw py::error_already_set();
  }
  ~Buffer() { PyBuffer_Release(&view_); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  const void* data() const { return view_.buf; }
  std::size_t bytes() const { return static_cast<std::size_t>(view_.len); }

 private:
  Py_buffer view_{};
};

// A backend, an instruction set, threads, BLAS or None, a seed, and cores.
using SettingsTuple =
    std::tuple<std::string, std::string, int, std::optional<bool>, std::uint64_t, std::string>;
Settings settings_from(const SettingsTuple& given);

// A tensor crosses as its type, shape, bytes and quantization. That is None, or its scheme, axis,
// block size, and the bytes of its scales and of its zero points.
Quantization quantization_from(py::handle given);
py::object quantization_of(const kvant_tensor* tensor);
Tensor tensor_from(py::handle given);
py::tuple tuple_of(const kvant_tensor* tensor);
py::tuple tuple_of(kvant_shape shape);

void add_tensor_functions(py::module_& module);
void add_model_functions(py::module_& module);
void add_runner_functions(py::module_& module);
void add_frame_functions(py::module_& module);
void add_generator_functions(py::module_& module);

}  // namespace kvant::python
