#include "test/api/service/networks.h"

#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "layers/math/binary.h"
#include "layers/math/reduce.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "layers/nn/softmax.h"
#include "test/support/random.h"

namespace kvant::core::testing {

Graph small_network(DType dtype) {
  Random random(1);
  Graph graph;
  const auto params = [&](float scale) {
    return is_float(dtype) ? QuantParams() : QuantParams::per_tensor(scale);
  };
  const auto weights = [&](const Shape& shape) {
    return graph.add_constant({random.tensor(dtype, shape), params(0.004F)});
  };
  const auto add = [&](const Layer& layer, const ValueIds& inputs) {
    return graph.add_layer(layer, inputs, dtype, params(0.05F));
  };
  const ValueId x =
      graph.add_input("x", dtype, {dynamic_size, dynamic_size, dynamic_size, 8}, params(0.05F));
  graph.inputs[0].usual_dims = {1, 2, 2, 8};
  const Window same{.padding = Window::Padding::same};
  const ValueId wide = add(Convolution{}, {x, weights({24, 1, 1, 8})});
  const ValueId filtered = add(Convolution{same, 24}, {wide, weights({24, 3, 3, 1})});
  const ValueId sum = add(Binary{}, {add(Convolution{}, {filtered, weights({8, 1, 1, 24})}), x});
  const ValueId pooled = add(Reduce{Reduce::Kind::max, {1, 2}, false}, {sum});
  graph.add_output("y", add(Softmax{}, {add(MatMul{}, {pooled, weights({8, 2})})}));
  graph.add_output("features", sum);
  graph.outputs[0].dims = {dynamic_size, 2};
  graph.outputs[1].dims = graph.inputs[0].dims;
  graph.metadata = {{"labels", "KIWI\nfig\n"}};
  return graph;
}

Runner eager_runner(const std::shared_ptr<const Model>& model, int threads,
                    const std::string& isa) {
  auto cpu =
      std::make_unique<CpuBackend>(BackendOptions{isa, threads, false, model->packed_weights()});
  cpu->context().least_shared_cycles = 0;
  Backends backends;
  backends.push_back(std::move(cpu));
  backends.push_back(std::make_unique<ReferenceBackend>());
  return {model, std::move(backends)};
}

}  // namespace kvant::core::testing
