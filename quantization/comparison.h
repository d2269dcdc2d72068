#pragma once

#include "quantization/agreement.h"
#include "quantization/blame.h"

namespace kvant::core {

// How far a layer's output in one model is from that in another.
struct LayerDifference {
  std::string name;
  std::string kind;  // of the second model's layer, or "output"
  DType dtype = DType::float32;
  // The sums of the first model's squares, and of the squared differences.
  double signal = 0;
  double noise = 0;
  double values = 0;
  double clipped = 0;  // of the first model's values, those beyond the second's codes
  // Noise over signal, less the most of that among the compared layers that feed this one.
  double added_noise = 0;
  bool loses_most = false;

  float decibels() const;  // infinite where the two agree
  double clipped_share() const { return values > 0 ? clipped / values : 0; }
};

struct Comparison {
  std::vector<LayerDifference> layers;  // those that both models have, in running order
  std::vector<LayerDifference> outputs;
  std::vector<Agreement> answers;  // by output
  Blame blame;
};

// A model whose default is that entry.
std::shared_ptr<const Model> entry_as_model(const std::shared_ptr<const Model>& model,
                                            std::size_t entry);

// Layers are paired by the names of their outputs, or else by their own. Samples are floats, or
// have the first model's input types. The work draws on the first model's memory budget.
Comparison compare_models(const Model& reference, const Model& other, const Samples& samples,
                          const Settings& settings, const Progress& progress = {});

}  // namespace kvant::core
