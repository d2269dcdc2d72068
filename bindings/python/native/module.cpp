#include <dlfcn.h>
#include <kvant/tflite.h>
#include <unistd.h>

#include "bindings/python/native/handles.h"

namespace kvant::python {

py::str to_str(std::string_view bytes) {
  PyObject* decoded = PyUnicode_DecodeUTF8(bytes.begin(), std::ssize(bytes), "surrogateescape");
  if (decoded == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::str>(decoded);
}

void set_python_error(const Error& error) noexcept {
  try {
    const py::str message = to_str(error.what());
    const py::object kind =
        py::module_::import("kvant._errors").attr("error_class")(error.status(), message);
    PyErr_SetObject(kind.ptr(), message.ptr());
  } catch (...) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

void take_gil(PyThreadState* state) noexcept {
  // Before 3.14, Python ends such a thread by unwinding it, which would free objects without the
  // GIL.
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    for (;;) pause();
  }
}

Settings settings_from(const SettingsTuple& given) {
  Settings settings;
  std::tie(settings.backend, settings.isa, settings.threads, settings.blas, settings.seed,
           settings.cores) = given;
  return settings;
}

namespace {

void translate_error(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const Error& error) {
    set_python_error(error);
  }
}

py::bytes tflite_library() {
  Dl_info found{};
  dladdr(reinterpret_cast<void*>(kvant_tflite_version), &found);
  return found.dli_fname;
}

}  // namespace
}  // namespace kvant::python

PYBIND11_MODULE(_native, module) {
  using namespace kvant::python;
  py::register_local_exception_translator(translate_error);
  module.def("version", kvant_version);
  module.def("tflite_library", tflite_library);
  add_tensor_functions(module);
  add_model_functions(module);
  add_runner_functions(module);
  add_frame_functions(module);
  add_generator_functions(module);
}
