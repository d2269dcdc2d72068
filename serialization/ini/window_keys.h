#pragma once

#include "layers/nn/window.h"
#include "serialization/ini/keys.h"

namespace kvant::core::ini {

// The window over H and W that `size_key`, stride, dilation and padding describe. With a `rank`
// of 1 they speak of W alone.
Window read_window(const Keys& keys, std::string_view size_key, std::size_t rank);

}  // namespace kvant::core::ini
