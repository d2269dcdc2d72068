#include "layers/math/random.h"
#include "layers/quant/convert.h"
#include "layers/shape/concat.h"
#include "layers/shape/reshape.h"
#include "layers/shape/shape_of.h"
#include "serialization/tflite/operator_table.h"

namespace kvant::core::tflite {
namespace {

using Distribution = RandomNumbers::Distribution;

RandomNumbers random_layer(Operation& op, Distribution distribution) {
  // CALL_ONCE gives first values when the model is loaded, and so before there is a seed.
  if (op.translation.initializing) fail(Fault::unsupported, "a place in CALL_ONCE");
  const auto& options = op.options<RandomOptions>();
  if (options.seed() == 0 && options.second_seed() == 0)
    return {distribution, op.translation.random_layers++};
  return {distribution,
          RandomNumbers::stream_of_seed(random_bits(options.seed(), options.second_seed()))};
}

template <Distribution distribution>
void translate_random(Operation& op) {
  op.finish(random_layer(op, distribution), op.inputs());
}

void translate_multinomial(Operation& op) {
  const ValueId rows = op.add(ShapeOf{.start = 0, .end = 1}, {op.input(0)}, DType::int64);
  const ValueId samples = op.add(Cast{}, {op.input(1)}, DType::int64);
  const ValueId sizes = op.add(Concat{}, {rows, op.add(Reshape{.dims = {1}}, {samples})});
  const ValueId draws = op.add(random_layer(op, Distribution::uniform), {sizes}, DType::float32);
  op.finish(Multinomial{}, {op.input(0), draws});
}

constexpr OperatorEntry random_entries[] = {
    {Builtin::MULTINOMIAL, Takes::floats, translate_multinomial},
    {Builtin::RANDOM_STANDARD_NORMAL, Takes::floats, translate_random<Distribution::normal>},
    {Builtin::RANDOM_UNIFORM, Takes::floats, translate_random<Distribution::uniform>},
};

}  // namespace

OperatorEntries random_operators() { return random_entries; }

}  // namespace kvant::core::tflite
