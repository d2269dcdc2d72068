#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// One of each layer that a file may hold, with default attributes.
const std::vector<Layer>& layer_list();
std::optional<Layer> layer_named(std::string_view name);

}  // namespace kvant::core
