// Files of tensors. Apps include <kvant/kvant.hpp>.
#ifndef KVANT_CPP_TENSOR_FILES_HPP
#define KVANT_CPP_TENSOR_FILES_HPP

#include <kvant/kvant.h>

#include <kvant/cpp/tensor.hpp>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace kvant {

// Writes a .kvant file.
inline void save(const std::string& path, const std::map<std::string, Tensor>& tensors) {
  std::vector<const char*> names;
  std::vector<const kvant_tensor*> handles;
  for (const auto& [name, tensor] : tensors) {
    names.push_back(name.c_str());
    handles.push_back(tensor.get());
  }
  detail::check(kvant_tensors_save(path.c_str(), names.data(), handles.data(), names.size()));
}

// Reads a .kvant or safetensors file.
inline std::map<std::string, Tensor> load(const std::string& path) {
  const auto list = detail::make(kvant_tensor_list_free, kvant_tensors_load, path.c_str());
  std::map<std::string, Tensor> tensors;
  for (std::size_t i = 0; i < kvant_tensor_list_count(list.get()); ++i) {
    const Tensor tensor(std::shared_ptr<kvant_tensor>(list, kvant_tensor_list_at(list.get(), i)));
    tensors.emplace(tensor.name(), tensor);
  }
  return tensors;
}

// NNTrainer's file of one tensor, which says neither its type nor its shape.
inline Tensor load_nntrainer_tensor(const std::string& path, DType dtype, const Shape& shape) {
  return Tensor(detail::make(kvant_tensor_free, kvant_nntrainer_tensor_load, path.c_str(),
                             detail::to_c(dtype), detail::to_c(shape)));
}
inline void save_nntrainer_tensor(const std::string& path, const Tensor& tensor) {
  detail::check(kvant_nntrainer_tensor_save(path.c_str(), tensor.get()));
}

}  // namespace kvant

#endif
