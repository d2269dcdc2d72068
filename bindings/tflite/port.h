#pragma once

#include <kvant/tflite.h>

#include <kvant/kvant.hpp>

namespace kvant::lite {

// An input or output as TFLite's struct, with all that this points to.
class Port {
 public:
  Port(const Tensor& description, int index);
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;

  Shape shape() const { return {tensor.dims->data, tensor.dims->data + tensor.dims->size}; }
  // Leaves it with no data.
  void set_shape(kvant_shape shape);
  void follow(const kvant_tensor* lent);

  TfLiteTensor tensor{};
  const std::string name;  // in its signature
  const int index;         // in its subgraph

 private:
  static constexpr std::size_t most_axes = 8;

  void set_dims(kvant_shape shape);

  std::string own_name_;
  int bits_;
  // Each list is a size and then the elements.
  std::vector<int> dims_ = std::vector<int>(1 + most_axes);
  std::vector<int> signature_;
  std::vector<int> scales_;
  std::vector<int> zero_points_;
  TfLiteAffineQuantization affine_{};
};

}  // namespace kvant::lite
