#include "layers/detection/detection.h"
#include "layers/math/top_k.h"
#include "layers/shape/reshape.h"
#include "layers/shape/slice.h"
#include "serialization/tflite/custom_options.h"
#include "serialization/tflite/operator_table.h"

namespace kvant::core::tflite {
namespace {

void translate_top_k(Operation& op) {
  const ValueId x = op.input(0);
  const ValueIds results =
      op.add_many(TopK{}, {x, op.input(1)}, {op.graph[x], {op.output_type(1).dtype}});
  op.finish_with(0, results[0]);
  op.finish_with(1, results[1]);
}

// The soft version also takes a sigma and gives scores.
template <bool soft>
void translate_suppression(Operation& op) {
  const ValueId boxes = op.add(Reshape{Reshape::Mode::unsqueeze, {0}}, {op.input(0)});
  const ValueId scores = op.add(Reshape{Reshape::Mode::unsqueeze, {0, 1}}, {op.input(1)});
  const ValueIds results = op.add_many(
      NonMaxSuppression{.skips_at_limit = true, .full_capacity = true},
      {boxes, scores, op.input(2), op.input(3), op.input(4), soft ? op.input(5) : no_value},
      {{DType::int32}, {DType::int32}, {}});
  const Slice box_column{.starts = {2}, .ends = {3}, .axes = {1}, .dropped_axes = {1}};
  op.finish_with(0, op.add(box_column, {results[0]}));
  if (soft) op.finish_with(1, results[2]);
  op.finish_with(soft ? 2 : 1, results[1]);
}

void translate_post_process(Operation& op) {
  const CustomOptions options(op.custom_options());
  const auto real = [&](std::string_view key) { return static_cast<float>(options.number(key)); };
  const auto count = [&](std::string_view key, std::optional<double> usual = {}) {
    const double number = options.number(key, usual);
    require(number >= 0 && number <= INT32_MAX, "its option ", key, " is ", number,
            "; expected a count");
    return static_cast<std::int64_t>(number);
  };
  op.finish(DetectionPostProcess{.classes = count("num_classes"),
                                 .most_detections = count("max_detections"),
                                 .classes_per_detection = count("max_classes_per_detection", 1),
                                 .per_class = count("use_regular_nms", 0) != 0,
                                 .most_per_class = count("detections_per_class", 100),
                                 .least_score = real("nms_score_threshold"),
                                 .overlap_limit = real("nms_iou_threshold"),
                                 .code_scales = {real("y_scale"), real("x_scale"), real("h_scale"),
                                                 real("w_scale")}},
            op.inputs());
}

constexpr OperatorEntry detection_entries[] = {
    {Builtin::CUSTOM, Takes::reals, translate_post_process, "TFLite_Detection_PostProcess"},
    {Builtin::NON_MAX_SUPPRESSION_V4, Takes::reals, translate_suppression<false>},
    {Builtin::NON_MAX_SUPPRESSION_V5, Takes::reals, translate_suppression<true>},
    {Builtin::TOPK_V2, Takes::numbers, translate_top_k},
};

}  // namespace

OperatorEntries detection_operators() { return detection_entries; }

}  // namespace kvant::core::tflite
