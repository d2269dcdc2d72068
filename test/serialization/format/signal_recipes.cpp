#include "layers/math/binary.h"
#include "layers/math/bitwise.h"
#include "layers/math/fourier.h"
#include "layers/math/mel_matrix.h"
#include "layers/math/random.h"
#include "layers/math/unary.h"
#include "layers/shape/concat.h"
#include "test/serialization/format/recipes.h"
#include "test/support/values.h"

namespace kvant::core::testing {

// Two runs, since the second draws other random numbers.
Recipe signals() {
  Recipe recipe{"signals", {}, {{}, {}}};
  Graph& graph = recipe.graph;
  const auto input = [&](const Tensor& tensor) {
    for (auto& run : recipe.runs) run.push_back(tensor);
    return graph.add_input(text("x", graph.inputs.size()), tensor.dtype(), tensor.shape().dims());
  };
  const auto give = [&](const Layer& layer, const ValueIds& inputs, DType dtype = DType::float32) {
    const ValueId id = graph.add_layer(layer, inputs, dtype);
    graph.add_output(text("y", graph.outputs.size()), id);
    return id;
  };
  const auto constant = [&](const Tensor& tensor) {
    return graph.add_constant(tensor, text("c", graph.values.size()));
  };
  Random random(1);

  const ValueId x = input(floats({4}, {-0.75F, 0, 0.25F, 3}));
  ValueIds results = {
      graph.add_layer(Binary{BinaryOp::atan2}, {x, constant(floats({}, {-1}))}, DType::float32)};
  for (const UnaryOp op : {UnaryOp::acos, UnaryOp::asin, UnaryOp::atan, UnaryOp::acosh,
                           UnaryOp::asinh, UnaryOp::atanh, UnaryOp::cosh, UnaryOp::sinh})
    results.push_back(graph.add_layer(Unary{{op}}, {x}, DType::float32));
  give(Concat{}, results);

  const ValueIds integers = {input(int32_list({-77, 1234})), constant(int32_list({3}))};
  results = {graph.add_layer(Bitwise{Bitwise::Op::invert}, {integers[0]}, DType::int32)};
  for (int op = 0; op < static_cast<int>(Bitwise::Op::invert); ++op)
    results.push_back(
        graph.add_layer(Bitwise{static_cast<Bitwise::Op>(op)}, integers, DType::int32));
  give(Concat{}, results, DType::int32);

  const ValueId signal = input(random.tensor(DType::float32, {1, 30, 1}));
  give(Fourier{1, 30, true, true}, {give(Fourier{.one_sided = true}, {signal})});
  give(Fourier{.length = 37}, {signal});
  give(ShortTimeFourier{.hop = 9},
       {signal, no_value, constant(random.tensor(DType::float32, {16}))});
  give(ShortTimeFourier{20, 7, false}, {signal});
  give(MelMatrix{},
       {constant(int32_list({3})), constant(int32_list({16})), input(int32_list({8000})),
        constant(floats({}, {100})), constant(floats({}, {4000}))});

  const ValueId sizes = constant(int32_list({1, 5}));
  const ValueId logits = give(RandomNumbers{RandomNumbers::Distribution::normal, -3}, {sizes});
  give(Multinomial{}, {logits, give(RandomNumbers{}, {sizes})}, DType::int32);
  return recipe;
}

}  // namespace kvant::core::testing
