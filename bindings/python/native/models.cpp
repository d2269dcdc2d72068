#include "bindings/python/native/handles.h"

namespace kvant::python {
namespace {

py::object capsule_of(Model model) { return to_capsule(std::make_unique<Model>(std::move(model))); }

py::tuple describe(const kvant_tensor* tensor) {
  const kvant_shape shape = kvant_tensor_shape(tensor);
  const kvant_source source = kvant_tensor_source(tensor);
  py::list dim_names;
  for (std::size_t axis = 0; axis < shape.rank; ++axis)
    dim_names.append(to_str(kvant_tensor_dim_name(tensor, axis)));
  return py::make_tuple(to_str(kvant_tensor_name(tensor)), kvant_tensor_dtype(tensor),
                        tuple_of(shape), dim_names, quantization_of(tensor), to_str(source.name),
                        source.index, tuple_of(source.shape), source.is_inner != 0);
}

py::tuple describe_ports(py::handle capsule) {
  const Model& model = from_capsule<Model>(capsule);
  py::list inputs;
  py::list outputs;
  for (std::size_t i = 0; i < model.input_count(); ++i)
    inputs.append(describe(model.input(i).get()));
  for (std::size_t i = 0; i < model.output_count(); ++i)
    outputs.append(describe(model.output(i).get()));
  return py::make_tuple(inputs, outputs);
}

// `source` is a path if it is given as such, and otherwise the file's bytes.
py::object load_model(py::handle source, bool is_path, const std::string& folder,
                      const std::string& weights, std::size_t memory_limit,
                      const std::vector<Shape>& input_shapes, bool keep_inner_tensors) {
  const LoadOptions options{folder, weights, memory_limit, input_shapes, keep_inner_tensors};
  const Buffer bytes(source);
  return capsule_of(without_gil([&] {
    if (!is_path) return Model::load(bytes.data(), bytes.bytes(), options);
    return Model::load(std::string(static_cast<const char*>(bytes.data()), bytes.bytes()), options);
  }));
}

py::list strs_of(const std::vector<std::string>& names) {
  py::list list;
  for (const std::string& name : names) list.append(to_str(name));
  return list;
}

// `read` gives the tensors of one sample.
SampleReader reader_of(const WithoutGil& released, const py::function& read) {
  return [&](std::size_t index) {
    return released.with_gil([&] {
      std::vector<Tensor> sample;
      for (const py::handle tensor : read(index)) sample.push_back(tensor_from(tensor));
      return sample;
    });
  };
}

py::tuple quantize_model(py::handle capsule, std::size_t count, const py::function& read,
                         const py::dict& given, const SettingsTuple& settings) {
  const Model& model = from_capsule<Model>(capsule);
  QuantizeReport report{};
  const QuantizeOptions options{.scheme = given["scheme"].cast<std::optional<kvant_model_scheme>>(),
                                .ranges = given["ranges"].cast<kvant_range_method>(),
                                .percentile = given["percentile"].cast<float>(),
                                .bias_correction = given["bias_correction"].cast<bool>(),
                                .quantize_inputs = given["quantize_inputs"].cast<bool>(),
                                .quantize_outputs = given["quantize_outputs"].cast<bool>(),
                                .keep_float = given["keep_float"].cast<std::vector<std::string>>(),
                                .settings = settings_from(settings),
                                .min_snr_db = given["min_snr_db"].cast<std::optional<float>>(),
                                .report = &report};
  Model quantized = [&] {
    const WithoutGil released;
    return count == 0 ? quantize(model, {}, options)
                      : quantize(model, count, reader_of(released, read), options);
  }();
  return py::make_tuple(capsule_of(std::move(quantized)), report.scheme, report.measured_samples,
                        report.float_layer_count, report.snr_db, report.cosine);
}

py::list differences_of(const kvant_difference* const* differences, std::size_t count) {
  py::list list;
  for (std::size_t i = 0; i < count; ++i) {
    const kvant_difference& one = *differences[i];
    list.append(py::make_tuple(to_str(one.name), one.kind, kvant_dtype_name(one.dtype), one.snr_db,
                               one.clipped_share, one.loses_most != 0));
  }
  return list;
}

py::tuple compare_models(py::handle reference, py::handle other, std::size_t count,
                         const py::function& read, const SettingsTuple& settings) {
  const Model& first = from_capsule<Model>(reference);
  const Model& second = from_capsule<Model>(other);
  const auto result = [&] {
    const WithoutGil released;
    return compare(first, second, count, reader_of(released, read), settings_from(settings));
  }();
  return py::make_tuple(differences_of(result->layers, result->layer_count),
                        differences_of(result->outputs, result->output_count));
}

using TensorList = std::shared_ptr<kvant_tensor_list>;

py::tuple list_tflite_tensors(py::handle content, std::size_t subgraph) {
  const Buffer bytes(content);
  auto list = std::make_unique<TensorList>(detail::make(
      kvant_tensor_list_free, kvant_tflite_tensors_load, bytes.data(), bytes.bytes(), subgraph));
  py::list descriptions;
  for (std::size_t i = 0; i < kvant_tensor_list_count(list->get()); ++i) {
    const kvant_tensor* tensor = kvant_tensor_list_at(list->get(), i);
    descriptions.append(tensor != nullptr ? py::object(describe(tensor)) : py::none());
  }
  return py::make_tuple(to_capsule(std::move(list)), descriptions);
}

py::object listed_constant(py::handle capsule, std::size_t index) {
  const kvant_tensor* tensor = kvant_tensor_list_at(from_capsule<TensorList>(capsule).get(), index);
  return kvant_tensor_data(tensor) != nullptr ? py::object(tuple_of(tensor)) : py::none();
}

}  // namespace

void add_model_functions(py::module_& module) {
  module.def("load_model", load_model);
  module.def("save_model", [](py::handle capsule, const std::string& path) {
    const Model& model = from_capsule<Model>(capsule);
    without_gil([&] { model.save(path); });
  });
  module.def("describe_ports", describe_ports);
  module.def("entry_names",
             [](py::handle model) { return strs_of(from_capsule<Model>(model).entry_names()); });
  module.def("model_entry", [](py::handle model, const std::string& name) {
    return capsule_of(from_capsule<Model>(model).entry(name));
  });
  module.def("metadata", [](py::handle model) {
    py::dict entries;
    for (const auto& [key, value] : from_capsule<Model>(model).metadata())
      entries[to_str(key)] = py::bytes(value);
    return entries;
  });
  module.def("model_property", [](py::handle model, const std::string& key) {
    return to_str(from_capsule<Model>(model).property(key));
  });
  module.def("labels", [](py::handle model, std::size_t count, const std::string& path) {
    return strs_of(from_capsule<Model>(model).labels(count, path));
  });
  module.def("quantize_model", quantize_model);
  module.def("compare_models", compare_models);
  module.def("list_tflite_tensors", list_tflite_tensors);
  module.def("listed_constant", listed_constant);
}

}  // namespace kvant::python
