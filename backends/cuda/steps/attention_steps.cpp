#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/steps/describe.h"
#include "backends/cuda/steps/steps.h"

namespace kvant::core::cuda {
namespace {

void launch_attention(StepBuilder& step, const AttentionSpec& spec) {
  const auto optional = [&](std::size_t index) {
    return step.operands().has_input(index) ? step.input(index) : Place{};
  };
  const Place mask = optional(Attention::mask_input);
  const Place spans = step.scratch(spec.rows * std::int64_t{sizeof(KeySpan)});
  const Place scores = step.scratch(spec.rows * spec.capacity * std::int64_t{sizeof(float)});
  step.launch(
      FindKeySpans{.spec = spec}, spec.rows,
      {mask, optional(Attention::lengths_input), optional(Attention::positions_input), spans});
  step.launch(ScoreKeys{.spec = spec, .capacity = Divisor(spec.capacity)},
              spec.rows * spec.capacity, {step.input(0), step.input(1), mask, spans, scores});
  step.launch(
      ShareOutScores{.capacity = static_cast<std::uint32_t>(spec.capacity), .beta = spec.beta},
      spec.rows, {spans, scores});
  step.launch(SumValues{.spec = spec, .value_width = Divisor(spec.value_width)},
              spec.rows * spec.value_width, {spans, scores, step.input(2), StepBuilder::output()});
}

void launch_rotary_embedding(StepBuilder& step, const RotarySpec& spec) {
  const Shape& x = step.operands().input(0).shape;
  const Walk angles =
      walk_of(x.with(x.rank() - 1, 1).dims(), RotaryEmbedding::table_strides(step.operands()));
  step.launch(TurnPairs{.spec = spec, .length = Divisor(spec.length), .angles = angles}, x.count(),
              {step.input(0), step.input(1), step.input(2), StepBuilder::output()});
}

}  // namespace

StepPlan plan_attention(const Layer& layer, const Operands& operands) {
  if (const auto* rotary = layer.as<RotaryEmbedding>()) {
    return
        [spec = rotary->spec(operands)](StepBuilder& step) { launch_rotary_embedding(step, spec); };
  }
  const auto* attention = layer.as<Attention>();
  if (attention == nullptr) return {};
  const AttentionSpec spec = attention->spec(operands);
  if (spec.rows * spec.capacity > max_elements) return {};
  return [spec](StepBuilder& step) { launch_attention(step, spec); };
}

}  // namespace kvant::core::cuda
