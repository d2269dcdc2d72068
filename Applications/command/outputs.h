#pragma once

#include <optional>

#include "Applications/command/spool.h"
#include "serialization/labels/labels.h"
#include "tensor/quantized_tensor.h"

// What `run` says about a model's outputs.
namespace kvant::core::command {

// The length of the rows if each could hold one score for each class; otherwise 0.
std::size_t class_count(const Shape& shape);

// One output over all frames, joined along its first axis. Of a frame, only its best classes stay
// in memory.
class RunOutput {
 public:
  struct Plan {
    std::string name;
    std::string file;  // if it is to be saved
    bool json = false;
    std::optional<Labels> labels;  // if its best classes are to be shown
    std::size_t top = 0;
  };

  explicit RunOutput(Plan plan);

  // `picture` heads the frame's best classes, unless it is empty. It must outlive this object.
  void add(const QuantizedTensor& frame, std::string_view picture);

  void save() const;
  void print() const;  // as text, or as a JSON object with no line end

 private:
  struct RankedClass {
    std::size_t index = 0;
    float score = 0;
  };

  void join(const Shape& frame);
  void rank(const QuantizedTensor& frame, std::string_view picture);
  void print_text() const;
  void print_json() const;

  Plan plan_;
  std::int64_t frames_ = 0;
  DType dtype_ = DType::float32;
  Shape first_shape_;
  Ints dims_;     // of all frames, which together may pass a tensor's limits
  Spool values_;  // the file's data; or, with no file, the JSON of all frames but the last
  std::optional<QuantizedTensor> last_frame_;  // for JSON
  std::int64_t spooled_values_ = 0;
  std::int64_t count_ = 0;
  std::string first_values_;
  std::vector<RankedClass> best_;           // `plan_.top` for each row
  std::vector<std::string_view> pictures_;  // for each row
};

}  // namespace kvant::core::command
