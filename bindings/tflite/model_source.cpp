#include "bindings/tflite/model_source.h"

#include <fcntl.h>
#include <unistd.h>

namespace kvant::lite {

ModelSource::ModelSource(const char* path)
    : model_(detail::make(kvant_model_free, kvant_model_load, path, nullptr)),
      file_(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  fstat(file_, &facts_);
}

ModelSource::ModelSource(const void* data, std::size_t bytes)
    : model_(Model::load(data, bytes)), data_(data), bytes_(bytes) {}

ModelSource::~ModelSource() {
  if (file_ >= 0) close(file_);
}

Model ModelSource::with_input_shapes(const std::vector<Shape>& shapes) const {
  const LoadOptions options{.input_shapes = shapes};
  if (data_ != nullptr) return Model::load(data_, bytes_, options);
  std::vector<char> content(facts_.st_size);
  struct stat now{};
  const bool is_same = pread(file_, content.data(), content.size(), 0) == facts_.st_size &&
                       fstat(file_, &now) == 0 && now.st_mtim.tv_sec == facts_.st_mtim.tv_sec &&
                       now.st_mtim.tv_nsec == facts_.st_mtim.tv_nsec;
  if (!is_same) {
    throw Error(KVANT_ERROR_IO,
                "resizing a fixed dimension reads the model's file again, and that has changed");
  }
  return Model::load(content.data(), content.size(), options);
}

}  // namespace kvant::lite
