#include <array>
#include <limits>

#include "base/limits.h"
#include "layers/detection/detection.h"
#include "layers/detection/suppression.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

struct Detection {
  PickedBox pick;
  std::int32_t label = 0;
};

// Compares scores as they are stored, and decodes only the boxes that get a turn.
class Detector {
 public:
  Detector(const DetectionPostProcess& layer, const Operands& operands, Kernel& kernel)
      : layer_(layer),
        codes_(operands.input(0)),
        scores_(operands.input(1)),
        anchors_(operands.input(2)),
        boxes_(scores_.shape[1]),
        width_(scores_.shape[2]),
        capacity_(operands.output(1).count()),
        keeps_codes_(scores_.is_byte_codes() && scores_.has_faithful_codes()),
        floats_(kernel.reserve<float>(
            keeps_codes_ || scores_.dtype == DType::float32 ? 0 : scores_.count())),
        candidates_(kernel.reserve<Candidate>(std::max(boxes_, layer.classes))),
        picks_(kernel.reserve<PickedBox>(boxes_)),
        detections_(kernel.reserve<Detection>(layer.per_class ? layer.most_detections + 1 : 0)) {}

  void operator()(const Buffers& buffers) const {
    for (std::size_t i = 0; i < 3; ++i) {
      std::fill_n(buffers.output<float>(i), capacity_ * (i == 0 ? 4 : 1), 0.0F);
    }
    if (keeps_codes_ && scores_.dtype == DType::int8) {
      return detect(buffers, buffers.input<std::int8_t>(1));
    }
    if (keeps_codes_) return detect(buffers, buffers.input<std::uint8_t>(1));
    if (scores_.dtype == DType::float32) return detect(buffers, buffers.input<float>(1));
    scores_.read_floats(buffers.input(1), floats_.in(buffers));
    detect(buffers, floats_.in(buffers));
  }

 private:
  template <class Score>
  void detect(const Buffers& buffers, const Score* scores) const {
    scores += width_ - layer_.classes;
    const std::int64_t count =
        layer_.per_class ? detect_by_class(buffers, scores) : detect_by_box(buffers, scores);
    *buffers.output<float>(3) = static_cast<float>(count);
  }

  float real(float score) const { return is_nan(score) ? -infinity : score; }
  float real(std::int32_t code) const { return score_of_code_(code); }

  template <class ScoreOf>
  std::int32_t pick(const Buffers& buffers, std::int64_t most, const ScoreOf& score_of) const {
    Candidate* end = candidates_.in(buffers);
    for (std::int32_t box = 0; box < boxes_; ++box) {
      const float score = score_of(box);
      if (score >= layer_.least_score) *end++ = {score, box};
    }
    return suppress(buffers, most, end);
  }

  std::int32_t suppress(const Buffers& buffers, std::int64_t most, Candidate* end) const {
    return Suppression{most, layer_.overlap_limit}.run(
        candidates_.in(buffers), end, picks_.in(buffers),
        [&](std::int64_t box) { return decode(buffers, box); });
  }

  template <class Score>
  std::int64_t detect_by_box(const Buffers& buffers, const Score* scores) const {
    const std::int64_t classes = layer_.classes;
    const std::int32_t count = pick(buffers, layer_.most_detections, [&](std::int64_t box) {
      const Score* row = scores + box * width_;
      Score best = std::numeric_limits<Score>::lowest();
      for (std::int64_t i = 0; i < classes; ++i) best = max(best, row[i]);
      return real(best);
    });
    for (std::int32_t i = 0; i < count; ++i) {
      const PickedBox& found = picks_.in(buffers)[i];
      Candidate* labels = candidates_.in(buffers);
      for (std::int32_t label = 0; label < classes; ++label) {
        labels[label] = {real(scores[found.index * width_ + label]), label};
      }
      for (std::int64_t k = 0; k < std::min(layer_.classes_per_detection, classes); ++k) {
        std::iter_swap(labels + k, std::max_element(labels + k, labels + classes));
        write(buffers, i * layer_.classes_per_detection + k,
              {{found.box, labels[k].score}, labels[k].index});
      }
    }
    return count;
  }

  template <class Score>
  std::int64_t detect_by_class(const Buffers& buffers, const Score* scores) const {
    Detection* best = detections_.in(buffers);
    std::int64_t count = 0;
    for (std::int32_t label = 0; label < layer_.classes; ++label) {
      const std::int32_t picked =
          pick(buffers, std::min(layer_.most_per_class, layer_.most_detections),
               [&](std::int64_t box) { return real(scores[box * width_ + label]); });
      for (std::int32_t i = 0; i < picked; ++i) {
        const PickedBox& found = picks_.in(buffers)[i];
        std::int64_t place = count;
        for (; place > 0 && best[place - 1].pick.score < found.score; --place) {
          best[place] = best[place - 1];
        }
        best[place] = {found, label};
        count = std::min(count + 1, layer_.most_detections);
      }
    }
    for (std::int64_t i = 0; i < count; ++i) write(buffers, i, best[i]);
    return count;
  }

  static std::array<float, 4> read_row(const TensorType& type, const void* data, std::int64_t row) {
    std::array<float, 4> numbers{};
    std::int64_t i = row * type.shape[-1];
    for (float& number : numbers) {
      number = type.quant ? type.dequantizer()(load_integer(type.dtype, data, i))
                          : load_float(type.dtype, data, i);
      ++i;
    }
    return numbers;
  }

  Box decode(const Buffers& buffers, std::int64_t box) const {
    std::array<float, 4> code = read_row(codes_, buffers.input(0), box);
    for (std::size_t i = 0; i < code.size(); ++i) code[i] /= layer_.code_scales[i];
    const auto [anchor_y, anchor_x, height, width] = read_row(anchors_, buffers.input(2), box);
    const float y = code[0] * height + anchor_y;
    const float x = code[1] * width + anchor_x;
    const float half_height = 0.5F * math::exp(code[2]) * height;
    const float half_width = 0.5F * math::exp(code[3]) * width;
    return {y - half_height, x - half_width, y + half_height, x + half_width};
  }

  static void write(const Buffers& buffers, std::int64_t row, const Detection& detection) {
    std::memcpy(buffers.output<float>(0) + 4 * row, &detection.pick.box, sizeof(Box));
    buffers.output<float>(1)[row] = static_cast<float>(detection.label);
    buffers.output<float>(2)[row] = detection.pick.score;
  }

  DetectionPostProcess layer_;
  TensorType codes_;
  TensorType scores_;
  TensorType anchors_;
  Dequantize score_of_code_ = scores_.dequantizer();
  std::int64_t boxes_;
  std::int64_t width_;  // of a row of scores
  std::int64_t capacity_;
  bool keeps_codes_;
  Scratch<float> floats_;
  Scratch<Candidate> candidates_;
  Scratch<PickedBox> picks_;
  Scratch<Detection> detections_;
};

}  // namespace

KVANT_SETUP void DetectionPostProcess::fields(Fields& fields) {
  fields("classes", classes);
  fields("most_detections", most_detections);
  fields("classes_per_detection", classes_per_detection);
  fields("per_class", per_class);
  fields("most_per_class", most_per_class);
  fields("least_score", least_score);
  fields("overlap_limit", overlap_limit);
  fields("code_scales", code_scales);
}

KVANT_SETUP void DetectionPostProcess::infer(Operands& operands) {
  operands.expect(3, 3, 4);
  for (std::size_t i = 0; i < 3; ++i) {
    const Operand& input = operands.input(i);
    require(is_float(input.dtype) || input.quant.is_per_tensor(), "input ", i, " is ", input,
            "; expected floats, or codes with one scale");
  }
  for (const std::int64_t count : {classes, most_detections, classes_per_detection}) {
    require(count > 0 && count <= max_elements, "a number of classes or detections is ", count,
            "; expected 1 to ", max_elements);
  }
  require(code_scales.size() == 4, "it has ", code_scales.size(), " scales; expected 4");
  const Shape& codes = operands.input(0).shape;
  const Shape& scores = operands.input(1).shape;
  const Shape& anchors = operands.input(2).shape;
  require(codes.rank() == 3 && may_be_equal(codes[0], 1) && codes[2] >= 4 &&
              anchors == Shape{codes[1], 4} &&
              (may_be_equal(scores, {1, codes[1], classes}) ||
               may_be_equal(scores, {1, codes[1], classes + 1})),
          "its boxes ", codes, ", scores ", scores, " and anchors ", anchors,
          " do not fit one picture and ", classes, " classes");
  const std::int64_t capacity = most_detections * classes_per_detection;
  const Shape shapes[] = {{1, capacity, 4}, {1, capacity}, {1, capacity}, {1}};
  for (std::size_t i = 0; i < 4; ++i) {
    require(operands.output(i).dtype == DType::float32, "output ", i, " is ",
            operands.output(i).dtype, "; expected float32");
    operands.outputs[i].shape = shapes[i];
  }
}

KVANT_SETUP Kernel DetectionPostProcess::reference(const Operands& operands) const {
  Kernel kernel;
  kernel.run = Detector(*this, operands, kernel);
  return kernel;
}

}  // namespace kvant::core
