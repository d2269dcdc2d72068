#include "layers/quant/fake_quantize.h"

#include "layers/core/float_kernel.h"
#include "tensor/summation.h"

namespace kvant::core {

KVANT_SETUP void FakeRanges::fields(Fields& fields) {
  fields("min", min);
  fields("max", max);
  fields("axis", axis);
  fields("bits", bits);
  fields("narrow_range", narrow_range);
}

void FakeRanges::resolve(const Shape& shape) {
  require(bits >= 2 && bits <= 16, "it has ", bits, " bits; expected 2 to 16");
  require(min.size() == max.size(), "min has ", min.size(), " values but max has ", max.size());
  for (std::size_t i = 0; i < min.size(); ++i) {
    require(min[i] <= max[i] && is_finite(max[i] - min[i]), "min is ", min[i], " and max is ",
            max[i], "; expected a finite range with min <= max");
  }
  axis = min.size() == 1 ? 0 : shape.resolve_axis(axis);
  if (min.size() == 1) return;
  require(std::ssize(min) == shape[axis], "there are ", min.size(), " ranges; the shape ", shape,
          " needs 1 or ", shape[axis], " along axis ", axis);
}

Channels FakeRanges::channels(const Shape& shape) const {
  if (min.size() == 1) return {1, 1, shape.count()};
  return {shape.count(0, axis), shape[axis], shape.count(axis + 1, shape.rank())};
}

std::vector<FakeQuantizer> FakeRanges::quantizers() const {
  std::vector<FakeQuantizer> list(min.size());
  for (std::size_t i = 0; i < list.size(); ++i) {
    list[i] = FakeQuantizer::of(min[i], max[i], static_cast<int>(bits), narrow_range);
  }
  return list;
}

KVANT_SETUP void FakeQuantize::infer(Operands& operands) {
  operands.expect(1, 1);
  operands.expect_reals();
  ranges.resolve(operands.input(0).shape);
  operands.outputs[0].shape = operands.input(0).shape;
}

KVANT_SETUP Kernel FakeQuantize::reference(const Operands& operands) const {
  const Shape& shape = operands.output().shape;
  const auto run = [quantizers = ranges.quantizers(), channels = ranges.channels(shape),
                    count = shape.count()](const Buffers& buffers) {
    for (std::int64_t i = 0; i < count; ++i) {
      buffers.output<float>()[i] = quantizers[channels.channel_of(i)](buffers.input<float>(0)[i]);
    }
  };
  return float_kernel(operands, {.run = run});
}

KVANT_SETUP void FakeQuantizeGradients::infer(Operands& operands) {
  operands.expect(2, 2, 3);
  operands.expect_reals();
  const Shape& shape = operands.input(0).shape;
  require(operands.input(1).shape == shape, "the gradient has the shape ", operands.input(1).shape,
          "; expected the input's, ", shape);
  ranges.resolve(shape);
  operands.outputs[0].shape = shape;
  operands.outputs[1].shape = operands.outputs[2].shape = {std::ssize(ranges.min)};
}

KVANT_SETUP Kernel FakeQuantizeGradients::reference(const Operands& operands) const {
  const Shape& shape = operands.output().shape;
  const auto run = [quantizers = ranges.quantizers(), channels = ranges.channels(shape),
                    count = shape.count()](const Buffers& buffers) {
    const auto* x = buffers.input<float>(0);
    const auto* dy = buffers.input<float>(1);
    for (std::int64_t i = 0; i < count; ++i) {
      buffers.output<float>(0)[i] = quantizers[channels.channel_of(i)].input_gradient(x[i], dy[i]);
    }
    for (std::int64_t c = 0; c < channels.count; ++c) {
      buffers.output<float>(1)[c] = ordered_sum(channels.length(), [&](std::int64_t index) {
        const std::int64_t i = channels.element(c, index);
        return quantizers[c].min_gradient(x[i], dy[i]);
      });
      buffers.output<float>(2)[c] = ordered_sum(channels.length(), [&](std::int64_t index) {
        const std::int64_t i = channels.element(c, index);
        return quantizers[c].max_gradient(x[i], dy[i]);
      });
    }
  };
  return float_kernel(operands, {.run = run});
}

}  // namespace kvant::core
