#pragma once

#include "quantization/options.h"

namespace kvant::core {

// How near a model's answer is to the float model's, at the output where it is furthest.
struct Agreement {
  std::string output;
  float snr_db = infinity;
  float cosine = 1;
};

// Such as "23.4 dB (cosine 0.998)".
std::string to_text(const Agreement& agreement);

// Infinite where there is no noise. The same on every machine.
float decibels(double signal, double noise);

// Judges quantized forms of one float graph, on an evenly spread part of the samples.
class AgreementMeter {
 public:
  // `graph` must outlive the meter.
  AgreementMeter(const Graph& graph, const QuantizeOptions& options);

  // The same samples. As they are read for the first time, the meter copies those that it keeps.
  Samples recording(const Samples& samples);
  std::int64_t samples() const { return std::ssize(kept_); }

  // `quantized` has the float graph's values under the same numbers.
  Agreement measure(const Graph& quantized);

 private:
  struct KeptSample {
    std::vector<Tensor> inputs;
    bool starts_sequence = false;
    std::vector<Tensor> expected;  // by answer
  };
  // One of the graph's outputs, or else an inner value.
  struct Answer {
    std::optional<std::size_t> output;
    ValueId value = no_value;
    std::string name;
  };

  void find_answers();
  void offer(const Samples& samples, std::int64_t index, const std::vector<Tensor>& inputs);
  using Observer = std::function<void(KeptSample&, std::size_t answer, std::span<const float>)>;
  void run(const Graph& graph, const Observer& observe);

  const Graph& graph_;
  const QuantizeOptions& options_;
  std::vector<Answer> answers_;
  std::vector<KeptSample> kept_;
  std::int64_t offered_ = 0;
  std::int64_t wanted_ = 1;
  std::int64_t room_ = 0;  // bytes
  bool has_new_sequence_ = false;
  bool has_expected_ = false;
};

}  // namespace kvant::core
