#include "layers/math/cumulative_sum.h"

#include <utility>

#include "layers/core/float_kernel.h"
#include "tensor/binary_function.h"
#include "tensor/elements.h"
#include "tensor/summation.h"

namespace kvant::core {
namespace {

// Wraps around.
class IntegerTotal {
 public:
  void add(std::int64_t term) { total_ = apply(BinaryOp::add, total_, term); }
  std::int64_t value() const { return total_; }

 private:
  std::int64_t total_ = 0;
};

// Every partial sum is a result, so whole blocks go into one float64 instead of a tree.
class RealTotal {
 public:
  void add(float term) {
    block_ += term;
    if (++terms_ % sum_block == 0) earlier_ += std::exchange(block_, 0.0F);
  }
  float value() const { return static_cast<float>(earlier_ + block_); }

 private:
  double earlier_ = 0;
  float block_ = 0;
  std::int64_t terms_ = 0;
};

template <class Total, class Load, class Store>
void accumulate_rows(const CumulativeSum& layer, const AxisRows& lines, const Load& load,
                     const Store& store) {
  for (std::int64_t line = 0; line < lines.count(); ++line) {
    Total total;
    for (std::int64_t i = 0; i < lines.length; ++i) {
      const std::int64_t step = layer.reverse ? lines.length - 1 - i : i;
      const std::int64_t place = lines.start(line) + step * lines.inner;
      const auto before = total.value();
      total.add(load(place));
      store(place, layer.exclusive ? before : total.value());
    }
  }
}

}  // namespace

KVANT_SETUP void CumulativeSum::fields(Fields& fields) {
  fields("axis", axis);
  fields("exclusive", exclusive);
  fields("reverse", reverse);
}

KVANT_SETUP void CumulativeSum::infer(Operands& operands) {
  operands.expect(1, 2);
  operands.absorb(1, "its axis", axis);
  const Operand& input = operands.input(0);
  if (input.is_real() || !input.same_encoding(operands.output())) operands.expect_reals();
  axis = input.shape.resolve_axis(axis);
  operands.outputs[0].shape = input.shape;
}

bool CumulativeSum::permute(const Ints& order) {
  axis = order[axis];
  return true;
}

KVANT_SETUP Kernel CumulativeSum::reference(const Operands& operands) const {
  const AxisRows lines(operands.output().shape, axis);
  if (!operands.output().is_real()) {
    return {.run = [*this, lines, dtype = operands.output().dtype](const Buffers& buffers) {
      accumulate_rows<IntegerTotal>(
          *this, lines, [&](std::int64_t i) { return load_integer(dtype, buffers.input(0), i); },
          [&](std::int64_t i, std::int64_t sum) {
            store_integer(dtype, buffers.output(), i, sum);
          });
    }};
  }
  return float_kernel(operands, {.run = [*this, lines](const Buffers& buffers) {
                        accumulate_rows<RealTotal>(
                            *this, lines,
                            [&](std::int64_t i) { return buffers.input<float>(0)[i]; },
                            [&](std::int64_t i, float sum) { buffers.output<float>()[i] = sum; });
                      }});
}

}  // namespace kvant::core
