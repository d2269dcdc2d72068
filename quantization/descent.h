#pragma once

#include <array>

#include "quantization/agreement.h"

// Finds the layers that can bear less precision, by measuring them among the others.
namespace kvant::core {

// Of one layer, from the most precise.
enum class Level : std::uint8_t {
  floats,
  weights,  // int8 weights, float activations
  dynamic,  // and the input is quantized while running
  scheme,   // as the model's scheme says
};

struct Precision {
  ModelScheme scheme = ModelScheme::int8;
  std::vector<Level> levels;  // by node
};

struct Trial {
  Precision precision;
  Agreement agreement;
};

using Measure = std::function<Agreement(const Precision&)>;

// A layer whose level may be chosen, and the time that each would take, in float multiply-adds.
struct LayerCost {
  std::size_t node = 0;
  std::array<double, 4> by_level{};

  double at(Level level) const { return by_level[static_cast<int>(level)]; }
};

double total_cost(const std::vector<LayerCost>& layers, const Precision& precision);

class Descent {
 public:
  // Layers that together lost too much, and the noise that they added at the outputs.
  struct Refusal {
    std::vector<const LayerCost*> layers;
    double added_noise = 0;
  };

  // `start` meets the target. `layers` are in running order, and outlive the descent.
  Descent(Trial start, const std::vector<LayerCost>& layers, float target_db, Measure measure);

  // Moves to `level` as much of the cost as the target allows, in a number of trials that follows
  // from the model's size. Returns the rest, the noisiest first.
  std::vector<Refusal> lower_to(Level level, std::int64_t samples);
  const Trial& result() const { return current_; }

 private:
  double saving(const Refusal& run, Level level) const;
  Trial try_lowering(const Refusal& run, Level level) const;

  Trial current_;
  const std::vector<LayerCost>& layers_;
  float target_db_;
  Measure measure_;
};

}  // namespace kvant::core
