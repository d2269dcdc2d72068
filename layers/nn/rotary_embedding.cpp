#include "layers/nn/rotary_embedding.h"

namespace kvant::core {

KVANT_SETUP void RotaryEmbedding::fields(Fields& fields) {
  fields("interleaved", interleaved);
  fields("has_angle_per_element", has_angle_per_element);
}

KVANT_SETUP void RotaryEmbedding::infer(Operands& operands) const {
  operands.expect(3, 3);
  for (std::size_t i = 0; i < 3; ++i) {
    const Operand& input = operands.input(i);
    require(input.dtype == DType::float32 && input.shape.rank() > 0, "an operand is ", input,
            "; expected float32 with at least one axis");
  }
  require(operands.output().dtype == DType::float32, "its output is ", operands.output().dtype,
          "; expected float32");
  const Shape& x = operands.input(0).shape;
  const Shape& table = operands.input(1).shape;
  operands.outputs[0].shape = x;
  if (!x.is_known() || !table.is_known() || !operands.input(2).shape.is_known()) return;
  const std::int64_t turned = has_angle_per_element ? table[-1] : 2 * table[-1];
  require(table == operands.input(2).shape && turned > 0 && turned % 2 == 0 && turned <= x[-1],
          "it cannot turn ", x, " by the cosines ", table, " and the sines ",
          operands.input(2).shape);
  table_strides(operands);
}

RotarySpec RotaryEmbedding::spec(const Operands& operands) const {
  const auto angles = static_cast<std::int32_t>(operands.input(1).shape[-1]);
  return {static_cast<std::int32_t>(operands.input(0).shape[-1]),
          has_angle_per_element ? angles / 2 : angles, interleaved, has_angle_per_element};
}

Ints RotaryEmbedding::table_strides(const Operands& operands) {
  const Shape& x = operands.input(0).shape;
  const Shape& table = operands.input(1).shape;
  return broadcast_strides(table, x.with(x.rank() - 1, table[-1]));
}

KVANT_SETUP Kernel RotaryEmbedding::reference(const Operands& operands) const {
  const Shape& x = operands.input(0).shape;
  return {.run = [spec = spec(operands), rows = x.with(x.rank() - 1, 1),
                  strides = table_strides(operands)](const Buffers& buffers) {
    for (std::int64_t row = 0; row < rows.count(); ++row) {
      const std::int64_t angles = strided_offset(row, rows, strides);
      for (std::int32_t i = 0; i < spec.length; ++i) {
        buffers.output<float>()[row * spec.length + i] =
            spec.turned(buffers.input<float>(0) + row * spec.length,
                        buffers.input<float>(1) + angles, buffers.input<float>(2) + angles, i);
      }
    }
  }};
}

}  // namespace kvant::core
