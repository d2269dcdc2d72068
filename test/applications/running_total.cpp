// Saves a model with state for the command's tests: it gives the sum of all its frames so far.
#include "layers/math/binary.h"
#include "serialization/kvant/model_file.h"

int main(int argc, char** argv) {
  using namespace kvant::core;
  if (argc != 2) return 2;
  Graph graph;
  const ValueId frame = graph.add_input("frame", DType::float32, {1, 3, 1, 1});
  const ValueId total = graph.add_state(Tensor(DType::float32, {1, 3, 1, 1}), "total");
  graph.states[0].next = graph.add_layer(Binary{BinaryOp::add}, {frame, total}, DType::float32);
  graph.add_output("sum", graph.states[0].next);
  save_model(argv[1], graph);
  return 0;
}
