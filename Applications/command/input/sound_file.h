#pragma once

#include <vector>

#include "base/bytes.h"

namespace kvant::core::command {

struct Sound {
  int rate = 0;
  int channels = 0;
  std::vector<float> samples;  // from -1 to 1, with the channels interleaved
};

// By its first bytes alone.
bool looks_like_sound(const Bytes& file);
Sound decode_sound(const Bytes& file);

}  // namespace kvant::core::command
