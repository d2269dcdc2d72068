#pragma once

#include "quantization/weights.h"

namespace kvant::core {

bool is_quantized_already(const Graph& whole);

// Makes quantized forms of one graph, from one calibration.
class QuantizedForms {
 public:
  // `options` must outlive it.
  QuantizedForms(Graph graph, const QuantizeOptions& options);

  const Graph& graph() const { return graph_; }
  bool is_needless() const { return weights_.nodes().empty() && is_quantized_already(graph_); }
  std::vector<std::size_t> weighted_nodes() const { return weights_.nodes(); }
  // With every layer that is not kept in float.
  Precision whole(ModelScheme scheme) const;

  // Reads each sample at least once.
  void calibrate_on(const Samples& samples);
  // Takes the ranges of a quantized graph's codes for the values of the same names.
  void adopt_ranges(const Graph& other);
  // From a fixed table, so that the choice is the same on every machine.
  std::vector<LayerCost> costs(ModelScheme scheme) const;

  // For judging, its ranges owe nothing to the samples that are held out.
  Graph quantized(const Precision& precision, bool for_judging = false) const;

 private:
  const QuantizeOptions& options_;
  Graph graph_;
  std::vector<bool> varies_;
  std::vector<bool> eligible_;
  WeightQuantizer weights_;
  Calibration calibration_;
};

}  // namespace kvant::core
