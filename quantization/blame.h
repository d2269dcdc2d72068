#pragma once

#include "quantization/samples.h"
#include "runtime/model.h"
#include "runtime/settings.h"

namespace kvant::core {

struct Blame {
  std::vector<std::string> layers;  // to keep in float, the costliest first
  float gain_db = 0;                // at the worst output, if all of them are
};

// Quantizes `reference` again as `other` was, with its scheme and its ranges, and measures which
// layers must be restored to take seven eighths of the noise away. Empty unless `reference` is a
// float model and `other` a quantized one.
Blame find_blame(const Model& reference, const Model& other, const Samples& samples,
                 const Settings& settings, const Progress& progress);

}  // namespace kvant::core
