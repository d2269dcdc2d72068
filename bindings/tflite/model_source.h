#pragma once

#include <sys/stat.h>

#include <kvant/kvant.hpp>

namespace kvant::lite {

// A model, and the means to load it again: TFLite lets an app resize what the file fixes.
class ModelSource {
 public:
  explicit ModelSource(const char* path);
  ModelSource(const void* data, std::size_t bytes);
  ~ModelSource();
  ModelSource(const ModelSource&) = delete;
  ModelSource& operator=(const ModelSource&) = delete;

  const Model& model() const { return model_; }
  Model with_input_shapes(const std::vector<Shape>& shapes) const;

 private:
  Model model_;
  const void* data_ = nullptr;
  std::size_t bytes_ = 0;
  int file_ = -1;  // open, since an app may remove or replace the file
  struct stat facts_{};
};

}  // namespace kvant::lite
