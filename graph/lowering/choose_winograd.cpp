#include "graph/lowering/passes.h"
#include "layers/nn/winograd.h"

namespace kvant::core {
namespace {

// By a fixed estimate, in multiply-adds, since the choice decides the bits on every machine.
bool gains_from_winograd(const Convolution& layer, const Operands& operands) {
  constexpr std::int64_t usual_side = 48;
  const Shape& weights = operands.input(1).shape;
  double direct = 1;
  double points = 1;
  double tiles = 1;
  for (std::size_t i = 0; i < layer.window.size.size(); ++i) {
    const std::int64_t side = operands.output().shape.dims()[i + 1];
    const TiledAxis axis{{.output = is_known(side) ? side : usual_side * layer.window.dilations[i],
                          .size = layer.window.size[i],
                          .dilation = layer.window.dilations[i]}};
    direct *= static_cast<double>(axis.output * axis.size);
    points *= axis.points();
    tiles *= static_cast<double>(axis.tiles());
  }
  const auto channels = static_cast<double>(weights[-1]);
  const auto columns = static_cast<double>(weights[0]);
  // Kernels take six tiles at a time, and transform the weights again for every 48.
  const double products = (max(tiles, 6.0) + 4 * max(tiles / 48, 1.0)) * channels * columns;
  const double transforms = 5 * tiles * (channels + columns);
  return min(channels, columns) >= 16 &&
         points * (products + transforms) < 0.8 * direct * channels * columns;
}

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): the readers bound the nesting of bodies.
void choose_winograd(Graph& graph) {
  for (Node& node : graph.nodes) {
    for (auto& body : node.bodies) {
      if (!body) continue;
      const auto copy = std::make_shared<Graph>(*body);
      choose_winograd(*copy);
      body = copy;
    }
    const auto* convolution = node.layer.as<Convolution>();
    if (convolution == nullptr || !graph.has_ranks(node)) continue;
    const Operands operands = graph.operands(node);
    if (!may_use_winograd(*convolution, operands) || !gains_from_winograd(*convolution, operands))
      continue;
    Convolution tiled = *convolution;
    tiled.winograd = true;
    node.layer = tiled;
  }
}

}  // namespace kvant::core
