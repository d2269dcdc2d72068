#pragma once

#include "serialization/gguf/gguf_file.h"

namespace kvant::core::gguf {

// By pair of a head's elements: how far it turns from one position to the next.
struct RotaryTable {
  std::vector<float> frequencies;
  float gain = 1;  // of the turned elements

  RotaryTable(std::int64_t turned_elements, float base);
  // Stretches the table for a longer context, as the keys that start with `prefix` say.
  void apply_scaling(const GgufFile& file, const std::string& prefix);

 private:
  void apply_yarn(double factor, double trained_context);

  float base_;
};

}  // namespace kvant::core::gguf
