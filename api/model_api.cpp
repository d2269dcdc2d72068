#include <algorithm>

#include "api/handles.h"
#include "graph/declared_dims.h"
#include "runtime/load.h"
#include "serialization/kvant/model_file.h"

using namespace kvant::core;
using namespace kvant::core::api;

kvant_tensor api::description_of(const Port& port, const TensorType& type) {
  type.quant.scales();  // listed now, since `kvant_tensor_quantization` cannot fail
  return {.name = port.name,
          .type = type,
          .declared_dims = port.dims,
          .dim_names = port.dim_names,
          .source = {{port.aliases.empty() ? port.name : port.aliases[0], port.file_index,
                      port.is_inner, usual_dims(port), !port.usual_dims.empty()}}};
}

std::vector<kvant_tensor> api::descriptions_of(const Graph& graph, const std::vector<Port>& ports) {
  std::vector<kvant_tensor> descriptions;
  descriptions.reserve(ports.size());
  for (const Port& port : ports) {
    const Value& value = graph[port.value];
    const Shape shape = value.has_shape && !port.is_dynamic() ? value.shape : Shape{0};
    descriptions.push_back(description_of(port, {value.dtype, shape, value.quant}));
  }
  return descriptions;
}

namespace {

Ints declared_dims_from(kvant_shape shape) {
  Ints dims = dims_from(shape);
  usual_shape({.dims = dims});  // checks the other sizes
  return dims;
}

LoadOptions load_options_from(const kvant_load_options* options) {
  const kvant_load_options given =
      sized_struct(options, "kvant_load_options", offsetof(kvant_load_options, input_shapes));
  LoadOptions result{.folder = text_or_empty(given.folder),
                     .weights = text_or_empty(given.weights),
                     .memory_limit = given.memory_limit,
                     .keeps_inner_tensors = given.keep_inner_tensors != 0};
  for (std::size_t i = 0; i < given.input_shape_count; ++i)
    result.input_dims.push_back(
        declared_dims_from(not_null(given.input_shapes, "input_shapes")[i]));
  return result;
}

// A port's own name wins over another's alias.
std::size_t index_of_port(const std::vector<Port>& ports, std::string_view name,
                          std::string_view kind) {
  auto found =
      std::find_if(ports.begin(), ports.end(), [&](const Port& port) { return port.name == name; });
  if (found == ports.end()) {
    found = std::find_if(ports.begin(), ports.end(), [&](const Port& port) {
      return std::find(port.aliases.begin(), port.aliases.end(), name) != port.aliases.end();
    });
  }
  if (found != ports.end()) return found - ports.begin();
  std::string names;
  for (const Port& port : ports) names += text(names.empty() ? "" : ", ", quote(port.name));
  fail(Fault::invalid_argument, "the model has no ", kind, " ", quote(name), "; it has ",
       names.empty() ? "none" : names);
}

const Graph& graph_of(const kvant_model* model) {
  return not_null(model, "model")->model->graph(model->entry);
}

}  // namespace

kvant_model::kvant_model(std::shared_ptr<const Model> loaded) : model(std::move(loaded)) {
  for (const auto& item : model->metadata()) metadata_keys.push_back(item.first.c_str());
  if (model->has_usable_default()) describe_ports();
}

kvant_model::kvant_model(const kvant_model& owner, std::size_t index)
    : model(owner.model), entry(index), metadata_keys(owner.metadata_keys), owner_(&owner) {
  describe_ports();
}

void kvant_model::describe_ports() {
  const Graph& graph = model->graph(entry);
  inputs = descriptions_of(graph, graph.inputs);
  outputs = descriptions_of(graph, graph.outputs);
}

const kvant_model& kvant_model::for_entry(std::size_t index) const {
  const std::lock_guard lock(owner_->mutex_);
  std::unique_ptr<kvant_model>& lent = owner_->lent_[index];
  if (!lent) lent = std::make_unique<kvant_model>(*owner_, index);
  return *lent;
}

kvant_status kvant_model_load(const char* path, const kvant_load_options* options,
                              kvant_model** model) {
  return guarded([&] {
    not_null(model, "model");
    *model = new kvant_model(load_model(not_null(path, "path"), load_options_from(options)));
  });
}

kvant_status kvant_model_load_memory(const void* data, size_t bytes,
                                     const kvant_load_options* options, kvant_model** model) {
  return guarded([&] {
    not_null(model, "model");
    if (bytes > 0) not_null(data, "data");
    *model = new kvant_model(load_copied_model(data, bytes, load_options_from(options)));
  });
}

kvant_status kvant_model_save(const kvant_model* model, const char* path) {
  return guarded([&] {
    save_model(not_null(path, "path"), not_null(model, "model")->model->lowered_entries());
  });
}

void kvant_model_free(kvant_model* model) { delete model; }

size_t kvant_model_entry_count(const kvant_model* model) {
  return model != nullptr ? model->model->entry_count() : 0;
}

const char* kvant_model_entry_name(const kvant_model* model, size_t index) {
  return index < kvant_model_entry_count(model) ? model->model->entry_name(index).c_str() : nullptr;
}

kvant_status kvant_model_entry(const kvant_model* model, const char* name,
                               const kvant_model** entry) {
  return guarded([&] {
    not_null(entry, "entry");
    const std::size_t index = not_null(model, "model")->model->find_entry(not_null(name, "name"));
    *entry = &model->for_entry(index);
  });
}

size_t kvant_model_input_count(const kvant_model* model) {
  return model != nullptr ? model->inputs.size() : 0;
}

size_t kvant_model_output_count(const kvant_model* model) {
  return model != nullptr ? model->outputs.size() : 0;
}

const kvant_tensor* kvant_model_input(const kvant_model* model, size_t index) {
  return index < kvant_model_input_count(model) ? &model->inputs[index] : nullptr;
}

const kvant_tensor* kvant_model_output(const kvant_model* model, size_t index) {
  return index < kvant_model_output_count(model) ? &model->outputs[index] : nullptr;
}

kvant_status kvant_model_find_input(const kvant_model* model, const char* name, size_t* index) {
  return guarded([&] {
    *not_null(index, "index") =
        index_of_port(graph_of(model).inputs, not_null(name, "name"), "input");
  });
}

kvant_status kvant_model_find_output(const kvant_model* model, const char* name, size_t* index) {
  return guarded([&] {
    *not_null(index, "index") =
        index_of_port(graph_of(model).outputs, not_null(name, "name"), "output");
  });
}

size_t kvant_model_metadata_count(const kvant_model* model) {
  return model != nullptr ? model->metadata_keys.size() : 0;
}

const char* kvant_model_metadata_key(const kvant_model* model, size_t index) {
  return index < kvant_model_metadata_count(model) ? model->metadata_keys[index] : nullptr;
}

const char* kvant_model_metadata(const kvant_model* model, const char* key, size_t* bytes) {
  const std::string* value = nullptr;
  guarded([&] {
    const auto& metadata = not_null(model, "model")->model->metadata();
    const auto found = metadata.find(not_null(key, "key"));
    if (found != metadata.end()) value = &found->second;
  });
  if (bytes != nullptr) *bytes = value != nullptr ? value->size() : 0;
  return value != nullptr ? value->c_str() : nullptr;
}

const char* kvant_model_property(const kvant_model* model, const char* key) {
  if (model == nullptr || key == nullptr) return nullptr;
  for (const auto& [name, value] : model->model->properties()) {
    if (name == key) return value.c_str();
  }
  return nullptr;
}
