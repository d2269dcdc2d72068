#include "vision/heads.h"

#include <algorithm>

#include "base/error.h"

namespace kvant::core::vision {
namespace {

constexpr std::int64_t most_listed_boxes = 1000;

bool is_list(const Shape& shape) { return shape.rank() == 3 && shape[0] == 1 && shape.count() > 0; }

bool is_grid(const PictureModel& model, const Shape& shape) {
  return shape.rank() == 4 && shape[0] == 1 && shape.count() > 0 && model.channels_of(shape) > 5;
}

bool are_ssd_outputs(const std::vector<Shape>& outputs) {
  const auto boxes = std::ranges::find_if(
      outputs, [](const Shape& shape) { return is_list(shape) && shape[2] == 4; });
  if (outputs.size() != 4 || boxes == outputs.end()) return false;
  return std::ranges::count(outputs, Shape{1, (*boxes)[1]}) == 2 &&
         std::ranges::count(outputs, Shape{1}) == 1;
}

// A segmenter's one map, or a pose model's, is no detector's.
bool has_yolo_grids(const PictureModel& model) {
  return model.outputs.size() > 1 &&
         std::ranges::all_of(
             model.outputs,
             [&](const Shape& grid) {
               return is_grid(model, grid) &&
                      model.channels_of(grid) == model.channels_of(model.outputs[0]) &&
                      model.channels_of(grid) % 3 == 0 && model.channels_of(grid) >= 18;
             }) &&
         model.outputs[0] != model.outputs[1];
}

}  // namespace

std::string_view PictureModel::note(const std::string& key) const {
  const auto found = metadata->find(key);
  return found != metadata->end() ? std::string_view(found->second) : "";
}

bool PictureModel::has_cells(std::int64_t count) const {
  const auto cells = [&](std::int64_t stride) {
    return divide_up(width, stride) * divide_up(height, stride);
  };
  const std::int64_t more = count - cells(8) - cells(16) - cells(32);
  return more == 0 || more == cells(4) || more == cells(64);
}

bool could_be(Head head, const PictureModel& model) {
  if (head == Head::raw || model.outputs.empty()) return head == Head::raw;
  const Shape& first = model.outputs[0];
  switch (head) {
    case Head::classes:
      return first.count() > 1 && std::ranges::count(first.dims(), first.count()) == 1;
    case Head::yolo_anchors:
      return std::ranges::all_of(model.outputs,
                                 [&](const Shape& grid) { return is_grid(model, grid); });
    case Head::yolov5:
      return is_list(first) && first[2] > 5;
    case Head::yolov8:
      return is_list(first) &&
             (model.has_cells(first[1]) && !model.has_cells(first[2]) ? first[2] : first[1]) > 4;
    case Head::yolo_end_to_end:
      return is_list(first) && first[2] >= 6;
    default:
      return are_ssd_outputs(model.outputs);
  }
}

Head guess_head(const PictureModel& model, bool has_anchors) {
  if (could_be(Head::ssd, model)) return Head::ssd;
  if (could_be(Head::yolo_anchors, model) && (has_anchors || has_yolo_grids(model)))
    return Head::yolo_anchors;
  if (model.outputs.size() == 1 && could_be(Head::classes, model)) return Head::classes;
  // Ultralytics' exports name their task. Turned boxes have no decoder.
  const std::string_view task = model.note("task");
  if (model.outputs.empty() || !is_list(model.outputs[0]) || task == "obb") return Head::raw;
  const Shape& list = model.outputs[0];
  if (model.note("end2end") == "True" && could_be(Head::yolo_end_to_end, model))
    return Head::yolo_end_to_end;
  if (list[1] % 3 == 0 && model.has_cells(list[1] / 3) && could_be(Head::yolov5, model))
    return Head::yolov5;
  const bool is_alone = model.outputs.size() == 1;
  const bool has_cells = model.has_cells(list[1]) || model.has_cells(list[2]);
  const bool is_yolov8 =
      could_be(Head::yolov8, model) &&
      (has_cells ? is_alone || !task.empty() : !task.empty() && list[1] < list[2]);
  const bool is_final = is_alone && list[2] == 6 && list[1] <= most_listed_boxes;
  require(!(is_yolov8 && is_final), "the output ", list,
          " fits two decoders; name one of yolov8 and yolo_end_to_end");
  if (is_yolov8 || is_final) return is_final ? Head::yolo_end_to_end : Head::yolov8;
  return Head::raw;
}

}  // namespace kvant::core::vision
