#include "layers/shape/update_cache.h"

#include "layers/shape/update_slice.h"
#include "tensor/elements.h"

namespace kvant::core {

KVANT_SETUP void UpdateCache::infer(Operands& operands) {
  operands.expect(3, 3);
  const Operand& cache = operands.input(0);
  const Operand& fresh = operands.input(1);
  const Operand& starts = operands.input(2);
  axis = cache.shape.resolve_axis(axis);
  require(axis > 0, "its axis is that of the items");
  operands.outputs[0].shape = cache.shape;
  if (!cache.shape.is_known() || !fresh.shape.is_known() || !starts.shape.is_known()) return;
  require(cache.same_encoding(fresh) && cache.same_encoding(operands.output()) &&
              cache.quant.has_one_scale() && fresh.shape.rank() == cache.shape.rank() &&
              fresh.shape[axis] <= cache.shape[axis] &&
              fresh.shape == cache.shape.with(axis, fresh.shape[axis]),
          "it cannot write ", fresh, " into ", cache, " along axis ", axis, " to give ",
          operands.output().dtype);
  require(is_integer(starts.dtype) && !starts.quant &&
              (starts.count() == 1 || starts.count() == cache.shape[0]),
          "its starts are ", starts, "; expected a plain integer for each item, or one for all");
}

KVANT_SETUP Kernel UpdateCache::reference(const Operands& operands) const {
  const Shape& cache = operands.input(0).shape;
  const Shape& fresh = operands.input(1).shape;
  const auto start_of =
      [capacity = cache[axis], length = fresh[axis], item_stride = cache.strides()[0],
       stride = cache.strides()[axis], dtype = operands.input(2).dtype,
       is_shared = operands.input(2).count() == 1](const Buffers& buffers, std::int64_t item) {
        const std::int64_t start = load_integer(dtype, buffers.input(2), is_shared ? 0 : item);
        require(start >= 0 && start <= capacity - length, "it cannot write ", length,
                " position(s) from the index ", start, " into a cache that holds ", capacity);
        return item * item_stride + start * stride;
      };
  return updating_kernel(operands, cache[0], fresh.with(0, 1), start_of);
}

}  // namespace kvant::core
