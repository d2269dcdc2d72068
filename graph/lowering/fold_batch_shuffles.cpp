#include "graph/lowering/passes.h"
#include "graph/use_def.h"
#include "layers/nn/convolution.h"
#include "layers/shape/block_shuffle.h"

namespace kvant::core {
namespace {

// Dynamic quantization goes by items of the batch, so it would see other ranges.
bool can_dilate(const Convolution& convolution, const Ints& block) {
  const Window& window = convolution.window;
  const Ints ones(block.size(), 1);
  const Ints zeros(block.size(), 0);
  return window.strides == ones && window.dilations == ones && window.pads_before == zeros &&
         window.pads_after == zeros && convolution.options.dynamic == GemmOptions::Dynamic::off;
}

}  // namespace

bool fold_batch_shuffles(Graph& graph) {
  const UseDef use_def(graph);
  bool folded = false;
  for (Node& last : graph.nodes) {
    const auto* gathering = last.layer.as<BatchShuffle>();
    if (gathering == nullptr || !gathering->to_space || !graph.has_ranks(last)) continue;
    const auto* convolution = use_def.produced_by<Convolution>(last.inputs[0]);
    if (convolution == nullptr || use_def.only_reader(last.inputs[0]) != &last ||
        !can_dilate(*convolution, gathering->block)) {
      continue;
    }
    const Node& middle = *use_def.producer(last.inputs[0]);
    const auto* spreading = use_def.produced_by<BatchShuffle>(middle.inputs[0]);
    if (spreading == nullptr || spreading->to_space || spreading->block != gathering->block)
      continue;
    Convolution dilated = *convolution;
    dilated.window.dilations = gathering->block;
    last.inputs = middle.inputs;
    last.inputs[0] = use_def.producer(middle.inputs[0])->inputs[0];
    last.name = middle.name;
    last.layer = dilated;
    folded = true;
  }
  return folded;
}

}  // namespace kvant::core
