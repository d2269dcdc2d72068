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

constexpr std::int64_t most_kept_samples = 64;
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

struct Sums {
  double expected = 0;  // of squares, as are the next two
  double actual = 0;
  double noise = 0;
  double products = 0;

  void add(std::span<const float> expected_floats, std::span<const float> actual_floats) {
    for (std::size_t i = 0; i < expected_floats.size(); ++i) {
      if (!(magnitude(expected_floats[i]) < largest_calibrated)) continue;
      const double x = expected_floats[i];
      // What is missing or not finite is as wrong as can be.
      const bool is_there = i < actual_floats.size() && is_finite(actual_floats[i]);
      const double y = is_there ? actual_floats[i] : largest_calibrated;
      expected += x * x;
      actual += y * y;
      noise += (y - x) * (y - x);
      products += x * y;
    }
  }
  float cosine() const {
    return actual > 0 ? static_cast<float>(products / std::sqrt(expected * actual)) : 0;
  }
};

}  // namespace

std::string to_text(const Agreement& agreement) {
  if (agreement.snr_db == infinity) return "no difference";
  return text(fixed_point(agreement.snr_db, 1), " dB (cosine ", fixed_point(agreement.cosine, 4),
              ")");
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

void AgreementMeter::offer(const Samples& samples, std::int64_t index,
                           const std::vector<Tensor>& inputs) {
  std::int64_t bytes = 1;
  for (const Tensor& input : inputs) bytes += std::ssize(input.bytes().span());
  if (index == 0) wanted_ = clamped<std::int64_t>(room_ / bytes, 1, most_kept_samples);
  has_new_sequence_ = has_new_sequence_ || samples.starts_sequence_at(index);
  const bool is_due = index * wanted_ >= std::ssize(kept_) * samples.count;
  if (!is_due || (index > 0 && bytes > room_)) return;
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
    for (std::size_t i = 0; i < watched.size(); ++i) observe(kept_[index], i, probe.floats(i));
    if (options_.progress) options_.progress(static_cast<std::int64_t>(index) + 1, samples());
  }
}

Agreement AgreementMeter::measure(const Graph& quantized) {
  if (answers_.empty()) return {};
  if (!std::exchange(has_expected_, true)) {
    std::int64_t room = room_for_samples();
    run(graph_, [&](KeptSample& sample, std::size_t /*answer*/, std::span<const float> floats) {
      if (room < 0 && sample.expected.empty()) return;  // large outputs leave room for fewer
      room -= static_cast<std::int64_t>(floats.size_bytes());
      sample.expected.emplace_back(DType::float32, Shape{std::ssize(floats)},
                                   Bytes::copy_of(floats.data(), floats.size_bytes()));
    });
    std::erase_if(kept_, [](const KeptSample& sample) { return sample.expected.empty(); });
  }
  std::vector<Sums> sums(answers_.size());
  run(quantized, [&](KeptSample& sample, std::size_t answer, std::span<const float> floats) {
    const Tensor& expected = sample.expected[answer];
    sums[answer].add({expected.data<float>(), static_cast<std::size_t>(expected.count())}, floats);
  });
  Agreement worst;
  for (std::size_t i = 0; i < sums.size(); ++i) {
    const float snr_db = decibels(sums[i].expected, sums[i].noise);
    // An output that is always zero has no signal to lose.
    if (sums[i].expected > 0 && snr_db < worst.snr_db)
      worst = {answers_[i].name, snr_db, sums[i].cosine()};
  }
  return worst;
}

}  // namespace kvant::core
