#include "backends/cpu/ops/broadcast_pieces.h"
#include "backends/cpu/ops/operators.h"
#include "layers/math/compare.h"
#include "layers/quant/convert.h"

// Comparisons, and casts of integers, from which models make masks and one-hot rows. Memory bounds
// them, so the vectors of each architecture's baseline are enough.
namespace kvant::core::cpu {
namespace {

// What a comparison gives for each order of its operands, so that one loop serves them all.
struct Outcomes {
  explicit Outcomes(Compare::Op op)
      : unordered(comparison_holds(op, not_a_number(), 0.0F)),
        less(comparison_holds(op, 0, 1) != unordered),
        equal(comparison_holds(op, 0, 0) != unordered),
        greater(comparison_holds(op, 1, 0) != unordered) {}

  bool unordered;
  // Whether each differs from that.
  bool less;
  bool equal;
  bool greater;
};

template <class T>
void compare_runs(const Outcomes& outcomes, const void* left, const void* right, std::uint8_t* to,
                  std::int64_t count) {
  const auto* a = static_cast<const T*>(left);
  const auto* b = static_cast<const T*>(right);
  const int unordered = outcomes.unordered, less = outcomes.less;
  const int equal = outcomes.equal, greater = outcomes.greater;
  for (std::int64_t i = 0; i < count; ++i) {
    to[i] = static_cast<std::uint8_t>(
        unordered ^
        ((a[i] < b[i] ? less : 0) | (a[i] == b[i] ? equal : 0) | (a[i] > b[i] ? greater : 0)));
  }
}

auto comparer_of(DType dtype) -> decltype(&compare_runs<float>) {
  if (dtype == DType::float32) return compare_runs<float>;
  if (dtype == DType::int32) return compare_runs<std::int32_t>;
  return dtype == DType::int64 ? compare_runs<std::int64_t> : nullptr;
}

template <class From, class To>
void cast_run(const Buffers& buffers, std::int64_t first, std::int64_t count) {
  const From* from = buffers.input<From>(0) + first;
  To* to = buffers.output<To>() + first;
  for (std::int64_t i = 0; i < count; ++i) to[i] = static_cast<To>(from[i]);
}

template <class To>
auto caster_from(DType dtype) -> decltype(&cast_run<To, To>) {
  if (dtype == DType::boolean || dtype == DType::uint8) return cast_run<std::uint8_t, To>;
  if (dtype == DType::int32) return cast_run<std::int32_t, To>;
  return dtype == DType::int64 ? cast_run<std::int64_t, To> : nullptr;
}

}  // namespace

KVANT_SETUP KernelFactory compare_operator(const Layer& layer, const Operands& operands) {
  const auto* compare = layer.as<Compare>();
  if (compare == nullptr || compare->op == Compare::Op::both || compare->op == Compare::Op::either)
    return {};
  const Operand& a = operands.input(0);
  const auto run = comparer_of(a.dtype);
  if (run == nullptr || a.quant || !a.same_encoding(operands.input(1)) ||
      operands.output().count() == 0)
    return {};
  return [run, outcomes = Outcomes(compare->op), size = bits_of(a.dtype) / 8,
          &operands](Context& context) {
    Kernel kernel{.name = "compare"};
    const BroadcastPieces pieces(context, kernel, operands, {size, size}, 0.8);
    kernel.run = [=](const Buffers& buffers) {
      pieces.run(buffers, {buffers.input(0), buffers.input(1)},
                 [&](const void* left, const void* right, std::int64_t first, std::int64_t count,
                     int /*thread*/) {
                   run(outcomes, left, right, buffers.output<std::uint8_t>() + first, count);
                 });
    };
    return kernel;
  };
}

KVANT_SETUP KernelFactory cast_operator(const Layer& layer, const Operands& operands) {
  if (layer.as<Cast>() == nullptr) return {};
  const DType from = operands.input(0).dtype;
  const DType to = operands.output().dtype;
  const auto run = to == DType::float32 ? caster_from<float>(from)
                   : to == DType::int32 ? caster_from<std::int32_t>(from)
                   : to == DType::int64 ? caster_from<std::int64_t>(from)
                                        : nullptr;
  const std::int64_t count = operands.output().count();
  if (run == nullptr || count == 0) return {};
  return [=](Context& context) {
    const ParallelFor parallel(context, static_cast<double>(count) / 2);
    return Kernel{
        "cast", [=, piece = parallel.piece(count, count, byte_alignment)](const Buffers& buffers) {
          parallel.run_pieces(count, piece,
                              [&](std::int64_t first, std::int64_t length, int /*thread*/) {
                                run(buffers, first, length);
                              });
        }};
  };
}

}  // namespace kvant::core::cpu
