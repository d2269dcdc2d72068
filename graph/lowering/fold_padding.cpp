#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "layers/nn/convolution.h"
#include "layers/nn/pooling.h"
#include "layers/shape/pad.h"

namespace kvant::core {
namespace {

bool adds_zero_pixels(const Pad& pad) {
  const auto is_spatial = [](const Ints& counts) {
    return counts.size() > 2 && counts.front() == 0 && counts.back() == 0 &&
           *std::min_element(counts.begin(), counts.end()) == 0;
  };
  return pad.mode == Pad::Mode::constant && pad.value == 0 && is_spatial(pad.before) &&
         is_spatial(pad.after);
}

bool is_unpadded(const Window& window) {
  const Ints zeros(window.size.size(), 0);
  return window.pads_before == zeros && window.pads_after == zeros;
}

void widen(Window& window, const Pad& pad) {
  for (std::size_t i = 0; i < window.size.size(); ++i) {
    window.pads_before[i] += pad.before[i + 1];
    window.pads_after[i] += pad.after[i + 1];
  }
}

std::optional<Layer> with_padding(const Layer& layer, const Pad& pad) {
  if (const auto* convolution = layer.as<Convolution>()) {
    if (convolution->window.padding != Window::Padding::given) return std::nullopt;
    Convolution padded = *convolution;
    widen(padded.window, pad);
    return padded;
  }
  // A maximum ignores its own padding, but not zeros.
  const auto* pooling = layer.as<Pooling>();
  if (pooling == nullptr || pooling->kind != Pooling::Kind::average || pooling->round_up ||
      pooling->window.padding != Window::Padding::given ||
      (!pooling->count_padding && !is_unpadded(pooling->window))) {
    return std::nullopt;
  }
  Pooling padded = *pooling;
  padded.count_padding = true;
  widen(padded.window, pad);
  return padded;
}

}  // namespace

bool fold_padding(Graph& graph) {
  if (!contains<Pad>(graph)) return false;
  const UseDef use_def(graph);
  Sweep sweep(graph);
  return sweep.run([&](Node& node) {
    if (node.inputs.empty() || !graph.has_ranks(node)) return;
    const Node* before = use_def.producer(node.inputs[0]);
    const auto* pad = layer_of<Pad>(before, 1);
    if (pad == nullptr || !graph.has_ranks(*before) || !adds_zero_pixels(*pad) ||
        graph[before->inputs[0]].count() == 0)
      return;
    if (auto padded = with_padding(node.layer, *pad)) {
      node.layer = *padded;
      node.inputs[0] = before->inputs[0];
      sweep.note_change();
    }
  });
}

}  // namespace kvant::core
