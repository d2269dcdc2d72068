#pragma once

#include "serialization/ini/keys.h"

namespace kvant::core::ini {

// How the sections of a model are linked. Layers are counted in the order of the file.
struct Network {
  using Places = std::vector<std::size_t>;

  std::vector<Keys> layers;
  std::vector<Places> sources;  // by layer: those that it reads; none for an input
  Places order;                 // NNTrainer's: that of the weights, and one in which they can run
  Places inputs;
  Places outputs;

  Network(std::vector<Keys> layer_sections, const Keys& model);
};

}  // namespace kvant::core::ini
