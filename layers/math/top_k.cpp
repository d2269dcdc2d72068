#include "layers/math/top_k.h"

#include <algorithm>

#include "layers/core/float_kernel.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

struct Ranked {
  std::int64_t key;
  std::int64_t place;

  bool operator<(const Ranked& other) const {
    return key != other.key ? key > other.key : place < other.place;
  }
};

// An integer that is ordered like the element.
KVANT_FUNCTOR std::int64_t order_key(DType dtype, const void* data, std::int64_t index) {
  if (dtype == DType::uint64) return load_integer(dtype, data, index) ^ INT64_MIN;
  if (!is_float(dtype)) return load_integer(dtype, data, index);
  if (dtype == DType::float64) {
    const double x = static_cast<const double*>(data)[index];
    const std::int64_t size = bit_cast<std::int64_t>(x) & INT64_MAX;
    return __builtin_isnan(x) != 0 ? INT64_MAX : (x < 0 ? -size : size);
  }
  const float x = load_float(dtype, data, index);
  const std::int64_t size = bit_cast<std::int32_t>(magnitude(x));
  return is_nan(x) ? INT32_MAX : (x < 0 ? -size : size);
}

// Whether no float of a block can beat `worst`. This vectorizes, as the keys do not.
constexpr std::int64_t block_floats = 32;
bool is_hopeless(const float* block, float worst, float sign) {
  int hopes = 0;
  for (int i = 0; i < block_floats; ++i) hopes |= block[i] * sign <= worst * sign ? 0 : 1;
  return hopes == 0;
}

// Keeps a heap of the best so far, with the worst of them on top, so most elements take one test.
// `floats` is the line if it is dense float32.
template <class Key>
void rank_best(std::int64_t length, std::int64_t count, Ranked* best, const Key& key,
               const float* floats, float sign) {
  for (std::int64_t i = 0; i < count; ++i) best[i] = {key(i), i};
  std::make_heap(best, best + count);
  for (std::int64_t first = count; first < length; first += block_floats) {
    const std::int64_t end = min(first + block_floats, length);
    if (floats != nullptr && end - first == block_floats &&
        is_hopeless(floats + first, floats[best->place], sign))
      continue;
    for (std::int64_t i = first; i < end; ++i) {
      if (floats != nullptr && floats[i] * sign <= floats[best->place] * sign) continue;
      const std::int64_t found = key(i);
      if (found <= best->key) continue;
      std::pop_heap(best, best + count);
      best[count - 1] = {found, i};
      std::push_heap(best, best + count);
    }
  }
  std::sort_heap(best, best + count);
}

}  // namespace

KVANT_SETUP void TopK::fields(Fields& fields) {
  fields("count", count);
  fields("axis", axis);
  fields("smallest", smallest);
}

KVANT_SETUP void TopK::infer(Operands& operands) {
  operands.expect(1, 2, 2);
  const bool is_computed = operands.lacks_value(1);
  if (!is_computed) operands.absorb(1, "its count", count);
  const Operand& input = operands.input(0);
  const Operand& places = operands.output(1);
  axis = input.shape.resolve_axis(axis);
  require(count >= 0 && (count <= input.shape[axis] || !is_known(input.shape[axis])),
          "it cannot pick ", count, " values along axis ", axis, " of ", input.shape);
  require(input.same_encoding(operands.output()) && !is_4_bit(input.dtype) &&
              input.quant.has_one_scale(),
          "it cannot take values of ", input, " to ", operands.output().dtype);
  require(is_integer(places.dtype) && !places.quant &&
              input.shape[axis] - 1 <= highest_code(places.dtype),
          "its places are ", places.dtype, "; expected plain integers that reach ",
          input.shape[axis] - 1);
  for (Operand& output : operands.outputs)
    output.shape = input.shape.with(axis, is_computed ? unknown_size : count);
}

KVANT_SETUP Kernel TopK::reference(const Operands& operands) const {
  const Operand& input = operands.input(0);
  const AxisRows lines(input.shape, axis);
  const AxisRows picks(operands.output().shape, axis);
  const std::int64_t flip = smallest != (input.quant.scale() < 0) ? -1 : 0;
  Kernel kernel;
  const auto ranked = kernel.reserve<Ranked>(count);
  kernel.run = [=, dtype = input.dtype, size = bytes_of(input.dtype),
                place_type = operands.output(1).dtype](const Buffers& buffers) {
    const auto* data = buffers.input<std::byte>(0);
    Ranked* best = ranked.in(buffers);
    for (std::int64_t line = 0; line < lines.count() && !is_cancelled(); ++line) {
      const std::int64_t start = lines.start(line);
      rank_best(
          lines.length, picks.length, best,
          [&](std::int64_t i) { return order_key(dtype, data, start + i * lines.inner) ^ flip; },
          dtype == DType::float32 && lines.inner == 1 ? buffers.input<float>(0) + start : nullptr,
          flip != 0 ? -1.0F : 1.0F);
      for (std::int64_t i = 0, to = picks.start(line); i < picks.length; ++i, to += picks.inner) {
        std::memcpy(buffers.output<std::byte>() + to * size,
                    data + (start + best[i].place * lines.inner) * size, size);
        store_integer(place_type, buffers.output(1), to, best[i].place);
      }
    }
  };
  return kernel;
}

bool TopK::permute(const Ints& order) {
  axis = order[axis];
  return true;
}

}  // namespace kvant::core
