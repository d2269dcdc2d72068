#include "api/handles.h"
#include "serialization/labels/labels.h"

using namespace kvant::core;
using namespace kvant::core::api;

struct kvant_labels {
  std::vector<std::string> names;
};

kvant_status kvant_labels_load(const kvant_model* model, const char* path, size_t class_count,
                               kvant_labels** labels) {
  return guarded([&] {
    not_null(labels, "labels");
    if (path != nullptr) {
      *labels = new kvant_labels{load_labels(path, class_count)};
    } else {
      const auto& metadata = not_null(model, "model")->model->metadata();
      const auto found = labels_in_metadata(metadata, class_count);
      *labels = new kvant_labels{found ? *found : numbered_labels(class_count)};
    }
  });
}

void kvant_labels_free(kvant_labels* labels) { delete labels; }

const char* kvant_labels_name(const kvant_labels* labels, size_t index) {
  return labels != nullptr && index < labels->names.size() ? labels->names[index].c_str() : nullptr;
}
