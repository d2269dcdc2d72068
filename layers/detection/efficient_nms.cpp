#include "base/limits.h"
#include "layers/core/float_kernel.h"
#include "layers/detection/detection.h"
#include "layers/detection/suppression.h"

namespace kvant::core {
namespace {

// `anchor` may be null.
Box corners_from(const float* numbers, const float* anchor, bool centred) {
  const auto listed = [](const float* four) { return Box{four[0], four[1], four[2], four[3]}; };
  if (!centred) {
    if (anchor == nullptr) return listed(numbers);
    const Box a = listed(numbers).upright();
    const Box b = listed(anchor).upright();
    return {a.top + b.top, a.left + b.left, a.bottom + b.bottom, a.right + b.right};
  }
  const auto centre = [&](int i) {
    return anchor == nullptr ? numbers[i] : numbers[i] * anchor[i + 2] + anchor[i];
  };
  const auto half = [&](int i) {
    return (anchor == nullptr ? numbers[i + 2] : math::exp(numbers[i + 2]) * anchor[i + 2]) / 2;
  };
  return {centre(0) - half(0), centre(1) - half(1), centre(0) + half(0), centre(1) + half(1)};
}

}  // namespace

void EfficientNms::fields(Fields& fields) {
  fields("most_detections", most_detections);
  fields("least_score", least_score);
  fields("overlap_limit", overlap_limit);
  fields("background_class", background_class);
  fields("centred", centred);
  fields("across_classes", across_classes);
}

void EfficientNms::infer(Operands& operands) {
  operands.expect(2, 3, 4);
  const Operand& boxes = operands.input(0);
  const Operand& scores = operands.input(1);
  const Shape& listed = scores.shape;
  require(scores.is_real() && (listed.rank() == 3 || (listed.rank() == 4 && listed[3] == 1)),
          "its scores are ", scores, "; expected real [batch, boxes, classes]");
  const auto fits = [](const Operand& operand, const Ints& dims) {
    return operand.is_real() && may_be_equal(operand.shape, Shape::partial(dims));
  };
  require(fits(boxes, {listed[0], listed[1], 4}) || fits(boxes, {listed[0], listed[1], 1, 4}) ||
              fits(boxes, {listed[0], listed[1], listed[2], 4}),
          "its boxes ", boxes, " do not go with its scores ", listed);
  if (operands.has_input(2)) {
    const Operand& anchors = operands.input(2);
    require(fits(anchors, {1, listed[1], 4}) || fits(anchors, {listed[0], listed[1], 4}),
            "its anchors ", anchors, " do not go with its scores ", listed);
  }
  require(most_detections > 0 && most_detections <= max_elements, "it keeps ", most_detections,
          " boxes; expected a positive number");
  const Ints shapes[] = {{listed[0], 1},
                         {listed[0], most_detections, 4},
                         {listed[0], most_detections},
                         {listed[0], most_detections}};
  for (std::size_t i = 0; i < 4; ++i) {
    const DType dtype = i == 0 || i == 3 ? DType::int32 : DType::float32;
    require(operands.output(i).same_encoding({dtype}), "output ", i, " must be plain ", dtype);
    operands.outputs[i].shape = Shape::partial(shapes[i]);
  }
}

Kernel EfficientNms::reference(const Operands& operands) const {
  const Shape& listed = operands.input(1).shape;
  const std::int64_t batch = listed[0];
  const std::int64_t boxes = listed[1];
  const std::int64_t classes = listed[2];
  const bool shares_boxes = operands.input(0).count() == batch * boxes * 4;
  const bool has_anchors = operands.has_input(2);
  const std::int64_t anchor_stride = has_anchors && operands.input(2).shape[0] > 1 ? boxes : 0;
  Kernel kernel;
  const auto candidates = kernel.reserve<Candidate>(boxes * classes);
  const auto picks = kernel.reserve<Box>(most_detections);
  kernel.run = [=, *this](const Buffers& buffers) {
    for (std::int64_t item = 0; item < batch; ++item) {
      const float* scores = buffers.input<float>(1) + item * boxes * classes;
      float* kept_boxes = buffers.output<float>(1) + item * most_detections * 4;
      float* kept_scores = buffers.output<float>(2) + item * most_detections;
      auto* kept_classes = buffers.output<std::int32_t>(3) + item * most_detections;
      std::fill_n(kept_boxes, most_detections * 4, 0.0F);
      std::fill_n(kept_scores, most_detections, 0.0F);
      std::fill_n(kept_classes, most_detections, 0);
      Candidate* first = candidates.in(buffers);
      Candidate* end = first;
      for (std::int32_t i = 0; i < boxes * classes; ++i) {
        if (scores[i] >= least_score && i % classes != background_class) *end++ = {scores[i], i};
      }
      std::make_heap(first, end);
      std::int32_t count = 0;
      while (end != first && count < most_detections && !is_cancelled()) {
        std::pop_heap(first, end--);
        const std::int64_t box = end->index / classes;
        const auto label = static_cast<std::int32_t>(end->index % classes);
        const std::int64_t row =
            shares_boxes ? item * boxes + box : item * boxes * classes + end->index;
        const Box corners = corners_from(
            buffers.input<float>(0) + 4 * row,
            has_anchors ? buffers.input<float>(2) + 4 * (item * anchor_stride + box) : nullptr,
            centred);
        const Box next = picks.in(buffers)[count] = corners.upright();
        bool survives = true;
        for (std::int32_t i = 0; i < count && survives; ++i) {
          const bool competes = across_classes || kept_classes[i] == label;
          survives = !(competes && next.overlap(picks.in(buffers)[i]) >= overlap_limit);
        }
        if (!survives) continue;
        for (const float side : {corners.top, corners.left, corners.bottom, corners.right})
          *kept_boxes++ = side;
        kept_scores[count] = end->score;
        kept_classes[count++] = label;
      }
      buffers.output<std::int32_t>(0)[item] = count;
    }
  };
  Operands staged = operands;
  for (Operand& output : staged.outputs) output.dtype = DType::float32;  // so written directly
  return float_kernel(staged, kernel);
}

}  // namespace kvant::core
