#include "yolo.h"

#include <algorithm>
#include <cmath>

namespace {

constexpr float most_overlap = 0.45F;
constexpr std::size_t most_detections = 300;

void expect(bool holds, const char* message) {
  if (!holds) throw std::runtime_error(message);
}

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

// Intersection over union.
float overlap(const Detection& a, const Detection& b) {
  const auto area = [](const Detection& box) {
    return (box.right - box.left) * (box.bottom - box.top);
  };
  const float common = std::max(0.0F, std::min(a.right, b.right) - std::max(a.left, b.left)) *
                       std::max(0.0F, std::min(a.bottom, b.bottom) - std::max(a.top, b.top));
  return common / (area(a) + area(b) - common);
}

// Among `count` scores that lie `step` apart.
std::size_t best_of(const float* scores, std::size_t count, std::size_t step) {
  std::size_t best = 0;
  for (std::size_t i = 1; i < count; ++i) {
    if (scores[i * step] > scores[best * step]) best = i;
  }
  return best;
}

}  // namespace

Yolo::Yolo(const kvant::Model& model, std::vector<float> anchors, float threshold,
           std::optional<kvant_fit> fit)
    : runner_(model), anchors_(std::move(anchors)), threshold_(threshold) {
  kvant::Shape input = model.input(0).shape();
  expect(input.size() == 4 && model.input_count() == 1, "the model does not take one picture");
  input[0] = 1;
  std::replace(input.begin(), input.end(), std::int64_t{KVANT_DYNAMIC}, std::int64_t{640});
  runner_.resize({input});
  channels_last_ = input[3] <= 3;
  height_ = static_cast<float>(input[channels_last_ ? 1 : 2]);
  width_ = static_cast<float>(input[channels_last_ ? 2 : 3]);

  const kvant::Shape shape = runner_.output(0).shape();
  options_.fit = fit.value_or(shape.size() == 3 ? KVANT_LETTERBOX : KVANT_STRETCH);
  options_.padding = 114;
  if (shape.size() == 3) {
    expect(shape[1] > 4 && shape[1] < shape[2], "expected the output [1, 4 + classes, boxes]");
    class_count_ = shape[1] - 4;
    return;
  }
  for (std::size_t i = 0; i < model.output_count(); ++i) heads_.push_back(runner_.output(i));
  std::sort(heads_.begin(), heads_.end(), [](auto& a, auto& b) { return a.count() > b.count(); });
  const std::size_t per_head = anchors_.size() / 2 / heads_.size();
  for (const kvant::Tensor& head : heads_) {
    expect(head.shape().size() == 4, "the model's outputs are not YOLO's");
    expect(per_head > 0, "the model has anchor-based heads: give their sizes with --anchors");
    const std::size_t channels = head.shape()[channels_last_ ? 3 : 1];
    if (class_count_ == 0) class_count_ = std::max<std::size_t>(channels / per_head, 6) - 5;
    expect(channels == per_head * (5 + class_count_) &&
               anchors_.size() == 2 * per_head * heads_.size(),
           "the number of anchors does not fit the model's heads");
  }
}

const std::vector<Detection>& Yolo::detect(const kvant::Frame& frame) {
  const kvant::FrameMapping to_frame = runner_.input(0).write_frame(frame, options_);
  runner_.run();
  found_.clear();
  if (heads_.empty()) decode_anchor_free();
  for (std::size_t head = 0; head < heads_.size(); ++head) decode_anchor_head(head);
  drop_overlaps();
  for (Detection& box : found_) {
    for (float* x : {&box.left, &box.right}) *x = std::clamp<float>(to_frame.x(*x), 0, frame.width);
    for (float* y : {&box.top, &box.bottom})
      *y = std::clamp<float>(to_frame.y(*y), 0, frame.height);
  }
  return found_;
}

void Yolo::decode_anchor_head(std::size_t head) {
  values_.resize(heads_[head].count());
  heads_[head].read_floats(values_.data(), values_.size());
  const std::size_t per_head = anchors_.size() / 2 / heads_.size();
  const std::size_t fields = 5 + class_count_;  // x, y, width, height, objectness, classes
  const std::size_t cells = values_.size() / (per_head * fields);
  const std::size_t columns = heads_[head].shape()[channels_last_ ? 2 : 3];
  const std::size_t step = channels_last_ ? 1 : cells;
  const float cell_size = width_ / columns;
  for (std::size_t cell = 0; cell < cells; ++cell) {
    for (std::size_t anchor = 0; anchor < per_head; ++anchor) {
      const float* v = &values_[channels_last_ ? (cell * per_head + anchor) * fields
                                               : anchor * fields * cells + cell];
      const float objectness = sigmoid(v[4 * step]);
      if (objectness < threshold_) continue;
      const std::size_t best = best_of(v + 5 * step, class_count_, step);
      const float* size = &anchors_[2 * (head * per_head + anchor)];
      const std::size_t row = cell / columns;
      add(best, objectness * sigmoid(v[(5 + best) * step]),
          (cell % columns + sigmoid(v[0])) * cell_size, (row + sigmoid(v[step])) * cell_size,
          std::exp(v[2 * step]) * size[0], std::exp(v[3 * step]) * size[1]);
    }
  }
}

void Yolo::decode_anchor_free() {
  const kvant::Tensor output = runner_.output(0);
  values_.resize(output.count());
  output.read_floats(values_.data(), values_.size());
  const std::size_t boxes = values_.size() / (4 + class_count_);
  // ONNX exports count in pixels, and TFLite exports in shares of the input.
  const bool shares = *std::max_element(values_.data(), values_.data() + 2 * boxes) < 2;
  const float x_unit = shares ? width_ : 1;
  const float y_unit = shares ? height_ : 1;
  for (std::size_t box = 0; box < boxes; ++box) {
    const float* v = &values_[box];
    const std::size_t best = best_of(v + 4 * boxes, class_count_, boxes);
    add(best, v[(4 + best) * boxes], v[0] * x_unit, v[boxes] * y_unit, v[2 * boxes] * x_unit,
        v[3 * boxes] * y_unit);
  }
}

void Yolo::add(std::size_t class_index, float score, float x, float y, float width, float height) {
  if (score >= threshold_ && std::isfinite(score + x + y + width + height)) {
    found_.push_back(
        {class_index, score, x - width / 2, y - height / 2, x + width / 2, y + height / 2});
  }
}

void Yolo::drop_overlaps() {
  std::stable_sort(found_.begin(), found_.end(),
                   [](auto& a, auto& b) { return a.score > b.score; });
  std::size_t kept = 0;
  for (const Detection& box : found_) {
    const bool repeats =
        std::any_of(found_.data(), found_.data() + kept, [&](const Detection& better) {
          return better.class_index == box.class_index && overlap(better, box) > most_overlap;
        });
    if (!repeats && kept < most_detections) found_[kept++] = box;
  }
  found_.resize(kept);
}
