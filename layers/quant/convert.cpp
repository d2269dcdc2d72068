#include "layers/quant/convert.h"

#include "layers/core/float_kernel.h"
#include "tensor/elements.h"

namespace kvant::core {

Copies whole_copy(const Operands& operands) {
  return {.list = {
              {.copy = {
                   .sizes = {operands.output().count()}, .from_strides = {1}, .to_strides = {1}}}}};
}

KVANT_SETUP void Convert::infer(Operands& operands) {
  operands.expect(1, 1);
  if (!operands.input(0).same_encoding(operands.output())) operands.expect_reals();
  operands.outputs[0].shape = operands.input(0).shape;
}

KVANT_SETUP Kernel Convert::reference(const Operands& operands) const {
  const auto copy = [](std::size_t size) -> Kernel {
    return {.run = [size](const Buffers& buffers) {
      std::memcpy(buffers.output(), buffers.input(0), size);
    }};
  };
  const Operand& output = operands.output();
  if (operands.input(0).same_encoding(output)) return copy(output.bytes());
  return float_kernel(operands, copy(bytes_of(DType::float32, output.count())));
}

KVANT_SETUP void Reinterpret::infer(Operands& operands) {
  operands.expect(1, 1);
  require(operands.input(0).dtype == operands.output().dtype, "its input is ",
          operands.input(0).dtype, " but its output is ", operands.output().dtype);
  operands.outputs[0].shape = operands.input(0).shape;
}

Copies Reinterpret::copies(const Operands& operands) const { return whole_copy(operands); }

KVANT_SETUP void Cast::infer(Operands& operands) {
  operands.expect(1, 1);
  operands.outputs[0].shape = operands.input(0).shape;
}

KVANT_SETUP Kernel Cast::reference(const Operands& operands) const {
  const DType from = operands.input(0).dtype;
  const DType to = operands.output().dtype;
  const Rounding saturate{0, lowest_code(to), highest_code(to)};
  return {.run = [=, count = operands.output().count()](const Buffers& buffers) {
    for (std::int64_t i = 0; i < count; ++i) {
      if (is_float(to)) {
        store_float(to, buffers.output(), i, load_float(from, buffers.input(0), i));
      } else if (is_float(from)) {
        const float x = load_float(from, buffers.input(0), i);
        const std::int64_t whole = magnitude(x) < 0x1p31F
                                       ? clamped<std::int64_t>(static_cast<std::int32_t>(x),
                                                               saturate.lowest, saturate.highest)
                                       : saturate(x);
        store_integer(to, buffers.output(), i, to == DType::boolean ? std::int64_t{x != 0} : whole);
      } else {
        store_integer(to, buffers.output(), i, load_integer(from, buffers.input(0), i));
      }
    }
  }};
}

}  // namespace kvant::core
