#pragma once

#include "quantization/descent.h"

// Chooses how precisely a model is quantized, by measuring.
namespace kvant::core {

// What the quantizer aims for when it chooses: a cosine to float of about 0.995.
inline constexpr float default_target_db = 20;
// Below this, a cosine of about 0.95, a result is refused.
inline constexpr float default_floor_db = 10;

struct PrecisionChoice {
  Trial chosen;
  std::vector<Trial> rejected;  // whole schemes that fell short
};

// `whole` with these layers at another level.
Precision with_level(Precision whole, const std::vector<LayerCost>& layers, Level level);

// The cheapest levels that meet the target, given that `whole`, which is int8, does not. If none
// do, the best whole scheme.
PrecisionChoice choose_levels(const Trial& whole, const std::vector<LayerCost>& layers,
                              const QuantizeOptions& options, const Measure& measure,
                              std::int64_t samples);

// Fails if the trial is under the floor. `dynamic` measures that scheme, for the advice.
void require_floor(const Trial& trial, const QuantizeOptions& options,
                   const std::function<Agreement()>& dynamic);

}  // namespace kvant::core
