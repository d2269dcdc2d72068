#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/kernels/pages.h"
#include "backends/cuda/steps/steps.h"

namespace kvant::core::cuda {
namespace {

constexpr std::int64_t most_copying_threads = 8192;
constexpr const char* misfit = "the tokens from that position do not fit the cache";

// `heads` is [tokens, heads, width].
PageUse use_of(const Operands& operands, const Shape& heads, const Shape& cache,
               std::size_t position) {
  return {.layout = {cache[1], heads[2]},
          .tokens = static_cast<std::uint32_t>(heads[0]),
          .heads = static_cast<std::uint32_t>(heads[1]),
          .capacity = static_cast<std::uint32_t>(cache[0] * PageLayout::tokens),
          .position_dtype =
              operands.has_input(position) ? operands.input(position).dtype : DType::int64};
}

Place input_or_null(StepBuilder& step, std::size_t index) {
  return step.operands().has_input(index) ? step.input(index) : Place{};
}

void launch_append(StepBuilder& step, bool starts_empty) {
  const Operands& operands = step.operands();
  const std::size_t keys = starts_empty ? 0 : 1;
  const auto quads = static_cast<std::uint32_t>(operands.output().bytes() / 16);
  step.launch(CopyPages{.quads = quads}, min<std::int64_t>(quads, most_copying_threads),
              {starts_empty ? Place{} : step.input(0), StepBuilder::output()});
  step.launch(WritePages{use_of(operands, operands.input(keys).shape, operands.output().shape, 3)},
              operands.input(keys).count(),
              {step.input(keys), step.input(keys + 1), input_or_null(step, 3),
               StepBuilder::output(), step.fault(misfit)});
}

void launch_paged_attention(StepBuilder& step, const PagedAttention& layer) {
  const Operands& operands = step.operands();
  PageUse use = use_of(operands, operands.input(0).shape, operands.input(1).shape, 2);
  use.window = static_cast<std::uint32_t>(min<std::int64_t>(layer.window, use.capacity));
  const std::int64_t rows = std::int64_t{use.tokens} * use.heads;
  const Place scores = step.scratch(rows * use.capacity * std::int64_t{sizeof(float)});
  const Place spans = step.scratch(rows * std::int64_t{sizeof(KeySpan)});
  step.launch(ScorePages{use, static_cast<std::uint32_t>(spans.index - scores.index)},
              rows * use.capacity,
              {step.input(0), step.input(1), input_or_null(step, 2), scores, step.fault(misfit)});
  step.launch(ShareOutScores{.capacity = use.capacity, .beta = layer.scale}, rows, {spans, scores});
  step.launch(SumPages{use}, operands.output().count(),
              {spans, scores, step.input(1), StepBuilder::output()});
}

}  // namespace

StepPlan plan_pages(const Layer& layer, const Operands& operands) {
  if (const auto* append = layer.as<AppendPages>())
    return [is_first = append->starts_empty](StepBuilder& step) { launch_append(step, is_first); };
  const auto* attention = layer.as<PagedAttention>();
  if (attention == nullptr) return {};
  const PagedAttentionSpec spec = attention->spec(operands);
  if (spec.tokens * spec.heads * spec.capacity > max_elements / 8) return {};
  return [copy = *attention](StepBuilder& step) { launch_paged_attention(step, copy); };
}

}  // namespace kvant::core::cuda
