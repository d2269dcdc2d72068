#pragma once

#include <optional>

#include "Applications/command/command.h"
#include "serialization/json.h"
#include "serialization/labels/labels.h"
#include "tensor/quantized_tensor.h"

// What `run` says about a model's outputs.
namespace kvant::core::command {

// One output over all frames.
struct RunOutput {
  std::string name;
  std::vector<QuantizedTensor> frames;
  std::optional<Labels> labels;  // if its best classes are to be shown
  std::string file;              // if it was saved

  // The frames, joined.
  Tensor codes() const;
  // The length of its rows if each could hold one score for each class; otherwise 0.
  std::size_t class_count() const;

  // `row_names` head the rows' best classes, if there is one for each row.
  void print(int top, const std::vector<std::string>& row_names) const;
  Json as_json(int top) const;
};

}  // namespace kvant::core::command
