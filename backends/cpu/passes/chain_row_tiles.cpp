#include "backends/cpu/conv/chain.h"
#include "backends/cpu/passes/passes.h"
#include "graph/use_def.h"

namespace kvant::core::cpu {
namespace {

// The shape of a convolution from bytes to bytes, or from floats to floats, that its micro-kernels
// finish by themselves.
std::optional<ProblemShape> stage_shape(const Graph& graph, const Node* node) {
  if (node == nullptr || !is_on_host(*node) || node->outputs.size() != 1 ||
      node->inputs.size() > Chain::most_stage_inputs)
    return std::nullopt;
  const auto work = weighted_gemm(node->layer, graph.operands(*node));
  if (!work) return std::nullopt;
  const GemmSpec& product = work->product;
  const bool fits = product.is_exact()
                        ? product.left().is_byte_codes() && product.output().is_byte_codes()
                        : work->takes_epilogue() && !work->is_winograd;
  if (!fits) return std::nullopt;
  return work->shape;
}

bool is_pointwise(const Graph& graph, const Node* node) {
  const auto shape = stage_shape(graph, node);
  return shape && shape->is_flat() && shape->groups == 1 && shape->batch == 1;
}

// A network's first convolution, which can make the rows of `next`'s input one at a time. With more
// channels, reading each input row several times would cost too much.
bool is_stem(const Graph& graph, const Node* node, const ProblemShape& next) {
  const auto shape = stage_shape(graph, node);
  if (!shape || shape->groups != 1 || shape->channels > 4) return false;
  const WindowAxis& down = shape->height;
  return shape->batch == next.batch && down.output == next.height.input &&
         shape->width.output == next.width.input && down.span() <= 7 &&
         Reach(down, 0, 1).length > 0 && Reach(down, down.output - 1, 1).length > 0;
}

// 0 where row tiles would be mostly the rows that they share.
std::int64_t choose_rows_per_tile(const ProblemShape& shape, DType dtype, const Caches& caches) {
  const std::int64_t row_bytes =
      shape.height.stride * shape.width.input * shape.channels * bytes_of(dtype);
  const std::int64_t rows = max<std::int64_t>(caches.level2 / 8 / row_bytes / 4 * 4, 4);
  const bool worthwhile =
      2 * (shape.height.span() - shape.height.stride) <= rows * shape.height.stride &&
      2 * rows <= shape.height.output;
  return worthwhile ? rows : 0;
}

}  // namespace

void chain_row_tiles(Graph& graph, const Caches& caches, bool takes_floats) {
  const UseDef use_def(graph);
  bool changed = false;
  for (Node& middle : graph.nodes) {
    if (middle.outputs.size() != 1 || middle.inputs.size() < 2 || middle.inputs[0] == no_value)
      continue;
    const Value& wide = graph[middle.inputs[0]];
    if (is_float(wide.dtype) && !takes_floats) continue;
    if (std::cmp_less(wide.bytes() + graph[middle.outputs[0]].bytes(), caches.level2 * 3 / 4))
      continue;
    Node* first = use_def.producer(middle.inputs[0]);
    Node* last = use_def.only_reader(middle.outputs[0]);
    const auto shape = stage_shape(graph, &middle);
    if (!shape || !shape->is_depthwise() || use_def.only_reader(middle.inputs[0]) != &middle ||
        !(is_pointwise(graph, first) || is_stem(graph, first, *shape)) ||
        !is_pointwise(graph, last) || last->inputs[0] != middle.outputs[0]) {
      continue;
    }
    const std::int64_t rows = choose_rows_per_tile(*shape, wide.dtype, caches);
    if (rows == 0) continue;

    const auto stage = [&](const Node* node) {
      return Chain::Stage{node->layer, graph.operands(*node)};
    };
    last->layer = Chain{{stage(first), stage(&middle), stage(last)}, rows};
    middle.inputs[0] = last->inputs[0] = no_value;
    for (Node* node : {&middle, first}) {
      last->inputs.insert(last->inputs.begin(), node->inputs.begin(), node->inputs.end());
      node->outputs.clear();
    }
    changed = true;
  }
  if (changed) eliminate_dead_code(graph);
}

}  // namespace kvant::core::cpu
