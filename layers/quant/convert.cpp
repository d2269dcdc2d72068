#include "layers/quant/convert.h"

#include "layers/core/float_kernel.h"
#include "tensor/elements.h"

namespace kvant::core {

Moves whole_copy(const Signature& signature) {
  return {.list = {{.copy = {.sizes = {signature.output().count()},
                             .from_strides = {1},
                             .to_strides = {1}}}}};
}

void Convert::infer(Signature& signature) {
  signature.expect(1, 1);
  if (!signature.input(0).same_encoding(signature.output())) signature.expect_reals();
  signature.outputs[0].shape = signature.input(0).shape;
}

Kernel Convert::reference(const Signature& signature) const {
  const auto copy = [](std::size_t size) -> Kernel {
    return {.run = [size](const Buffers& buffers) {
      std::memcpy(buffers.output(), buffers.input(0), size);
    }};
  };
  const Operand& output = signature.output();
  if (signature.input(0).same_encoding(output)) return copy(output.bytes());
  return real_kernel(signature, copy(bytes_of(DType::float32, output.count())));
}

void Reinterpret::infer(Signature& signature) {
  signature.expect(1, 1);
  require(signature.input(0).dtype == signature.output().dtype, "its input is ",
          signature.input(0).dtype, " but its output is ", signature.output().dtype);
  signature.outputs[0].shape = signature.input(0).shape;
}

Moves Reinterpret::moves(const Signature& signature) const { return whole_copy(signature); }

void Cast::infer(Signature& signature) {
  signature.expect(1, 1);
  signature.outputs[0].shape = signature.input(0).shape;
}

Kernel Cast::reference(const Signature& signature) const {
  const DType from = signature.input(0).dtype;
  const DType to = signature.output().dtype;
  const Rounding saturate{0, lowest_code(to), highest_code(to)};
  return {.run = [=, count = signature.output().count()](const Buffers& buffers) {
    for (std::int64_t i = 0; i < count; ++i) {
      if (is_float(to)) {
        store_float(to, buffers.output(), i, load_float(from, buffers.input(0), i));
      } else if (is_float(from)) {
        const float x = load_float(from, buffers.input(0), i);
        const std::int64_t whole = saturate(with_sign_of(round_down(magnitude(x)), x));
        store_integer(to, buffers.output(), i, to == DType::boolean ? std::int64_t{x != 0} : whole);
      } else {
        store_integer(to, buffers.output(), i, load_integer(from, buffers.input(0), i));
      }
    }
  }};
}

}  // namespace kvant::core
