#include "vision/boxes.h"

#include <algorithm>

#include "tensor/math.h"

namespace kvant::core::vision {
namespace {

bool are_whole(std::span<const float> numbers) {
  return std::ranges::all_of(numbers, [](float x) { return x == round_down(x); });
}

}  // namespace

void BoxReader::load(const Output& output) {
  values.resize(output.type->count());
  output.type->read_floats(output.data, values.data());
}

void BoxReader::add(std::size_t class_index, float score, float x, float y, float across,
                    float down) {
  if (score >= threshold && is_finite(score + x + y + across + down))
    found.push_back(
        {class_index, score, x - across / 2, y - down / 2, x + across / 2, y + down / 2});
}

void BoxReader::add_corners(float class_number, float score, float left, float top, float right,
                            float bottom) {
  if (score >= threshold && class_number >= 0 && class_number < 1e6F &&
      is_finite(score + left + top + right + bottom))
    found.push_back(
        {static_cast<std::size_t>(round_small(class_number)), score, left, top, right, bottom});
}

void BoxReader::read_grid(const Output& output, bool channels_last,
                          std::span<const float> anchors) {
  const TensorType& type = *output.type;
  // Few cells hold anything, so codes are read only where they do.
  const bool is_lazy = type.is_byte_codes();
  const Dequantize real = is_lazy ? type.dequantizer() : Dequantize{};
  if (!is_lazy) load(output);
  const auto* bytes = static_cast<const std::uint8_t*>(output.data);
  const int sign_bit = type.dtype == DType::int8 ? 0x80 : 0;
  const std::int64_t per_cell = std::ssize(anchors) / 2;
  const auto fields = static_cast<std::int64_t>(5 + class_count);
  const std::int64_t cells = type.count() / (per_cell * fields);
  const std::int64_t columns = type.shape[channels_last ? 2 : 3];
  const std::int64_t step = channels_last ? 1 : cells;
  const float cell_size = width / static_cast<float>(columns);
  const float lowest_logit = threshold < 0.99F ? math::log(threshold / (1 - threshold)) - 0.01F : 4;
  for (std::int64_t cell = 0; cell < cells; ++cell) {
    for (std::int64_t anchor = 0; anchor < per_cell; ++anchor) {
      const std::int64_t first =
          channels_last ? (cell * per_cell + anchor) * fields : anchor * fields * cells + cell;
      const auto field = [&](std::int64_t index) __attribute__((always_inline)) {
        const std::int64_t at = first + index * step;
        return is_lazy ? real((bytes[at] ^ sign_bit) - sign_bit) : values[at];
      };
      if (field(4) < lowest_logit) continue;
      std::int64_t best = 5;
      float best_logit = field(best);
      for (std::int64_t index = 6; index < fields; ++index) {
        const float logit = field(index);
        if (logit > best_logit) {
          best = index;
          best_logit = logit;
        }
      }
      const std::int64_t row = cell / columns;
      add(best - 5, math::sigmoid(field(4)) * math::sigmoid(best_logit),
          (static_cast<float>(cell % columns) + math::sigmoid(field(0))) * cell_size,
          (static_cast<float>(row) + math::sigmoid(field(1))) * cell_size,
          math::exp(field(2)) * anchors[2 * anchor], math::exp(field(3)) * anchors[2 * anchor + 1]);
    }
  }
}

void BoxReader::read_centres(const Output& output, int axis, bool has_objectness) {
  const Shape& shape = output.type->shape;
  const auto boxes = static_cast<std::size_t>(shape[axis]);
  const std::size_t box_step = axis == 1 ? shape[2] : 1;
  const std::size_t step = axis == 1 ? 1 : boxes;
  const std::size_t first_class = has_objectness ? 5 : 4;
  load(output);
  const std::size_t count = values.size();
  values.resize(count + boxes, -infinity);
  float* __restrict scores = &values[count];
  for (std::size_t index = 0; index < class_count && axis == 2; ++index) {
    const float* __restrict row = &values[(first_class + index) * step];
    for (std::size_t box = 0; box < boxes; ++box) scores[box] = max(scores[box], row[box]);
  }
  // ONNX exports count in pixels, and TFLite exports in shares of the input.
  float furthest = 0;
  for (std::size_t box = 0; box < boxes; ++box) furthest = max(furthest, values[box * box_step]);
  const float x_unit = furthest < 2 ? width : 1;
  const float y_unit = furthest < 2 ? height : 1;
  for (std::size_t box = 0; box < boxes; ++box) {
    const float* v = &values[box * box_step];
    const float objectness = has_objectness ? v[4 * step] : 1;
    if (objectness < threshold || (axis == 2 && scores[box] < threshold)) continue;
    const float* classes = v + first_class * step;
    std::size_t best = 0;
    for (std::size_t i = 1; i < class_count; ++i)
      best = classes[i * step] > classes[best * step] ? i : best;
    add(best, objectness * classes[best * step], v[0] * x_unit, v[step] * y_unit,
        v[2 * step] * x_unit, v[3 * step] * y_unit);
  }
}

void BoxReader::read_corners(const Output& output) {
  load(output);
  const auto length = static_cast<std::size_t>(output.type->shape[2]);
  float furthest = 0;
  for (std::size_t at = 0; at < values.size(); at += length)
    furthest = max(furthest, values[at + 2]);
  const float x_unit = furthest < 2 ? width : 1;
  const float y_unit = furthest < 2 ? height : 1;
  for (std::size_t at = 0; at < values.size(); at += length) {
    const float* v = &values[at];
    add_corners(v[5], v[4], v[0] * x_unit, v[1] * y_unit, v[2] * x_unit, v[3] * y_unit);
  }
}

void BoxReader::read_ssd(std::span<const Output> outputs) {
  std::vector<float> boxes;
  std::vector<std::vector<float>> lists;
  float count = 0;
  for (const Output& output : outputs) {
    load(output);
    const int rank = output.type->shape.rank();
    if (rank == 1) count = values[0];
    if (rank > 1) (rank == 2 ? lists.emplace_back() : boxes) = values;
  }
  // TensorFlow 1 puts the boxes first and the classes before the scores; TensorFlow 2 does neither.
  const bool is_told = are_whole(lists[0]) != are_whole(lists[1]);
  const bool classes_first = is_told ? are_whole(lists[0]) : outputs[0].type->shape.rank() == 3;
  for (std::size_t i = 0; i < lists[0].size() && static_cast<float>(i) < count; ++i) {
    const float* box = &boxes[4 * i];
    add_corners(lists[classes_first ? 0 : 1][i], lists[classes_first ? 1 : 0][i], box[1] * width,
                box[0] * height, box[3] * width, box[2] * height);
  }
}

}  // namespace kvant::core::vision
