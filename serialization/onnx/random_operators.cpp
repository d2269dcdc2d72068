#include "layers/math/random.h"
#include "serialization/onnx/operators.h"

namespace kvant::core::onnx {
namespace {

using Distribution = RandomNumbers::Distribution;

ValueId draw(Translation& node, Distribution distribution, ValueId sizes) {
  const std::int64_t stream =
      node.has("seed")
          ? RandomNumbers::stream_of_seed(bit_cast<std::uint32_t>(node.real("seed", 0)))
          : node.destination().random_layers++;
  return node.add(RandomNumbers{distribution, stream}, {sizes}, DType::float32);
}

// In the type that `dtype` names, or else in that of the input, if there is one.
void give_drawn(Translation& node, ValueId numbers) {
  if (node.has("dtype") || node.input_count() == 0)
    return give_as_type(node, numbers, node.integer("dtype", 1));
  node.give(cast(node, numbers, node[node.input(0)].dtype));
}

template <Distribution distribution, bool is_like>
void translate_random(Translation& node) {
  const bool is_normal = distribution == Distribution::normal;
  const float offset = node.real(is_normal ? "mean" : "low", 0);
  const float scale = is_normal ? node.real("scale", 1) : node.real("high", 1) - offset;
  require(is_like || node.has("shape"), "it has no shape");
  const Ints dims = is_like ? Ints{} : node.integers("shape");
  const ValueId sizes = is_like ? sizes_of(node, node.input(0)) : node.list(dims);
  ValueId numbers = draw(node, distribution, sizes);
  node.with_rank(numbers, is_like ? node.rank(node.input(0)) : static_cast<int>(dims.size()));
  numbers = times(node, numbers, scale);
  give_drawn(node,
             offset == 0 ? numbers : binary(node, BinaryOp::add, numbers, node.scalar(offset)));
}

void translate_bernoulli(Translation& node) {
  const ValueId chances = cast(node, node.input(0), DType::float32);
  const ValueId numbers = draw(node, Distribution::uniform, sizes_of(node, chances));
  give_drawn(node, compared(node, Compare::Op::less, node.with_rank(numbers, node.rank(chances)),
                            chances));
}

void translate_multinomial(Translation& node) {
  const ValueId logits = cast(node, node.input(0), DType::float32);
  const ValueId samples = node.list({node.integer("sample_size", 1)});
  const ValueId sizes = joined(node, {sizes_of(node, logits, 0, 1), samples});
  const DType dtype = computed_type(node.integer("dtype", 6));
  node.give(node.with_rank(
      node.add(Multinomial{}, {logits, draw(node, Distribution::uniform, sizes)}, dtype), 2));
}

}  // namespace

std::span<const Operator> random_operators() {
  using enum Operator::Takes;
  static constexpr Operator list[] = {
      {"Bernoulli", floats, translate_bernoulli},
      {"Multinomial", floats, translate_multinomial},
      {"RandomNormal", anything, translate_random<Distribution::normal, false>},
      {"RandomNormalLike", anything, translate_random<Distribution::normal, true>},
      {"RandomUniform", anything, translate_random<Distribution::uniform, false>},
      {"RandomUniformLike", anything, translate_random<Distribution::uniform, true>},
  };
  return list;
}

}  // namespace kvant::core::onnx
