#include "backends/cuda/kernels/elementwise.h"

#include "backends/cuda/kernels/quads.h"

namespace kvant::core::cuda {
namespace {

KVANT_DEVICE std::uint32_t parameter_of(const ParameterGrid& grid, std::uint32_t element) {
  const std::uint32_t inner = grid.inner.take(element);
  const std::uint32_t along = grid.size.take(element);
  if (grid.blocks == 0) return along;
  return (element * grid.blocks + grid.block_size.quotient(along)) * grid.inner.value() + inner;
}

struct BroadcastRuns {
  Run a;
  Run b;
  Run output;
};

KVANT_DEVICE BroadcastRuns broadcast_runs(const Broadcast& kernel, std::uint32_t index) {
  const Run run = kernel.rows.take(index);
  const Walk::Offsets start = kernel.row_starts(index);
  return {{start.first + run.first * kernel.steps.first, run.length, kernel.steps.first},
          {start.second + run.first * kernel.steps.second, run.length, kernel.steps.second},
          run.from(index * kernel.rows.width + run.first)};
}

template <class Unit>
KVANT_DEVICE void copy_unit(const Addresses& addresses, std::uint32_t from, std::uint32_t to) {
  store_aligned(static_cast<Unit*>(addresses.at[1]) + to,
                load_aligned<Unit>(static_cast<const Unit*>(addresses.at[0]) + from));
}

}  // namespace

KVANT_DEVICE void run(const MapFloats& kernel, const Addresses& addresses, std::uint32_t index) {
  const Run run = kernel.elements.run_at(index * 4);
  Quad<float> floats = load_floats(kernel.input, addresses.at[0], run);
  if (kernel.has_function) {
    KVANT_ROLLED
    for (int i = 0; i < 4; ++i) floats.rotate(kernel.function(floats.at[0]));
  }
  store_floats(kernel.output, addresses.at[1], run, floats);
}
KVANT_KERNEL(MapFloats)

KVANT_DEVICE void run(const LookUp& kernel, const Addresses& addresses, std::uint32_t index) {
  const Run run = kernel.elements.run_at(index * 4);
  const std::uint32_t word = load_bytes(addresses.at[0], run);
  const auto entries = quad_of([&](int i) { return word >> 8 * i & 255U; });
  const void* table = addresses.at[1];
  if (kernel.bits == DType::uint8) {
    store_bytes(addresses.at[2], run,
                quad_of([&](int i) { return load_code(DType::uint8, table, entries.at[i]); }));
  } else if (kernel.bits == DType::int32 && run.is_vector()) {
    store_aligned(static_cast<std::int32_t*>(addresses.at[2]) + run.first,
                  quad_of([&](int i) { return load_code(DType::int32, table, entries.at[i]); }));
  } else {
    store_each(run, entries, [&](std::uint32_t i, std::uint32_t entry) {
      store_integer(kernel.bits, addresses.at[2], i, load_integer(kernel.bits, table, entry));
    });
  }
}
KVANT_KERNEL(LookUp)

KVANT_DEVICE void run(const ConvertCodes& kernel, const Addresses& addresses, std::uint32_t index) {
  const ParameterGrid& from = kernel.input;
  const ParameterGrid& to = kernel.output;
  const Run run = kernel.elements.run_at(index * 4);
  const Quad<float> floats = load_each(run, [&](std::uint32_t i) {
    if (from.is_float) return load_float(from.dtype, addresses.at[0], i);
    const std::uint32_t p = parameter_of(from, i);
    return Dequantize{from.scales[p],
                      from.zero_points[p]}(load_integer(from.dtype, addresses.at[0], i));
  });
  store_each(run, floats, [&](std::uint32_t i, float real) {
    if (to.is_float) return store_float(to.dtype, addresses.at[1], i, real);
    const std::uint32_t p = parameter_of(to, i);
    const Quantize quantize{to.scales[p], {to.zero_points[p], to.lowest, to.highest}};
    store_integer(to.dtype, addresses.at[1], i, quantize(real));
  });
}
KVANT_KERNEL(ConvertCodes)

KVANT_DEVICE void run(const CombineCodes& kernel, const Addresses& addresses, std::uint32_t index) {
  const BroadcastRuns runs = broadcast_runs(kernel, index);
  const Quad<std::int32_t> a = load_codes(kernel.a, addresses.at[0], runs.a);
  const Quad<std::int32_t> b = load_codes(kernel.b, addresses.at[1], runs.b);
  store_steps(kernel.output, addresses.at[2], runs.output,
              quad_of([&](int i) { return kernel.arithmetic.steps(a.at[i], b.at[i]); }));
}
KVANT_KERNEL(CombineCodes)

KVANT_DEVICE void run(const CombineFloats& kernel, const Addresses& addresses,
                      std::uint32_t index) {
  const BroadcastRuns runs = broadcast_runs(kernel, index);
  Quad<float> a = load_floats(kernel.a, addresses.at[0], runs.a);
  Quad<float> b = load_floats(kernel.b, addresses.at[1], runs.b);
  KVANT_ROLLED
  for (int i = 0; i < 4; ++i) a.rotate(kernel.limits(apply(kernel.op, a.at[0], b.rotate())));
  store_floats(kernel.output, addresses.at[2], runs.output, a);
}
KVANT_KERNEL(CombineFloats)

KVANT_DEVICE void run(const CopyBox& kernel, const Addresses& addresses, std::uint32_t index) {
  const Walk::Offsets offsets = kernel.walk(index);
  const std::uint32_t from = kernel.start.first + offsets.first;
  const std::uint32_t to = kernel.start.second + offsets.second;
  switch (kernel.unit_bytes) {
    case 1:
      return copy_unit<std::uint8_t>(addresses, from, to);
    case 2:
      return copy_unit<std::uint16_t>(addresses, from, to);
    case 4:
      return copy_unit<std::uint32_t>(addresses, from, to);
    case 8:
      return copy_unit<std::uint64_t>(addresses, from, to);
    default:
      return copy_unit<Quad<std::uint32_t>>(addresses, from, to);
  }
}
KVANT_KERNEL(CopyBox)

}  // namespace kvant::core::cuda
