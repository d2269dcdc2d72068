#include "layers/math/compare.h"

#include <algorithm>

#include "layers/math/binary.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

// The output as rows along which each input steps by one element or stays put.
class BroadcastRows {
 public:
  explicit BroadcastRows(const Operands& operands) : output_(operands.output().shape) {
    for (std::size_t i = 0; i < operands.inputs.size(); ++i) {
      strides_.push_back(broadcast_strides(operands.input(i).shape, output_));
    }
    int axis = output_.rank();
    while (axis > 0 && output_[axis - 1] == 1) --axis;
    for (const Ints& strides : strides_) steps_.push_back(axis > 0 ? strides[axis - 1] : 0);
    for (; axis > 0 && continues_row(axis - 1); --axis) width_ *= output_[axis - 1];
  }

  std::int64_t width() const { return width_; }
  std::int64_t count() const { return output_.count(); }
  bool stays_put(std::size_t input) const { return steps_[input] == 0; }
  // The input's element for this one of the output.
  std::int64_t source(std::size_t input, std::int64_t element) const {
    return strided_offset(element, output_, strides_[input]);
  }

  // Calls `visit(output element, element of each input)`.
  template <std::size_t... input, class Visit>
  void for_each(const Visit& visit) const {
    const std::int64_t width = width_;
    const std::int64_t steps[] = {steps_[input]...};
    for (std::int64_t row = 0, count = output_.count(); row < count; row += width) {
      const std::int64_t firsts[] = {strided_offset(row, output_, strides_[input])...};
      for (std::int64_t i = 0; i < width; ++i) visit(row + i, firsts[input] + i * steps[input]...);
    }
  }

 private:
  bool continues_row(int axis) const {
    for (std::size_t i = 0; i < strides_.size(); ++i) {
      if (output_[axis] != 1 && strides_[i][axis] != steps_[i] * width_) return false;
    }
    return true;
  }

  Shape output_;
  std::vector<Ints> strides_;
  Ints steps_;
  std::int64_t width_ = 1;
};

bool selects_bytes(const Operands& operands) {
  const Operand& output = operands.output();
  return operands.input(1).same_encoding(output) && operands.input(2).same_encoding(output) &&
         output.quant.has_one_scale();
}

template <class Element>
KVANT_SETUP Kernel select_kernel(const BroadcastRows& rows) {
  return {.run = [rows](const Buffers& buffers) {
    const auto* condition = buffers.input<std::uint8_t>(0);
    const auto* if_true = buffers.input<Element>(1);
    const auto* if_false = buffers.input<Element>(2);
    auto* output = buffers.output<Element>();
    rows.for_each<0, 1, 2>([=](std::int64_t i, std::int64_t c, std::int64_t a, std::int64_t b) {
      std::memcpy(output + i, condition[c] != 0 ? if_true + a : if_false + b, sizeof(Element));
    });
  }};
}

// The same in vectors, for masks of 32-bit elements. An operand that stays put is repeated first.
KVANT_SETUP Kernel masking_kernel(const BroadcastRows& rows) {
  return {.run = [rows](const Buffers& buffers) {
    constexpr std::int64_t piece = 256;
    std::uint32_t repeated[2][piece];
    for (std::int64_t row = 0, count = rows.count(); row < count; row += rows.width()) {
      const auto* condition = buffers.input<std::uint8_t>(0) + rows.source(0, row);
      const std::uint32_t* values[2];
      for (std::size_t i = 0; i < 2; ++i) {
        values[i] = buffers.input<std::uint32_t>(i + 1) + rows.source(i + 1, row);
        if (rows.stays_put(i + 1)) std::fill_n(repeated[i], min(piece, rows.width()), *values[i]);
      }
      for (std::int64_t at = 0; at < rows.width(); at += piece) {
        const std::uint32_t* a = rows.stays_put(1) ? repeated[0] : values[0] + at;
        const std::uint32_t* b = rows.stays_put(2) ? repeated[1] : values[1] + at;
        std::uint32_t* output = buffers.output<std::uint32_t>() + row + at;
        for (std::int64_t i = 0, size = min(piece, rows.width() - at); i < size; ++i)
          output[i] = b[i] ^ ((a[i] ^ b[i]) & (condition[at + i] != 0 ? ~0U : 0U));
      }
    }
  }};
}

}  // namespace

KVANT_SETUP void Compare::fields(Fields& fields) {
  fields.choice(
      "op", op,
      {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "both", "either"});
}

KVANT_SETUP void Compare::infer(Operands& operands) {
  operands.expect(2, 2);
  const Operand& a = operands.input(0);
  const Operand& b = operands.input(1);
  require(a.is_real() == b.is_real(), "it cannot compare ", a, " with ", b);
  require(operands.output().dtype == DType::boolean, "its output is ", operands.output().dtype,
          "; expected bool");
  operands.outputs[0].shape = broadcast(a.shape, b.shape);
}

KVANT_SETUP Kernel Compare::reference(const Operands& operands) const {
  const BroadcastRows rows(operands);
  if (operands.input(0).is_real()) {
    Operands staged = operands;
    staged.outputs[0].dtype = DType::float32;  // so that it is written directly
    return float_kernel(staged, {.run = [rows, op = op](const Buffers& buffers) {
                          const auto* left = buffers.input<float>(0);
                          const auto* right = buffers.input<float>(1);
                          auto* output = buffers.output<std::uint8_t>();
                          rows.for_each<0, 1>([=](std::int64_t i, std::int64_t a, std::int64_t b) {
                            output[i] = comparison_holds(op, left[a], right[b]) ? 1 : 0;
                          });
                        }});
  }
  return {.run = [rows, op = op, a_type = operands.input(0).dtype,
                  b_type = operands.input(1).dtype](const Buffers& buffers) {
    rows.for_each<0, 1>([&](std::int64_t i, std::int64_t a, std::int64_t b) {
      const bool holds = comparison_holds(op, load_integer(a_type, buffers.input(0), a),
                                          load_integer(b_type, buffers.input(1), b));
      buffers.output<std::uint8_t>()[i] = holds ? 1 : 0;
    });
  }};
}

KVANT_SETUP void Select::infer(Operands& operands) {
  operands.expect(3, 3);
  const Operand& condition = operands.input(0);
  const Operand& a = operands.input(1);
  const Operand& b = operands.input(2);
  const Operand& output = operands.output();
  require(condition.dtype == DType::boolean, "its condition is ", condition, "; expected bool");
  require((selects_bytes(operands) && !is_4_bit(output.dtype)) ||
              (a.is_real() && b.is_real() && output.is_real()),
          "it cannot take ", a, " and ", b, " to ", output.dtype);
  operands.outputs[0].shape = broadcast(condition.shape, broadcast(a.shape, b.shape));
}

KVANT_SETUP Kernel Select::reference(const Operands& operands) const {
  const BroadcastRows rows(operands);
  const int bits = selects_bytes(operands) ? bits_of(operands.output().dtype) : 0;
  if (bits == 8) return select_kernel<std::uint8_t>(rows);
  if (bits == 16) return select_kernel<std::uint16_t>(rows);
  if (bits == 32)
    return rows.width() >= 16 && !rows.stays_put(0) ? masking_kernel(rows)
                                                    : select_kernel<std::uint32_t>(rows);
  if (bits == 64) return select_kernel<std::uint64_t>(rows);
  Operands staged = operands;
  staged.inputs[0].reset();  // so that it is read directly
  return float_kernel(staged, select_kernel<std::uint32_t>(rows));
}

}  // namespace kvant::core
