#include "api/handles.h"
#include "serialization/files.h"
#include "serialization/formats.h"
#include "serialization/ini/nntrainer_tensor.h"
#include "serialization/kvant/kvant_file.h"
#include "serialization/saving.h"

using namespace kvant::core;
using namespace kvant::core::api;

struct kvant_tensor_list {
  std::vector<std::optional<kvant_tensor>> tensors;
};

kvant_status kvant_tensors_save(const char* path, const char* const* names,
                                const kvant_tensor* const* tensors, size_t count) {
  return guarded([&] {
    NamedTensors named;
    for (size_t i = 0; i < count; ++i) {
      const char* name = not_null(not_null(names, "names")[i], "names[i]");
      const QuantizedTensor tensor =
          stored_tensor_from(not_null(tensors, "tensors")[i], "tensors[i]");
      require(named.emplace(name, tensor).second, "the name ", quote(name), " is given twice");
    }
    save_tensors(not_null(path, "path"), named);
  });
}

kvant_status kvant_tensors_load(const char* path, kvant_tensor_list** list) {
  return guarded([&] {
    not_null(list, "list");
    auto loaded = std::make_unique<kvant_tensor_list>();
    for (const auto& [name, tensor] : load_tensors(not_null(path, "path"))) {
      loaded->tensors.emplace_back(lent_tensor(tensor, name));
    }
    *list = loaded.release();
  });
}

kvant_status kvant_tflite_tensors_load(const void* data, size_t bytes, size_t subgraph,
                                       kvant_tensor_list** list) {
  return guarded([&] {
    not_null(list, "list");
    auto loaded = std::make_unique<kvant_tensor_list>();
    for (const auto& read : list_tensors(Bytes::copy_of(not_null(data, "data"), bytes), subgraph)) {
      std::optional<kvant_tensor>& tensor = loaded->tensors.emplace_back();
      if (!read) continue;
      const Shape shape = read->constant ? read->constant->shape() : Shape{0};
      tensor = description_of(read->port, {read->dtype, shape, read->quant});
      if (!read->constant) continue;
      tensor->declared_dims.reset();
      tensor->storage = read->constant->bytes();
      tensor->data = read->constant->data();
    }
    *list = loaded.release();
  });
}

void kvant_tensor_list_free(kvant_tensor_list* list) { delete list; }

size_t kvant_tensor_list_count(const kvant_tensor_list* list) {
  return list != nullptr ? list->tensors.size() : 0;
}

kvant_tensor* kvant_tensor_list_at(kvant_tensor_list* list, size_t index) {
  const bool exists = index < kvant_tensor_list_count(list) && list->tensors[index];
  return exists ? &*list->tensors[index] : nullptr;
}

kvant_status kvant_nntrainer_tensor_load(const char* path, kvant_dtype dtype, kvant_shape shape,
                                         kvant_tensor** tensor) {
  return guarded([&] {
    not_null(tensor, "tensor");
    const Bytes file = read_file(not_null(path, "path"));
    *tensor = new_tensor(within(
        [&] { return ini::read_nntrainer_tensor(file, dtype_from(dtype), shape_from(shape)); },
        printable(path)));
  });
}

kvant_status kvant_nntrainer_tensor_save(const char* path, const kvant_tensor* tensor) {
  return guarded([&] {
    const Bytes file = ini::write_nntrainer_tensor(tensor_from(tensor, "tensor"));
    refuse_foreign_name(not_null(path, "path"));
    write_file(path, {file.span()});
  });
}
