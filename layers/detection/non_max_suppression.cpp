#include "base/limits.h"
#include "layers/core/float_kernel.h"
#include "layers/detection/detection.h"
#include "layers/detection/suppression.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

Box box_from(const float* numbers, bool centred) {
  const float a = numbers[0];
  const float b = numbers[1];
  const float c = numbers[2];
  const float d = numbers[3];
  if (centred) return {b - d / 2, a - c / 2, b + d / 2, a + c / 2};
  return Box{a, b, c, d}.upright();
}

// An optional scalar may also be given as an empty tensor.
struct OptionalScalar {
  std::size_t index;
  bool given;

  OptionalScalar(const Operands& operands, std::size_t input)
      : index(input), given(operands.has_input(input) && operands.input(input).count() == 1) {}
  float value_or(const Buffers& buffers, float usual) const {
    return given ? *buffers.input<float>(index) : usual;
  }
};

}  // namespace

KVANT_SETUP void NonMaxSuppression::fields(Fields& fields) {
  fields("most_per_class", most_per_class);
  fields("centred", centred);
  fields("skips_at_limit", skips_at_limit);
  fields("full_capacity", full_capacity);
}

KVANT_SETUP void NonMaxSuppression::infer(Operands& operands) {
  operands.expect(2, 6, operands.outputs.size() > 2 ? 3 : 2);
  if (operands.has_input(2) && operands.input(2).count() == 0) operands.inputs[2].reset();
  const bool is_computed = operands.lacks_value(2);
  if (!is_computed) operands.absorb(2, "its number of boxes to keep", most_per_class);
  const Operand& boxes = operands.input(0);
  const Operand& scores = operands.input(1);
  require(boxes.is_real() && scores.is_real() && scores.shape.rank() == 3 &&
              may_be_equal(boxes.shape, Shape::partial({scores.shape[0], scores.shape[2], 4})),
          "its boxes are ", boxes, " and its scores ", scores,
          "; expected real [batch, boxes, 4] and [batch, classes, boxes]");
  for (std::size_t i = 3; i < operands.inputs.size(); ++i) {
    if (!operands.has_input(i)) continue;
    require(operands.input(i).is_real() && operands.input(i).count() <= 1, "input ", i, " is ",
            operands.input(i), "; expected one real number");
  }
  const bool has_most = !full_capacity && is_known(scores.shape[2]);
  most_per_class =
      std::clamp<std::int64_t>(most_per_class, 0, has_most ? scores.shape[2] : max_elements);
  const std::int64_t capacity = scores.shape.is_known() && !is_computed
                                    ? scores.shape.count(0, 2) * most_per_class
                                    : unknown_size;
  const Shape shapes[] = {Shape::partial({capacity, 3}), {}, Shape::partial({capacity})};
  for (std::size_t i = 0; i < operands.outputs.size(); ++i) {
    Operand& output = operands.outputs[i];
    const bool is_index = output.dtype == DType::int32 || output.dtype == DType::int64;
    require(!output.quant && (i == 2 ? output.dtype == DType::float32 : is_index), "output ", i,
            " is ", output.dtype, "; expected ", i == 2 ? "float32" : "plain int32 or int64");
    output.shape = shapes[i];
  }
}

KVANT_SETUP Kernel NonMaxSuppression::reference(const Operands& operands) const {
  const Shape& scores = operands.input(1).shape;
  const std::int64_t lists = scores.count() > 0 ? scores.count(0, 2) : 0;
  const std::int64_t classes = scores[1];
  const std::int64_t boxes = scores[2];
  const OptionalScalar overlap_limit(operands, 3);
  const OptionalScalar score_floor(operands, 4);
  const OptionalScalar sigma(operands, 5);
  const std::vector<TensorType> outputs(operands.outputs.begin(), operands.outputs.end());
  Kernel kernel;
  const auto candidates = kernel.reserve<Candidate>(boxes);
  const auto picks = kernel.reserve<PickedBox>(min(most_per_class, boxes));
  kernel.run = [=, *this](const Buffers& buffers) {
    const Suppression suppression{most_per_class, overlap_limit.value_or(buffers, 0),
                                  skips_at_limit, sigma.value_or(buffers, 0),
                                  score_floor.value_or(buffers, -infinity)};
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      std::memset(buffers.output(i), 0, outputs[i].bytes());
    }
    std::int64_t rows = 0;
    for (std::int64_t list = 0; list < lists; ++list) {
      const float* score = buffers.input<float>(1) + list * boxes;
      const float* corners = buffers.input<float>(0) + list / classes * boxes * 4;
      Candidate* end = candidates.in(buffers);
      for (std::int32_t i = 0; i < boxes; ++i) {
        if (score[i] > suppression.score_floor) *end++ = {score[i], i};
      }
      const std::int32_t count =
          suppression.run(candidates.in(buffers), end, picks.in(buffers),
                          [&](std::int64_t i) { return box_from(corners + 4 * i, centred); });
      for (std::int32_t i = 0; i < count; ++i, ++rows) {
        const PickedBox& pick = picks.in(buffers)[i];
        std::int64_t column = 3 * rows;
        for (const std::int64_t number :
             {list / classes, list % classes, std::int64_t{pick.index}}) {
          store_integer(outputs[0].dtype, buffers.output(), column++, number);
        }
        if (outputs.size() > 2) buffers.output<float>(2)[rows] = pick.score;
      }
    }
    store_integer(outputs[1].dtype, buffers.output(1), 0, rows);
  };
  Operands staged = operands;
  for (Operand& output : staged.outputs) output.dtype = DType::float32;  // so written directly
  return float_kernel(staged, kernel);
}

}  // namespace kvant::core
