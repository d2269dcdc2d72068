#include "layers/math/random.h"

#include <algorithm>
#include <utility>

#include "tensor/elements.h"
#include "tensor/math.h"

namespace kvant::core {
namespace {

thread_local std::uint64_t innermost_random_key = 0;

float unit_fraction(std::uint64_t bits) {
  return static_cast<float>(static_cast<std::int32_t>(bits >> 40)) * 0x1p-24F;
}

// Box and Muller's transform.
float normal_number(std::uint64_t bits) {
  const float radius = math::sqrt(-2 * math::log(1 - unit_fraction(bits)));
  return radius * static_cast<float>(math::cos_of_turns(unit_fraction(bits << 24)));
}

void accumulate_shares(const float* logits, std::int64_t count, double* totals) {
  float largest = -infinity;
  for (std::int64_t i = 0; i < count; ++i) {
    if (is_finite(logits[i])) largest = max(largest, logits[i]);
  }
  double total = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    if (is_finite(logits[i])) total += math::exp_of_negative(logits[i] - largest);
    totals[i] = total;
  }
}

}  // namespace

RandomScope::RandomScope(std::uint64_t key) : outer_(std::exchange(innermost_random_key, key)) {}

RandomScope::~RandomScope() { innermost_random_key = outer_; }

std::uint64_t RandomScope::current() { return innermost_random_key; }

KVANT_SETUP void RandomNumbers::fields(Fields& fields) {
  fields.choice("distribution", distribution, {"uniform", "normal"});
  fields("stream", stream);
}

KVANT_SETUP void RandomNumbers::infer(Operands& operands) {
  operands.expect(1, 1);
  require(operands.output().dtype == DType::float32, "its output is ", operands.output().dtype,
          "; expected float32");
  // The list stays, since passes expect a layer to have an input.
  const Operand list = operands.input(0);
  Ints dims;
  dims = operands.absorb_partly(0, "its shape", dims);
  operands.outputs[0].shape = operands.lacks_value(0) ? Shape::partial(dims) : Shape(dims);
  operands.inputs[0] = list;
}

KVANT_SETUP Kernel RandomNumbers::reference(const Operands& operands) const {
  return {.run = [*this, count = operands.output().count()](const Buffers& buffers) {
    const std::uint64_t key = random_bits(RandomScope::current(), stream);
    for (std::int64_t i = 0; i < count; ++i) {
      const std::uint64_t bits = random_bits(key, i);
      buffers.output<float>()[i] =
          distribution == Distribution::uniform ? unit_fraction(bits) : normal_number(bits);
    }
  }};
}

KVANT_SETUP void Multinomial::infer(Operands& operands) {
  operands.expect(2, 2);
  const Operand& logits = operands.input(0);
  const Operand& draws = operands.input(1);
  require(logits.dtype == DType::float32 && logits.shape.rank() == 2 && logits.shape[1] != 0,
          "its logits are ", logits, "; expected float32 [rows, classes]");
  require(draws.dtype == DType::float32 && draws.shape.rank() == 2 &&
              may_be_equal(draws.shape[0], logits.shape[0]),
          "its uniform numbers are ", draws, "; expected a row of float32 for each of ", logits);
  const Operand& output = operands.output();
  require((output.dtype == DType::int32 || output.dtype == DType::int64) && !output.quant,
          "its output is ", output.dtype, "; expected plain int32 or int64");
  operands.outputs[0].shape = draws.shape;
}

KVANT_SETUP Kernel Multinomial::reference(const Operands& operands) const {
  const std::int64_t classes = operands.input(0).shape[1];
  const std::int64_t rows = operands.output().shape[0];
  const std::int64_t samples = operands.output().shape[1];
  Kernel kernel;
  const auto scratch = kernel.reserve<double>(classes);
  kernel.run = [=, dtype = operands.output().dtype](const Buffers& buffers) {
    double* totals = scratch.in(buffers);
    for (std::int64_t row = 0; row < rows; ++row) {
      accumulate_shares(buffers.input<float>(0) + row * classes, classes, totals);
      for (std::int64_t i = row * samples; i < (row + 1) * samples; ++i) {
        const double mark = buffers.input<float>(1)[i] * totals[classes - 1];
        store_integer(dtype, buffers.output(), i,
                      std::upper_bound(totals, totals + classes - 1, mark) - totals);
      }
    }
  };
  return kernel;
}

}  // namespace kvant::core
