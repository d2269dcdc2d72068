#include "backends/cuda/kernels/row_wise.h"

#include "backends/cuda/kernels/quads.h"
#include "backends/cuda/kernels/team_sum.h"

namespace kvant::core::cuda {

class TeamRow {
 public:
  KVANT_DEVICE TeamRow(const RowTeams& kernel, std::uint32_t line, const void* input)
      : kernel_(kernel), input_(input), start_(kernel.inner.take(line)) {
    start_ += line * kernel.length * kernel.inner.value();
  }

  KVANT_DEVICE std::uint32_t place(std::uint32_t i) const {
    return start_ + i * kernel_.inner.value();
  }
  KVANT_DEVICE float operator()(std::uint32_t i) const {
    return load_real(kernel_.input, input_, place(i));
  }

 private:
  const RowTeams& kernel_;
  const void* input_;
  std::uint32_t start_;
};

KVANT_DEVICE void run(const SoftmaxRows& kernel, const Addresses& addresses) {
  const SumTeam team(kernel);
  const TeamRow x(kernel, team.task(), addresses.at[0]);
  float largest = -infinity;
  visit_share(team, kernel.length, [&](std::uint32_t i) { largest = max(largest, x(i)); });
  // Adding zero makes the result the same whichever of +0 and -0 a lane found.
  largest = team.fold(largest, [](float a, float b) { return max(a, b); }) + 0.0F;
  const auto exponent = [&](std::uint32_t i) { return (x(i) - largest) * kernel.beta; };
  const float sum = team_sum(team, kernel.length,
                             [&](std::uint32_t i) { return math::exp_of_negative(exponent(i)); });
  if (!team.stores()) return;
  const float finish = kernel.logarithmic ? math::log(sum) : 1 / sum;
  visit_share(team, kernel.length, [&](std::uint32_t i) {
    const float e = exponent(i);
    store_real(kernel.output, addresses.at[1], x.place(i),
               kernel.logarithmic ? e - finish : math::exp_of_negative(e) * finish);
  });
}
KVANT_KERNEL(SoftmaxRows)

KVANT_DEVICE void run(const NormalizeRows& kernel, const Addresses& addresses) {
  const SumTeam team(kernel);
  const TeamRow x(kernel, team.task(), addresses.at[0]);
  const float mean = kernel.layer.kind == Normalization::Kind::standard
                         ? team_sum(team, kernel.length, x) / static_cast<float>(kernel.length)
                         : 0;
  const float squares = team_sum(team, kernel.length, [&](std::uint32_t i) {
    const float centred = x(i) - mean;
    return centred * centred;
  });
  if (!team.stores()) return;
  const float scale = kernel.layer.factor(squares, kernel.length);
  visit_share(team, kernel.length, [&](std::uint32_t i) {
    const Walk::Offsets at = kernel.gain_and_shift(x.place(i));
    float y = (x(i) - mean) * scale;
    if (addresses.at[1] != nullptr) y *= load_real(kernel.gain, addresses.at[1], at.first);
    if (addresses.at[2] != nullptr) y += load_real(kernel.shift, addresses.at[2], at.second);
    store_real(kernel.output, addresses.at[3], x.place(i), y);
  });
}
KVANT_KERNEL(NormalizeRows)

KVANT_DEVICE void run(const FoldFloats& kernel, const Addresses& addresses, std::uint32_t index) {
  const Folds& folds = kernel.folds;
  const std::uint32_t start = folds.starts(index).first;
  const auto for_each = [&](const auto& visit) {
    KVANT_ROLLED
    for (std::uint32_t i = 0; i < folds.length; ++i) {
      visit(load_real(folds.input, addresses.at[0], start + folds.terms(i).first));
    }
  };
  float total = kernel.start;
  if (kernel.op == BinaryOp::add) {
    total = blocked_sum<float>(for_each);
  } else if (kernel.op == BinaryOp::multiply) {
    total = long_product(folds.length, for_each);
  } else {
    // Constant cases keep the code of the other operations out.
    for_each([&](float x) {
      total = kernel.op == BinaryOp::maximum ? apply(BinaryOp::maximum, total, x)
                                             : apply(BinaryOp::minimum, total, x);
    });
  }
  store_real(folds.output, addresses.at[1], index, total / kernel.divisor);
}
KVANT_KERNEL(FoldFloats)

KVANT_DEVICE void run(const SumCodes& kernel, const Addresses& addresses) {
  const Team<SumCodes::lanes> team(kernel);
  const Folds& folds = kernel.folds;
  const std::uint32_t start = folds.starts(team.task()).first;
  std::int32_t sum = 0;
  visit_share(team, folds.length, [&](std::uint32_t i) {
    sum += load_code(folds.input.dtype, addresses.at[0], start + folds.terms(i).first) -
           folds.input.narrow.zero_point;
  });
  const float steps = static_cast<float>(team.total(sum)) * kernel.multiplier;
  if (team.leads()) store_step(folds.output, addresses.at[1], team.task(), steps);
}
KVANT_KERNEL(SumCodes)

KVANT_DEVICE void run(const FindExtreme& kernel, const Addresses& addresses, std::uint32_t index) {
  const Folds& folds = kernel.folds;
  const std::uint32_t start = folds.starts(index).first;
  std::uint32_t best = 0;
  float leader = 0;
  KVANT_ROLLED
  for (std::uint32_t i = 0; i < folds.length; ++i) {
    const float x = load_real(folds.input, addresses.at[0], start + folds.terms(i).first);
    if (i == 0 || (kernel.smallest ? x < leader : x > leader) ||
        (kernel.last_of_equals && x == leader)) {
      best = i;
      leader = x;
    }
  }
  store_integer(folds.output.dtype, addresses.at[1], index, best);
}
KVANT_KERNEL(FindExtreme)

KVANT_DEVICE void run(const FakeQuantizeElements& kernel, const Addresses& addresses,
                      std::uint32_t index) {
  std::uint32_t outer = kernel.inner.quotient(index);
  const FakeQuantizer quantizer = kernel.quantizers[kernel.channels.take(outer)];
  const float x = load_real(kernel.x, addresses.at[0], index);
  store_real(kernel.output, addresses.at[2], index,
             addresses.at[1] == nullptr
                 ? quantizer(x)
                 : quantizer.input_gradient(x, load_real(kernel.gradient, addresses.at[1], index)));
}
KVANT_KERNEL(FakeQuantizeElements)

KVANT_DEVICE void run(const SumRangeGradients& kernel, const Addresses& addresses) {
  const SumTeam team(kernel);
  const Folds& folds = kernel.folds;
  const FakeQuantizer quantizer = kernel.quantizers[team.task()];
  const std::uint32_t start = folds.starts(team.task()).first;
  KVANT_ROLLED
  for (int side = 0; side < 2; ++side) {
    const float sum = team_sum(team, folds.length, [&](std::uint32_t i) {
      const std::uint32_t place = start + folds.terms(i).first;
      const float x = load_real(folds.input, addresses.at[0], place);
      const float dy = load_real(kernel.gradient, addresses.at[1], place);
      return side == 0 ? quantizer.min_gradient(x, dy) : quantizer.max_gradient(x, dy);
    });
    if (team.leads())
      store_real(side == 0 ? folds.output : kernel.max_output, addresses.at[2 + side], team.task(),
                 sum);
  }
}
KVANT_KERNEL(SumRangeGradients)

}  // namespace kvant::core::cuda
