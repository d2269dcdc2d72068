#include <limits>

#include "backends/cpu/ops/broadcast_pieces.h"
#include "backends/cpu/ops/operators.h"
#include "layers/math/compare.h"
#include "layers/quant/convert.h"

// Comparisons, and casts to 32 or 64 bits, from which models make masks and one-hot rows. Memory
// bounds them, so the vectors of each architecture's baseline are enough.
namespace kvant::core::cpu {
namespace {

// With swapped operands and a negated result, `Holds` serves for two comparisons.
template <class T, class Holds>
void compare_runs(const void* left, const void* right, std::uint8_t negates, std::uint8_t* to,
                  std::int64_t count) {
  const auto* a = static_cast<const T*>(left);
  const auto* b = static_cast<const T*>(right);
  for (std::int64_t i = 0; i < count; ++i) to[i] = (Holds{}(a[i], b[i]) ? 1 : 0) ^ negates;
}

using Comparer = void (*)(const void*, const void*, std::uint8_t, std::uint8_t*, std::int64_t);

template <class T>
Comparer comparer_of(Compare::Op op) {
  using enum Compare::Op;
  if (op == equal || op == not_equal) return compare_runs<T, std::equal_to<>>;
  return op == less || op == greater ? compare_runs<T, std::less<>>
                                     : compare_runs<T, std::less_equal<>>;
}

Comparer comparer_of(DType dtype, Compare::Op op) {
  if (dtype == DType::float32) return comparer_of<float>(op);
  if (dtype == DType::int32) return comparer_of<std::int32_t>(op);
  return dtype == DType::int64 ? comparer_of<std::int64_t>(op) : nullptr;
}

// Floats that are NaN or beyond 32 bits are rare, and get a second pass.
template <class To>
void truncate_run(const Buffers& buffers, std::int64_t first, std::int64_t count) {
  const float* from = buffers.input<float>(0) + first;
  To* to = buffers.output<To>() + first;
  int has_others = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const bool fits = magnitude(from[i]) < 0x1p31F;
    has_others |= fits ? 0 : -1;
    to[i] = static_cast<std::int32_t>(fits ? from[i] : 0);
  }
  const Rounding saturate{0, std::numeric_limits<To>::min(), std::numeric_limits<To>::max()};
  for (std::int64_t i = 0; has_others != 0 && i < count; ++i) {
    if (!(magnitude(from[i]) < 0x1p31F)) to[i] = static_cast<To>(saturate(from[i]));
  }
}

template <class From, class To>
void cast_run(const Buffers& buffers, std::int64_t first, std::int64_t count) {
  const From* from = buffers.input<From>(0) + first;
  To* to = buffers.output<To>() + first;
  for (std::int64_t i = 0; i < count; ++i) to[i] = static_cast<To>(from[i]);
}

template <class To>
auto caster_from(DType dtype) -> decltype(&cast_run<To, To>) {
  if constexpr (std::is_integral_v<To>) {
    if (dtype == DType::float32) return truncate_run<To>;
  }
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
  const auto run = comparer_of(a.dtype, compare->op);
  if (run == nullptr || a.quant || !a.same_encoding(operands.input(1)) ||
      operands.output().count() == 0)
    return {};
  return [run, op = compare->op, size = bits_of(a.dtype) / 8, &operands](Context& context) {
    Kernel kernel{.name = "compare"};
    const BroadcastPieces pieces(context, kernel, operands, {size, size}, 0.8);
    kernel.run = [=](const Buffers& buffers) {
      pieces.run(buffers, {buffers.input(0), buffers.input(1)},
                 [&](const void* left, const void* right, std::int64_t first, std::int64_t count,
                     int /*thread*/) {
                   if (op == Compare::Op::greater || op == Compare::Op::greater_equal)
                     std::swap(left, right);
                   run(left, right, op == Compare::Op::not_equal ? 1 : 0,
                       buffers.output<std::uint8_t>() + first, count);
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
