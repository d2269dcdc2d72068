#pragma once

#include "Applications/command/input/pictures.h"
#include "Applications/command/report.h"
#include "vision/decoder.h"

namespace kvant::core::command {

// What `run` says of a detector's outputs.
class Findings {
 public:
  Options options();
  // Empty unless a picture is to be drawn.
  const std::string& drawing_path() const { return drawing_path_; }
  void check_options(std::size_t inputs) const;

  // Does nothing unless the input was a picture and the model is a detector.
  void add(const std::vector<QuantizedTensor>& results, const std::optional<Placement>& placement,
           const Graph& graph, const std::string& labels, std::string_view picture);
  bool has_boxes() const { return has_boxes_; }

  void print() const;
  Json as_json() const { return Json::list(lists_); }

 private:
  bool is_asked_for() const;
  void draw(const Bytes& file, const std::vector<vision::Finding>& found);

  vision::DecoderOptions options_;
  std::string drawing_path_;
  std::optional<vision::Decoder> decoder_;
  std::vector<Shape> shapes_;  // that the decoder was chosen for
  bool has_boxes_ = false;
  Table rows_;
  Json::List lists_;
};

}  // namespace kvant::core::command
