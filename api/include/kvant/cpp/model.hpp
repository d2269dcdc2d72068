// Models. Apps include <kvant/kvant.hpp>.
#ifndef KVANT_CPP_MODEL_HPP
#define KVANT_CPP_MODEL_HPP

#include <kvant/kvant.h>

#include <kvant/cpp/tensor.hpp>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace kvant {

struct LoadOptions {
  std::string folder;   // where the files that the model refers to lie
  std::string weights;  // for an INI model
  // The most bytes that the model and all its runners may hold together; 0 for no limit.
  std::size_t memory_limit = 0;
  // For a TFLite or ONNX model: a shape for each input in place of the file's; and whether each
  // tensor that it computes is one more output.
  std::vector<Shape> input_shapes = {};
  bool keep_inner_tensors = false;
};

// Immutable, so copies share it and any thread may use it.
class Model {
 public:
  static Model load(const std::string& path, const LoadOptions& options = {}) {
    std::vector<kvant_shape> shapes;
    const kvant_load_options plain = to_c(options, shapes);
    return Model(detail::make(kvant_model_free, kvant_model_load, path.c_str(), &plain));
  }
  // A template, so that load("path", {}) does not mean no bytes at that address.
  template <class Size, class = std::enable_if_t<std::is_convertible_v<Size, std::size_t>>>
  static Model load(const void* data, Size bytes, const LoadOptions& options = {}) {
    std::vector<kvant_shape> shapes;
    const kvant_load_options plain = to_c(options, shapes);
    return Model(detail::make(kvant_model_free, kvant_model_load_memory, data,
                              static_cast<std::size_t>(bytes), &plain));
  }
  explicit Model(std::shared_ptr<kvant_model> handle) : handle_(std::move(handle)) {}

  void save(const std::string& path) const { detail::check(kvant_model_save(get(), path.c_str())); }

  // The ways to call the model, such as a TFLite file's signatures. The first is the default.
  std::vector<std::string> entry_names() const {
    std::vector<std::string> names(kvant_model_entry_count(get()));
    for (std::size_t i = 0; i < names.size(); ++i) names[i] = kvant_model_entry_name(get(), i);
    return names;
  }
  // The same model, standing for that entry.
  Model entry(const std::string& name) const {
    const kvant_model* lent = nullptr;
    detail::check(kvant_model_entry(get(), name.c_str(), &lent));
    return Model(std::shared_ptr<kvant_model>(handle_, const_cast<kvant_model*>(lent)));
  }

  std::size_t input_count() const { return kvant_model_input_count(get()); }
  std::size_t output_count() const { return kvant_model_output_count(get()); }
  // Descriptions with no data. Their shapes may hold KVANT_DYNAMIC.
  Tensor input(std::size_t index) const { return lend(kvant_model_input(get(), index)); }
  Tensor output(std::size_t index) const { return lend(kvant_model_output(get(), index)); }
  std::size_t find_input(const std::string& name) const {
    std::size_t index = 0;
    detail::check(kvant_model_find_input(get(), name.c_str(), &index));
    return index;
  }
  std::size_t find_output(const std::string& name) const {
    std::size_t index = 0;
    detail::check(kvant_model_find_output(get(), name.c_str(), &index));
    return index;
  }

  std::map<std::string, std::string> metadata() const {
    std::map<std::string, std::string> entries;
    for (std::size_t i = 0; i < kvant_model_metadata_count(get()); ++i) {
      const char* key = kvant_model_metadata_key(get(), i);
      std::size_t size = 0;
      const char* value = kvant_model_metadata(get(), key, &size);
      if (value != nullptr) entries[key].assign(value, size);
    }
    return entries;
  }

  // What else the file says of itself; empty if nothing.
  std::string property(const std::string& key) const {
    const char* value = kvant_model_property(get(), key.c_str());
    return value != nullptr ? value : "";
  }

  // Class names from a label file or, with no path, from the model.
  std::vector<std::string> labels(std::size_t class_count, const std::string& path = {}) const {
    const auto list = detail::make(kvant_labels_free, kvant_labels_load, get(),
                                   detail::c_text(path), class_count);
    std::vector<std::string> names(class_count);
    for (std::size_t i = 0; i < class_count; ++i) names[i] = kvant_labels_name(list.get(), i);
    return names;
  }

  kvant_model* get() const { return handle_.get(); }

 private:
  static kvant_load_options to_c(const LoadOptions& options, std::vector<kvant_shape>& shapes) {
    for (const Shape& shape : options.input_shapes) shapes.push_back(detail::to_c(shape));
    return {sizeof(kvant_load_options),
            detail::c_text(options.folder),
            detail::c_text(options.weights),
            options.memory_limit,
            shapes.data(),
            shapes.size(),
            options.keep_inner_tensors ? 1 : 0};
  }
  Tensor lend(const kvant_tensor* tensor) const {
    detail::require(tensor != nullptr, "the model has no input or output with that index");
    return Tensor(std::shared_ptr<kvant_tensor>(handle_, const_cast<kvant_tensor*>(tensor)));
  }

  std::shared_ptr<kvant_model> handle_;
};

}  // namespace kvant

#endif
