#include "Applications/command/app_runner.h"

#include <cstring>

#include "api/entry.h"
#include "graph/declared_dims.h"

namespace kvant::core::command {
namespace {

const char* unless_empty(const std::string& word) { return word.empty() ? nullptr : word.c_str(); }

QuantParams params_of(const kvant_tensor* tensor) {
  const kvant_quantization quantization = kvant_tensor_quantization(tensor);
  return api::params_from(&quantization);
}

Graph interface_of(const kvant_model* model) {
  Graph graph;
  for (std::size_t i = 0; i < kvant_model_input_count(model); ++i) {
    const kvant_tensor* input = kvant_model_input(model, i);
    const kvant_source source = kvant_tensor_source(input);
    graph.add_input(kvant_tensor_name(input), api::dtype_from(kvant_tensor_dtype(input)),
                    api::dims_from(kvant_tensor_shape(input)), params_of(input));
    Port& port = graph.inputs.back();
    if (port.name != source.name) port.aliases = {source.name};
    if (source.has_usual_shape != 0) port.usual_dims = api::dims_from(source.shape);
    for (std::size_t axis = 0; axis < port.dims.size(); ++axis)
      port.dim_names.emplace_back(kvant_tensor_dim_name(input, axis));
  }
  for (std::size_t i = 0; i < kvant_model_metadata_count(model); ++i) {
    const char* key = kvant_model_metadata_key(model, i);
    std::size_t size = 0;
    if (const char* value = kvant_model_metadata(model, key, &size))
      graph.metadata[key].assign(value, size);
  }
  return graph;
}

}  // namespace

void check_status(kvant_status status) { api::throw_status(status, kvant_last_error()); }

std::shared_ptr<kvant_model> load_as_app(const ModelArgument& model) {
  const kvant_load_options options{.struct_size = sizeof options,
                                   .weights = unless_empty(model.load_options.weights),
                                   .memory_limit = static_cast<std::size_t>(
                                       std::min<std::uint64_t>(model.memory_limit(), SIZE_MAX))};
  kvant_model* loaded = nullptr;
  check_status(kvant_model_load(model.path.c_str(), &options, &loaded));
  return {loaded, kvant_model_free};
}

kvant_settings app_settings(const Settings& settings) {
  return {sizeof(kvant_settings),
          unless_empty(settings.backend),
          unless_empty(settings.isa),
          settings.threads,
          settings.use_blas == false ? KVANT_OFF : KVANT_DEFAULT,
          settings.seed,
          unless_empty(settings.cores)};
}

std::shared_ptr<const kvant_profile> profile_of(kvant_runner* runner, std::size_t runs) {
  kvant_profile* profile = nullptr;
  check_status(kvant_runner_profile(runner, runs, &profile));
  return {profile, kvant_profile_free};
}

AppRunner::AppRunner(std::shared_ptr<kvant_model> model, const std::string& entry_name,
                     const Settings& settings)
    : model_(std::move(model)), entry_(model_.get()) {
  if (!entry_name.empty())
    check_status(kvant_model_entry(model_.get(), entry_name.c_str(), &entry_));
  const kvant_settings chosen = app_settings(settings);
  kvant_runner* made = nullptr;
  check_status(kvant_runner_create(entry_, &chosen, &made));
  runner_.reset(made, kvant_runner_free);
  interface_ = interface_of(entry_);
}

ShapeProbe AppRunner::shape_probe() {
  return [this](const Port& probed, const Ints& dims) {
    try {
      std::vector<Shape> shapes;
      shapes.reserve(interface_.inputs.size());
      for (const Port& port : interface_.inputs)
        shapes.emplace_back(&port == &probed ? dims : usual_dims(port));
      resize(shapes);
      return true;
    } catch (const Error& error) {
      return error.fault() == Fault::limit;  // the shapes fit, or no memory would be asked for
    }
  };
}

void AppRunner::resize(const std::vector<Shape>& shapes) {
  std::vector<kvant_shape> plain;
  plain.reserve(shapes.size());
  for (const Shape& shape : shapes) plain.push_back({shape.dims().size(), shape.dims().data()});
  check_status(kvant_runner_resize(runner_.get(), plain.data(), plain.size()));
}

void AppRunner::resize_for(const std::vector<Tensor>& inputs) {
  std::vector<Shape> shapes;
  shapes.reserve(inputs.size());
  for (const Tensor& input : inputs) shapes.push_back(input.shape());
  resize(shapes);
}

void AppRunner::feed(const std::vector<Tensor>& inputs) {
  resize_for(inputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    kvant_tensor* tensor = nullptr;
    check_status(kvant_runner_input(runner_.get(), i, &tensor));
    const DType wanted = api::dtype_from(kvant_tensor_dtype(tensor));
    require(inputs[i].dtype() == wanted, "input ", Quoted{kvant_tensor_name(tensor)}, " is ",
            inputs[i].dtype(), "; expected ", wanted);
    std::memcpy(kvant_tensor_data(tensor), inputs[i].data(), kvant_tensor_bytes(tensor));
  }
}

void AppRunner::run() { check_status(kvant_runner_run(runner_.get())); }

void AppRunner::reset() { check_status(kvant_runner_reset(runner_.get())); }

std::vector<QuantizedTensor> AppRunner::outputs() {
  std::vector<QuantizedTensor> results;
  for (std::size_t i = 0; i < output_count(); ++i) {
    kvant_tensor* tensor = nullptr;
    check_status(kvant_runner_output(runner_.get(), i, &tensor));
    results.emplace_back(
        Tensor(api::dtype_from(kvant_tensor_dtype(tensor)),
               api::shape_from(kvant_tensor_shape(tensor)),
               Bytes::copy_of(kvant_tensor_data(tensor), kvant_tensor_bytes(tensor))),
        params_of(tensor));
  }
  return results;
}

}  // namespace kvant::core::command
