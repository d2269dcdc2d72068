#include "layers/math/bitwise.h"

#include "tensor/elements.h"

namespace kvant::core {
namespace {

std::uint64_t combine_bits(Bitwise::Op op, std::uint64_t a, std::uint64_t b, bool has_sign) {
  switch (op) {
    case Bitwise::Op::both:
      return a & b;
    case Bitwise::Op::either:
      return a | b;
    case Bitwise::Op::differ:
      return a ^ b;
    case Bitwise::Op::shift_left:
      return b < 64 ? a << b : 0;
    case Bitwise::Op::shift_right: {
      const std::uint64_t fill = has_sign ? 0 - (a >> 63) : 0;
      return b < 64 ? ((a ^ fill) >> b) ^ fill : fill;
    }
    case Bitwise::Op::invert:
      break;
  }
  return ~a;
}

}  // namespace

void Bitwise::fields(Fields& fields) {
  fields.choice("op", op, {"and", "or", "xor", "shift_left", "shift_right", "not"});
}

void Bitwise::infer(Operands& operands) const {
  const std::size_t count = op == Op::invert ? 1 : 2;
  operands.expect(count, count);
  const Operand& a = operands.input(0);
  const Operand& b = operands.input(count - 1);
  require(
      is_integer(a.dtype) && !a.quant && a.same_encoding(b) && a.same_encoding(operands.output()),
      "it cannot take ", a, " and ", b, " to ", operands.output().dtype,
      "; expected plain integers of one type");
  operands.outputs[0].shape = broadcast(a.shape, b.shape);
}

Kernel Bitwise::reference(const Operands& operands) const {
  const Operand& output = operands.output();
  const std::size_t last = op == Op::invert ? 0 : 1;
  const BroadcastIndex a_index(operands.input(0).shape, output.shape);
  const BroadcastIndex b_index(operands.input(last).shape, output.shape);
  return {
      .run = [=, op = op, dtype = output.dtype, count = output.count()](const Buffers& buffers) {
        const bool has_sign = lowest_code(dtype) < 0;
        for (std::int64_t i = 0; i < count; ++i) {
          const std::uint64_t bits =
              combine_bits(op, load_integer(dtype, buffers.input(0), a_index(i)),
                           load_integer(dtype, buffers.input(last), b_index(i)), has_sign);
          store_integer(dtype, buffers.output(), i, static_cast<std::int64_t>(bits));
        }
      }};
}

}  // namespace kvant::core
