#pragma once

#include "quantization/options.h"
#include "quantization/probe.h"

namespace kvant::core {

// How near a model's answer is to the float model's, at the output where it is furthest.
struct Agreement {
  std::string output;
  float snr_db = infinity;
  float cosine = 1;
  double noise = 0;                 // over the signal
  std::optional<float> same_best;   // for scores: the share of rows with the same highest one
  std::optional<float> divergence;  // for a language model: Kullback-Leibler's, in nats a token

  bool meets(float bound_db) const { return bound_db <= 0 || snr_db >= bound_db; }
};

// Such as "23.4 dB (cosine 0.998)".
std::string to_text(const Agreement& agreement);

// Gathers the agreement of one output over several samples.
class AgreementSums {
 public:
  explicit AgreementSums(std::string output) : output_(std::move(output)) {}

  void add(const Shape& shape, std::span<const float> expected, std::span<const float> actual);
  Agreement total() const;

 private:
  void add_row(std::span<const float> expected, std::span<const float> actual, bool is_token);

  std::string output_;
  double expected_ = 0;  // of squares, as are the next two
  double actual_ = 0;
  double noise_ = 0;
  double products_ = 0;
  double rows_ = 0;
  double same_rows_ = 0;
  std::optional<double> divergence_;
};

// Infinite where there is no noise. The same on every machine.
float decibels(double signal, double noise);

// Judges quantized forms of one float graph, on the samples that are held out, if there are any.
class AgreementMeter {
 public:
  // `graph` must outlive the meter.
  AgreementMeter(const Graph& graph, const QuantizeOptions& options);

  // The same samples. As they are read for the first time, the meter copies those that it keeps.
  Samples recording(const Samples& samples);
  std::int64_t samples() const { return std::ssize(kept_); }
  // Whether there were several, and none differed much from the first.
  bool saw_alike_samples() const { return offered_ > 1 && !saw_difference_; }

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
  void note_difference(const std::vector<Tensor>& inputs);
  using Observer = std::function<void(KeptSample&, std::size_t answer, Probe&)>;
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
  std::vector<std::vector<float>> first_sample_;
  bool saw_difference_ = false;
};

}  // namespace kvant::core
