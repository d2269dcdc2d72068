#include <cstring>

#include "bindings/python/native/handles.h"

namespace kvant::python {
namespace {

template <class T>
std::vector<T> elements_of(py::handle object) {
  const Buffer buffer(object);
  std::vector<T> elements(buffer.bytes() / sizeof(T));
  if (!elements.empty()) std::memcpy(elements.data(), buffer.data(), elements.size() * sizeof(T));
  return elements;
}

template <class T>
py::bytearray bytes_of(const T* elements, std::size_t count) {
  return {count > 0 ? reinterpret_cast<const char*>(elements) : "", count * sizeof(T)};
}

// Calls a C function whose last arguments are a result's type and quantization.
template <class Function, class... Arguments>
py::tuple compute(kvant_dtype dtype, py::handle quantization, const SettingsTuple& settings,
                  Function function, Arguments... arguments) {
  const Quantization wanted = quantization_from(quantization);
  const kvant_quantization plain = detail::to_c(wanted);
  const Tensor result = without_gil([&] {
    return detail::compute(settings_from(settings), function, arguments..., dtype, &plain);
  });
  return tuple_of(result.get());
}

py::tuple choose_parameters(py::handle lowest, py::handle highest, kvant_dtype dtype,
                            bool symmetric) {
  const auto min = elements_of<float>(lowest);
  const auto max = elements_of<float>(highest);
  detail::require(min.size() == max.size(), "expected as many values of min as of max");
  std::vector<float> scales(min.size());
  std::vector<std::int32_t> zero_points(min.size());
  for (std::size_t i = 0; i < min.size(); ++i) {
    detail::check(kvant_choose_quantization(min[i], max[i], dtype, symmetric ? 1 : 0, &scales[i],
                                            &zero_points[i]));
  }
  return py::make_tuple(bytes_of(scales.data(), scales.size()),
                        bytes_of(zero_points.data(), zero_points.size()));
}

// The bytes of min and of max, bits, whether the range is narrow, and the axis.
FakeRanges ranges_from(const py::tuple& given) {
  return {elements_of<float>(given[0]), elements_of<float>(given[1]), given[2].cast<int>(),
          given[3].cast<bool>(), given[4].cast<int>()};
}

}  // namespace

Quantization quantization_from(py::handle given) {
  if (given.is_none()) return {};
  const auto parts = given.cast<py::tuple>();
  return {parts[0].cast<kvant_scheme>(), parts[1].cast<int>(), parts[2].cast<std::int64_t>(),
          elements_of<float>(parts[3]), elements_of<std::int32_t>(parts[4])};
}

py::object quantization_of(const kvant_tensor* tensor) {
  const kvant_quantization q = kvant_tensor_quantization(tensor);
  if (q.scheme == KVANT_NOT_QUANTIZED) return py::none();
  return py::make_tuple(q.scheme, q.axis, q.block_size, bytes_of(q.scales, q.count),
                        bytes_of(q.zero_points, q.count));
}

Tensor tensor_from(py::handle given) {
  const auto parts = given.cast<py::tuple>();
  const Buffer data(parts[2]);
  return {static_cast<DType>(parts[0].cast<kvant_dtype>()), parts[1].cast<Shape>(),
          data.bytes() > 0 ? data.data() : "", data.bytes(), quantization_from(parts[3])};
}

py::tuple tuple_of(kvant_shape shape) {
  py::tuple dims(shape.rank);
  for (std::size_t axis = 0; axis < shape.rank; ++axis)
    PyTuple_SET_ITEM(dims.ptr(), axis, py::int_(shape.dims[axis]).release().ptr());
  return dims;
}

py::tuple tuple_of(const kvant_tensor* tensor) {
  return py::make_tuple(
      kvant_tensor_dtype(tensor), tuple_of(kvant_tensor_shape(tensor)),
      bytes_of(static_cast<const char*>(kvant_tensor_data(tensor)), kvant_tensor_bytes(tensor)),
      quantization_of(tensor));
}

void add_tensor_functions(py::module_& module) {
  module.def("check_tensor", [](py::handle tensor) { tensor_from(tensor); });
  module.def("requantize", [](py::handle x, kvant_dtype dtype, py::handle quantization,
                              const SettingsTuple& settings) {
    return compute(dtype, quantization, settings, kvant_requantize, tensor_from(x).get());
  });
  module.def("leaky_relu", [](py::handle x, float alpha, kvant_dtype dtype, py::handle quantization,
                              const SettingsTuple& settings) {
    return compute(dtype, quantization, settings, kvant_leaky_relu, tensor_from(x).get(), alpha);
  });
  module.def("matmul", [](py::handle left, py::handle right, kvant_dtype dtype,
                          py::handle quantization, const SettingsTuple& settings) {
    return compute(dtype, quantization, settings, kvant_matmul, tensor_from(left).get(),
                   tensor_from(right).get());
  });
  module.def("choose_parameters", choose_parameters);
  module.def(
      "fake_quantize", [](py::handle x, const py::tuple& ranges, const SettingsTuple& settings) {
        return tuple_of(
            fake_quantize(tensor_from(x), ranges_from(ranges), settings_from(settings)).get());
      });
  module.def("fake_gradients", [](py::handle x, py::handle dy, const py::tuple& ranges,
                                  const SettingsTuple& settings) {
    const auto [dx, dmin, dmax] = fake_quantize_gradients(
        tensor_from(x), tensor_from(dy), ranges_from(ranges), settings_from(settings));
    return py::make_tuple(tuple_of(dx.get()), tuple_of(dmin.get()), tuple_of(dmax.get()));
  });
  module.def("save_tensors",
             [](const std::string& path, const std::map<std::string, py::object>& given) {
               std::map<std::string, Tensor> tensors;
               for (const auto& [name, tensor] : given) tensors.emplace(name, tensor_from(tensor));
               without_gil([&] { save(path, tensors); });
             });
  module.def("load_tensors", [](const std::string& path) {
    py::dict tensors;
    for (const auto& [name, tensor] : without_gil([&] { return load(path); }))
      tensors[to_str(name)] = tuple_of(tensor.get());
    return tensors;
  });
}

}  // namespace kvant::python
