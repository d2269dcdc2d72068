#include "quantization/agreement.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "graph/lowering/rewriting.h"
#include "layers/nn/recurrent.h"
#include "quantization/calibration.h"
#include "quantization/probe.h"
#include "tensor/math.h"

namespace kvant::core {
namespace {

constexpr std::int64_t most_kept_bytes = 32 << 20;

// For the kept inputs, and again for their outputs.
std::int64_t room_for_samples() {
  const auto budget = BudgetScope::current();
  return budget ? std::min(most_kept_bytes, budget->limit / 16) : most_kept_bytes;
}

std::string fixed_point(float number, int decimals) {
  char digits[64];
  return {digits,
          std::to_chars(digits, std::end(digits), number, std::chars_format::fixed, decimals).ptr};
}

// How far a value is downstream of the arithmetic that quantizing changes.
enum class Stage : std::uint8_t { untouched, computed, decided };

// A layer decides if it turns computed reals into places, truths or a list of detections. Those
// jump when two scores change places, so their distance from the float model's means little.
std::vector<Stage> find_stages(const Graph& graph) {
  std::vector<Stage> stages(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (node.layer.role() == Role::measures) continue;
    Stage stage = Stage::untouched;
    for (const ValueId id : node.inputs)
      stage = id == no_value ? stage : std::max(stage, stages[id]);
    const bool decides = !graph[node.outputs[0]].is_real() ||
                         (node.layer.role() == Role::opaque && node.outputs.size() > 1);
    if (gemm_options(node) != nullptr || node.layer.as<Recurrent>() != nullptr) {
      stage = Stage::computed;
    } else if (decides && stage == Stage::computed) {
      stage = Stage::decided;
    }
    for (const ValueId id : node.outputs) stages[id] = stage;
  }
  return stages;
}

// Of the sum of the exponentials.
double log_of_sum(std::span<const float> logits) {
  const float largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += math::exp_of_negative(logit - largest);
  return double{largest} + math::log(static_cast<float>(sum));
}

}  // namespace

std::string to_text(const Agreement& agreement) {
  if (agreement.snr_db == infinity) return "no difference";
  std::string more;
  if (agreement.divergence) more = ", divergence " + fixed_point(*agreement.divergence, 4);
  if (agreement.same_best) {
    more += text(", the same best ", agreement.divergence ? "token" : "class", " in ",
                 fixed_point(100 * *agreement.same_best, 1), "%");
  }
  return text(fixed_point(agreement.snr_db, 1), " dB (cosine ", fixed_point(agreement.cosine, 4),
              more, ")");
}

void AgreementSums::add(const Shape& shape, std::span<const float> expected,
                        std::span<const float> actual) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (!(magnitude(expected[i]) < largest_calibrated)) continue;
    const double x = expected[i];
    // What is missing or not finite is as wrong as can be.
    const double y = i < actual.size() && is_finite(actual[i]) ? actual[i] : largest_calibrated;
    expected_ += x * x;
    actual_ += y * y;
    noise_ += (y - x) * (y - x);
    products_ += x * y;
  }
  if (shape.rank() == 0 || shape[-1] < 2 || actual.size() != expected.size()) return;
  const bool has_tokens = shape.rank() == 3 && output_ == "logits";
  if (!has_tokens && shape.rank() > 2 && shape.count(1, shape.rank() - 1) != 1) return;
  const auto length = static_cast<std::size_t>(shape[-1]);
  for (std::size_t at = 0; at < expected.size(); at += length)
    add_row(expected.subspan(at, length), actual.subspan(at, length), has_tokens);
}

void AgreementSums::add_row(std::span<const float> expected, std::span<const float> actual,
                            bool is_token) {
  const auto best = [](auto row) { return std::ranges::max_element(row) - row.begin(); };
  ++rows_;
  same_rows_ += best(expected) == best(actual) ? 1 : 0;
  if (!is_token) return;
  const double expected_log = log_of_sum(expected);
  const double actual_log = log_of_sum(actual);
  double sum = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double log = expected[i] - expected_log;
    const float chance = math::exp(static_cast<float>(log));
    if (chance > 0) sum += chance * (log - (actual[i] - actual_log));
  }
  divergence_ = divergence_.value_or(0) + sum;
}

Agreement AgreementSums::total() const {
  // An output that is always zero has no signal to lose.
  if (!(expected_ > 0)) return {output_};
  Agreement agreement{
      output_, decibels(expected_, noise_),
      actual_ > 0 ? static_cast<float>(products_ / std::sqrt(expected_ * actual_)) : 0,
      noise_ / expected_};
  if (rows_ > 0) agreement.same_best = static_cast<float>(same_rows_ / rows_);
  if (divergence_) agreement.divergence = static_cast<float>(*divergence_ / rows_);
  return agreement;
}

float decibels(double signal, double noise) {
  constexpr float per_natural_log = 4.34294482F;  // 10 / ln 10
  return noise == 0 ? infinity : per_natural_log * math::log(static_cast<float>(signal / noise));
}

AgreementMeter::AgreementMeter(const Graph& graph, const QuantizeOptions& options)
    : graph_(graph), options_(options), room_(room_for_samples()) {
  find_answers();
}

// The real outputs; and for those that come of a decision, the reals that it was made from.
void AgreementMeter::find_answers() {
  const std::vector<Stage> stages = find_stages(graph_);
  std::vector<bool> leads_to_output(graph_.values.size());
  for (std::size_t i = 0; i < graph_.outputs.size(); ++i) {
    const Port& port = graph_.outputs[i];
    if (stages[port.value] == Stage::decided) {
      leads_to_output[port.value] = true;
    } else if (graph_[port.value].is_real()) {
      answers_.push_back({i, port.value, port.name});
    }
  }
  for (std::size_t index = graph_.nodes.size(); index-- > 0;) {
    const Node& node = graph_.nodes[index];
    const auto leads = [&](ValueId id) { return leads_to_output[id]; };
    if (std::none_of(node.outputs.begin(), node.outputs.end(), leads)) continue;
    if (stages[node.outputs[0]] == Stage::decided) {
      for (const ValueId id : node.inputs) {
        if (id != no_value && stages[id] != Stage::untouched) leads_to_output[id] = true;
      }
    } else {
      for (const ValueId id : node.outputs) {
        if (leads(id) && graph_[id].is_real()) answers_.push_back({{}, id, graph_[id].name});
      }
    }
  }
}

Samples AgreementMeter::recording(const Samples& samples) {
  Samples recorded = samples;
  recorded.read = [this, samples](std::int64_t index) {
    std::vector<Tensor> inputs = samples.read(index);
    if (index == offered_) offer(samples, offered_++, inputs);
    return inputs;
  };
  return recorded;
}

void AgreementMeter::note_difference(const std::vector<Tensor>& inputs) {
  for (std::size_t i = 0; i < inputs.size() && !saw_difference_; ++i) {
    std::vector<float> floats = inputs[i].to_floats();
    if (first_sample_.size() == i) {
      first_sample_.push_back(std::move(floats));
      continue;
    }
    AgreementSums sums("");
    sums.add({}, floats, first_sample_[i]);
    sums.add({}, first_sample_[i], floats);
    saw_difference_ = !sums.total().meets(40);
  }
}

void AgreementMeter::offer(const Samples& samples, std::int64_t index,
                           const std::vector<Tensor>& inputs) {
  note_difference(inputs);
  std::int64_t bytes = 1;
  for (const Tensor& input : inputs) bytes += std::ssize(input.bytes().span());
  if (index == 0) wanted_ = clamped<std::int64_t>(room_ / bytes, 1, samples.count);
  has_new_sequence_ = has_new_sequence_ || samples.starts_sequence_at(index);
  const bool may_judge =
      samples.count < fewest_samples_to_judge || is_held_out(index, samples.count);
  const bool is_due = index * wanted_ >= std::ssize(kept_) * samples.count;
  if (!may_judge || !is_due || (!kept_.empty() && bytes > room_)) return;
  room_ -= bytes;
  KeptSample& kept = kept_.emplace_back();
  kept.starts_sequence = std::exchange(has_new_sequence_, false);
  // An app may fill the same tensors again.
  for (const Tensor& input : inputs) {
    kept.inputs.emplace_back(input.dtype(), input.shape(),
                             Bytes::copy_of(input.data(), input.bytes().size()));
  }
}

void AgreementMeter::run(const Graph& graph, const Observer& observe) {
  ValueIds watched;
  for (const Answer& answer : answers_) {
    watched.push_back(answer.output ? graph.outputs[*answer.output].value : answer.value);
  }
  Probe probe(graph, watched, options_.settings);
  for (std::size_t index = 0; index < kept_.size(); ++index) {
    if (kept_[index].starts_sequence) probe.reset();
    probe.run(encoded_for(kept_[index].inputs, graph_, graph));
    for (std::size_t i = 0; i < watched.size(); ++i) observe(kept_[index], i, probe);
    if (options_.progress) options_.progress(static_cast<std::int64_t>(index) + 1, samples());
  }
}

Agreement AgreementMeter::measure(const Graph& quantized) {
  if (answers_.empty()) return {};
  if (!std::exchange(has_expected_, true)) {
    std::int64_t room = room_for_samples();
    run(graph_, [&](KeptSample& sample, std::size_t answer, Probe& probe) {
      if (room < 0 && sample.expected.empty()) return;  // large outputs leave room for fewer
      const std::span<const float> floats = probe.floats(answer);
      room -= static_cast<std::int64_t>(floats.size_bytes());
      sample.expected.emplace_back(DType::float32, probe.type(answer).shape,
                                   Bytes::copy_of(floats.data(), floats.size_bytes()));
    });
    std::erase_if(kept_, [](const KeptSample& sample) { return sample.expected.empty(); });
  }
  std::vector<AgreementSums> sums;
  sums.reserve(answers_.size());
  for (const Answer& answer : answers_) sums.emplace_back(answer.name);
  run(quantized, [&](KeptSample& sample, std::size_t answer, Probe& probe) {
    const Tensor& expected = sample.expected[answer];
    sums[answer].add(expected.shape(),
                     {expected.data<float>(), static_cast<std::size_t>(expected.count())},
                     probe.floats(answer));
  });
  Agreement worst;
  for (const AgreementSums& sum : sums) {
    if (Agreement one = sum.total(); one.snr_db < worst.snr_db) worst = std::move(one);
  }
  return worst;
}

}  // namespace kvant::core
