#pragma once

#include "quantization/agreement.h"

// Chooses how precisely a model is quantized, by measuring.
namespace kvant::core {

// What the quantizer aims for when it chooses: a cosine to float of about 0.995.
inline constexpr float default_target_db = 20;
// Below this, a cosine of about 0.95, a result is refused.
inline constexpr float default_floor_db = 10;

struct Precision {
  ModelScheme scheme = ModelScheme::int8;
  std::vector<bool> quantized;  // by node
};

struct Trial {
  Precision precision;
  Agreement agreement;
};

struct PrecisionChoice {
  Trial chosen;
  std::vector<Trial> rejected;  // whole schemes that fell short
};

using Measure = std::function<Agreement(const Precision&)>;

// The options' scheme; or else the fastest that meets the target, if need be with some layers left
// in float. Fails if the result is under the floor. `eligible` is by node, and `weighted` lists the
// nodes that have weights, in order.
PrecisionChoice choose_precision(const std::vector<bool>& eligible,
                                 const std::vector<std::size_t>& weighted,
                                 const QuantizeOptions& options, const Measure& measure);

}  // namespace kvant::core
