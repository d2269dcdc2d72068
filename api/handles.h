#pragma once

#include <mutex>

#include "api/entry.h"
#include "runtime/model.h"

// What lies behind the header's opaque pointers.

struct kvant_tensor {
  std::string name;
  kvant::core::TensorType type;
  // For a model's input or output, in place of the type's shape.
  std::optional<kvant::core::Ints> declared_dims;
  void* data = nullptr;
  kvant::core::Bytes storage;  // empty if `data` is a runner's
  bool is_lent = true;
  std::vector<std::string> dim_names;  // of an input or output; it may be empty
  struct Source {
    std::string name;
    std::int32_t index = -1;
    bool is_inner = false;
    kvant::core::Ints dims;
    bool has_usual_dims = false;
  };
  std::optional<Source> source;  // of an input or output, or a tensor of a .tflite

  // For a runner's input. `dropped` lasts from a resize until the app shows that it knows where the
  // input now lies: until then, it may still be filling the buffer that it had bound.
  enum class Binding : std::uint8_t { none, bound, dropped };
  mutable Binding binding = Binding::none;

  // `data`, for the app or on its behalf.
  void* claim_data() const {
    if (binding == Binding::dropped) binding = Binding::none;
    return data;
  }
};

struct kvant_model {
  explicit kvant_model(std::shared_ptr<const kvant::core::Model> loaded);
  kvant_model(const kvant_model& owner, std::size_t index);

  // The same model, standing for another entry. The one that was loaded owns them all.
  const kvant_model& for_entry(std::size_t index) const;

  std::shared_ptr<const kvant::core::Model> model;
  std::size_t entry = 0;
  std::vector<kvant_tensor> inputs;
  std::vector<kvant_tensor> outputs;
  std::vector<const char*> metadata_keys;

 private:
  void describe_ports();

  const kvant_model* owner_ = this;
  mutable std::mutex mutex_;
  mutable std::map<std::size_t, std::unique_ptr<kvant_model>> lent_;
};

namespace kvant::core::api {

kvant_tensor description_of(const Port& port, const TensorType& type);
// Of a graph's inputs or outputs, with no data.
std::vector<kvant_tensor> descriptions_of(const Graph& graph, const std::vector<Port>& ports);

// A tensor for a list to lend. It shares `tensor`'s bytes, which the app may then write to.
kvant_tensor lent_tensor(const QuantizedTensor& tensor, std::string name = {});
// The same, for the app to free.
kvant_tensor* new_tensor(const QuantizedTensor& tensor);

// Fails for null, and for a description with no data.
const kvant_tensor& tensor_with_data(const kvant_tensor* tensor, const char* argument);
// Shares the tensor's bytes, unless they are a runner's.
QuantizedTensor stored_tensor_from(const kvant_tensor* tensor, const char* argument);
// The same, but a block type is dequantized.
QuantizedTensor tensor_from(const kvant_tensor* tensor, const char* argument);

}  // namespace kvant::core::api
