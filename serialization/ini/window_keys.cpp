#include "serialization/ini/window_keys.h"

#include "base/limits.h"

namespace kvant::core::ini {
namespace {

void read_padding(std::string_view value, std::size_t rank, Window& window) {
  if (value[0] > '9') {
    const Words words = rank == 1 ? Words{"valid", "same", "causal"} : Words{"valid", "same"};
    const std::string_view word = words[choose("value", value, words)];
    if (word == "same") window.padding = Window::Padding::same;
    if (word == "causal") window.pads_before = {0, (window.size[1] - 1) * window.dilations[1]};
    return;
  }
  const Ints pads = parse_integers(value, ',', 0, max_elements);
  if (rank == 1) {
    require(pads.size() <= 2, "it has ", pads.size(), " values; expected one, or left,right");
    window.pads_before = {0, pads.front()};
    window.pads_after = {0, pads.back()};
  } else if (pads.size() == 4) {
    window.pads_before = {pads[0], pads[2]};
    window.pads_after = {pads[1], pads[3]};
  } else {
    require(pads.size() <= 2, "it has ", pads.size(),
            " values; expected one, or h,w or top,bottom,left,right");
    window.pads_before = window.pads_after = {pads.front(), pads.back()};
  }
}

}  // namespace

Window read_window(const Keys& keys, std::string_view size_key, std::size_t rank) {
  const auto pair = [&](std::string_view key, bool is_optional) {
    Ints sizes = is_optional && !keys.has(key) ? Ints(rank, 1) : keys.sizes(key, rank);
    sizes.insert(sizes.begin(), 2 - rank, 1);
    return sizes;
  };
  Window window{pair(size_key, false), pair("stride", true), pair("dilation", true)};
  if (keys.has("padding")) {
    keys.read("padding", [&](std::string_view value) { read_padding(value, rank, window); });
  }
  return window;
}

}  // namespace kvant::core::ini
