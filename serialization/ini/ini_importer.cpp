#include "serialization/ini/ini_importer.h"

#include <algorithm>

#include "serialization/files.h"
#include "serialization/ini/layer_types.h"
#include "serialization/ini/network.h"
#include "serialization/ini/nntrainer_tensor.h"

namespace kvant::core {
namespace ini {
namespace {

constexpr std::string_view model_keys =
    "save_path input_layers model_tensor_type batch_size tensor_format";
constexpr std::string_view training_model_keys =
    "type loss epochs continue_train save_best_path label_layers clip_grad_by_norm loss_scale "
    "memory_optimization memory_swap memory_swap_path memory_swap_lookahead fsu fsu_path "
    "fsu_lookahead optimizer learning_rate decay_rate decay_steps beta1 beta2 epsilon";
constexpr std::string_view training_sections[] = {
    "optimizer", "learningratescheduler", "dataset", "train_set", "valid_set", "test_set"};

class IniImporter {
 public:
  IniImporter(const Keys& model, const LoadOptions& options) : model_(model), options_(options) {
    within([&] { read_model_keys(); }, model_);
    facts_.weights = [this]() -> Weights& {
      if (!weights_) weights_ = open_weights(weights_path());
      return *weights_;
    };
  }

  Graph build(const std::vector<Keys>& layers) {
    std::vector<const LayerType*> types(layers.size());
    for (std::size_t i = 0; i < layers.size(); ++i) {
      types[i] = within([&] { return &layer_type_of(layers[i]); }, layers[i]);
    }
    const Network network(layers, model_);
    Flows fed(layers.size());
    for (const std::size_t i : network.inputs) {
      fed[i] = within([&] { return add_input(layers[i]); }, layers[i]);
    }
    Flows results(layers.size());
    for (const std::size_t i : network.order) {
      Flows inputs;
      for (const std::size_t source : network.sources[i]) inputs.push_back(results[source]);
      if (inputs.empty()) inputs.push_back(fed[i]);
      results[i] = within([&] { return add_layer(layers[i], *types[i], inputs); }, layers[i]);
    }
    for (const std::size_t i : network.outputs) add_output(layers[i], results[i]);
    if (weights_) weights_->finish();
    open_the_batch();
    return std::move(graph_);
  }

 private:
  void read_model_keys() {
    model_.allow_only({model_keys, training_model_keys});
    if (model_.has("tensor_format")) model_.choice("tensor_format", {"NCHW"});
    if (model_.has("batch_size")) usual_batch_ = model_.size("batch_size");
    if (!model_.has("model_tensor_type")) return;
    model_.read("model_tensor_type", [&](std::string_view value) {
      const Words types = split(value, '-');
      require(types.size() == 2, quote(value), " is not WEIGHT-ACTIVATION, such as QINT8-FP32");
      facts_.weight_dtype = nntrainer_type_named(types[0]);
      const DType activation = nntrainer_type_named(types[1]);
      if (is_integer(activation)) facts_.activation_dtype = activation;
    });
  }

  std::string weights_path() const {
    if (!options_.weights.empty()) return options_.weights;
    require(model_.has("save_path") && !options_.folder.empty(), "it needs weights, but ",
            options_.folder.empty() ? "a model in memory has no folder for a save_path"
                                    : "[Model] has no save_path",
            "; name the weights file when loading (--weights FILE)");
    const std::string path(model_.word("save_path"));
    return path.starts_with('/') ? path : text(options_.folder, "/", path);
  }

  Flow add_input(const Keys& keys) {
    Ints dims = keys.sample_dims("input_shape");
    dims.insert(dims.begin(), 1);
    return {graph_.add_input(keys.name(), DType::float32, dims)};
  }

  Flow add_layer(const Keys& keys, const LayerType& type, const Flows& inputs) {
    require(type.joins || inputs.size() == 1, "a ", type.name, " layer takes one input, not ",
            inputs.size());
    Builder builder(graph_, keys, facts_);
    if (keys.has("input_shape")) {
      const Ints dims = builder.shape(inputs[0]).dims();
      require(Ints(dims.begin() + 1, dims.end()) == keys.sample_dims("input_shape"),
              "its input_shape differs from what its input_layers give, ", Shape(dims));
    }
    return builder.finish(type.build(builder, inputs), inputs[0]);
  }

  void add_output(const Keys& keys, const Flow& result) {
    const ValueId id = Builder(graph_, keys, facts_).in_layout(result, false).value;
    if (id != result.value) graph_[id].name = text(keys.name(), ":output");
    graph_.add_output(keys.name(), id);
    graph_.outputs.back().dims = graph_[id].shape.dims();
  }

  void open_the_batch() {
    for (Value& value : graph_.values) {
      if (value.constant) continue;
      value.shape = {};
      value.has_shape = false;
    }
    for (Port& port : graph_.inputs) {
      port.usual_dims = port.dims;
      port.usual_dims[0] = usual_batch_;
      port.dims[0] = dynamic_size;
    }
    for (Port& port : graph_.outputs) port.dims[0] = dynamic_size;
  }

  const Keys& model_;
  const LoadOptions& options_;
  Builder::ModelFacts facts_;
  std::int64_t usual_batch_ = 1;
  std::unique_ptr<Weights> weights_;
  Graph graph_;
};

Graph import_sections(const std::vector<Section>& sections, const LoadOptions& options) {
  const Section no_keys{"Model"};
  Keys model(no_keys);
  std::vector<Keys> layers;
  for (const Section& section : sections) {
    require(!section.name.empty(), "line ", section.line, ": a key comes before any [section]");
    const std::string name = lowercase(section.name);
    if (name == "model") {
      model = Keys(section);
    } else if (std::count(std::begin(training_sections), std::end(training_sections), name) == 0) {
      layers.emplace_back(section);
    }
  }
  return IniImporter(model, options).build(layers);
}

}  // namespace
}  // namespace ini

bool looks_like_ini(const Bytes& bytes) { return ini::starts_with_section(as_text(bytes.span())); }

Graph import_ini(const Bytes& bytes, const LoadOptions& options) {
  return ini::import_sections(ini::parse(as_text(bytes.span())), options);
}

}  // namespace kvant::core
