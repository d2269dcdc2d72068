#include "layers/shape/gather.h"

#include <algorithm>

#include "layers/core/float_kernel.h"
#include "tensor/block_types.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

bool gathers_bytes(const Operands& operands) {
  const Operand& table = operands.input(0);
  return table.same_encoding(operands.output()) && table.quant.has_one_scale();
}

void check_gather(const Operands& operands) {
  operands.expect(2, 2);
  const Operand& table = operands.input(0);
  const Operand& indexes = operands.input(1);
  require(is_integer(indexes.dtype) && !indexes.quant, "its indexes are ", indexes,
          "; expected plain integers");
  require(gathers_bytes(operands) || (table.is_real() && operands.output().is_real()),
          "it cannot take elements of ", table, " to ", operands.output().dtype);
}

void check_batch_dims(const Shape& table, const Shape& indexes, std::int64_t batch_dims,
                      std::int64_t most) {
  require(batch_dims >= 0 && batch_dims <= most &&
              std::equal(table.dims().begin(), table.dims().begin() + batch_dims,
                         indexes.dims().begin(), [](auto a, auto b) { return may_be_equal(a, b); }),
          "the shapes ", table, " and ", indexes, " do not share ", batch_dims, " batch axes");
}

void append_axes(Ints& dims, const Shape& shape, std::int64_t first, std::int64_t end) {
  dims.insert(dims.end(), shape.dims().begin() + first, shape.dims().begin() + end);
}

// `checked_index`, without a call for the usual index.
KVANT_FUNCTOR std::int64_t quick_index(DType dtype, const Buffers& buffers, std::int64_t element,
                                       std::int64_t length, bool wraps) {
  const std::int64_t index = dtype == DType::int64   ? buffers.input<std::int64_t>(1)[element]
                             : dtype == DType::int32 ? buffers.input<std::int32_t>(1)[element]
                                                     : -1;
  return index >= 0 && index < length ? index
                                      : checked_index(dtype, buffers, element, length, wraps);
}

// Reads runs of a table as real numbers.
class TableReader {
 public:
  explicit TableReader(const TensorType& table)
      : table_(table), parameter_(table.quant, table.shape) {
    if (is_block(table.dtype)) stretch_ = codec_.emplace(table).form().terms;
    if (table.quant.has_one_scale()) return;
    const int axis = table.quant.axis();
    const std::int64_t inner = table.shape.count(axis + 1, table.shape.rank());
    const std::int64_t block = table.quant.block_size();
    line_ = table.shape[axis] * inner;
    stretch_ = block == 0 ? inner : (inner == 1 ? block : 1);
  }

  void read(const void* data, std::int64_t first, std::int64_t count, float* floats) const {
    for (const std::int64_t end = first + count; first < end;) {
      const std::int64_t place = first % line_;
      const std::int64_t size = std::min({stretch_ - place % stretch_, line_ - place, end - first});
      read_stretch(data, first, size, floats);
      first += size;
      floats += size;
    }
  }

 private:
  void read_stretch(const void* data, std::int64_t first, std::int64_t count, float* floats) const {
    const DType dtype = table_.dtype;
    if (codec_) {
      UnpackedBlock block;
      float whole[most_block_terms];
      codec_->read(data, first / stretch_, block);
      block.dequantize(codec_->form(), whole);
      std::copy_n(whole + first % stretch_, count, floats);
      return;
    }
    if (is_float(dtype)) {
      for (std::int64_t i = 0; i < count; ++i) floats[i] = load_float(dtype, data, first + i);
      return;
    }
    const Dequantize real = table_.dequantizer(parameter_(first));
    const auto read_bytes = [&](const auto* codes) {
      for (std::int64_t i = 0; i < count; ++i) floats[i] = real(std::int32_t{codes[first + i]});
    };
    if (dtype == DType::int8) return read_bytes(static_cast<const std::int8_t*>(data));
    if (dtype == DType::uint8) return read_bytes(static_cast<const std::uint8_t*>(data));
    for (std::int64_t i = 0; i < count; ++i) floats[i] = real(load_integer(dtype, data, first + i));
  }

  TensorType table_;
  ParameterIndex parameter_;
  std::optional<BlockCodec> codec_;
  // Each line of elements is cut into stretches that share their parameters.
  std::int64_t line_ = INT64_MAX;
  std::int64_t stretch_ = INT64_MAX;
};

template <class Element, class Walk>
KVANT_SETUP Kernel gather_singles(const Walk& walk) {
  return {.run = [walk](const Buffers& buffers) {
    auto* to = buffers.output<std::byte>();
    const auto* from = buffers.input<std::byte>(0);
    walk(buffers, [&](std::int64_t run) KVANT_INLINE_LAMBDA {
      std::memcpy(to, from + run * sizeof(Element), sizeof(Element));
      to += sizeof(Element);
    });
  }};
}

// The table is runs of `length` elements. `walk(buffers, take)` calls `take` with the number of
// each run that the output holds, in order.
template <class Walk>
KVANT_SETUP Kernel gather_kernel(const Operands& operands, std::int64_t length, const Walk& walk) {
  const TensorType& output = operands.output();
  if (gathers_bytes(operands) && !is_4_bit(output.dtype)) {
    const std::size_t size = bytes_of(output.dtype, length);
    if (size == 1) return gather_singles<std::uint8_t>(walk);
    if (size == 4) return gather_singles<std::uint32_t>(walk);
    return {.run = [=](const Buffers& buffers) {
      auto* to = buffers.output<std::byte>();
      walk(buffers, [&](std::int64_t run) {
        std::memcpy(to, buffers.input<std::byte>(0) + run * size, size);
        to += size;
      });
    }};
  }
  if (gathers_bytes(operands)) {
    return {.run = [=](const Buffers& buffers) {
      std::int64_t to = 0;
      walk(buffers, [&](std::int64_t run) {
        for (std::int64_t i = run * length; i < (run + 1) * length; ++i) {
          store_integer(DType::uint4, buffers.output(), to++,
                        load_integer(DType::uint4, buffers.input(0), i));
        }
      });
    }};
  }
  Kernel kernel;
  const bool staged = output.dtype != DType::float32;
  const auto floats = kernel.reserve<float>(staged ? output.count() : 0);
  kernel.run = [=, table = TableReader(operands.input(0))](const Buffers& buffers) {
    float* to = staged ? floats.in(buffers) : buffers.output<float>();
    walk(buffers, [&](std::int64_t run) {
      table.read(buffers.input(0), run * length, length, to);
      to += length;
    });
    if (staged) output.write_floats(floats.in(buffers), buffers.output());
  };
  return kernel;
}

}  // namespace

std::int64_t checked_index(DType dtype, const Buffers& buffers, std::int64_t element,
                           std::int64_t length, bool wraps) {
  const std::int64_t index = load_integer(dtype, buffers.input(1), element);
  if (index < (wraps ? -length : 0) || index >= length) {
    fail(Fault::invalid_argument, "the index ", index, " is outside an axis of ", length);
  }
  return index < 0 ? index + length : index;
}

KVANT_SETUP void Gather::fields(Fields& fields) {
  fields("axis", axis);
  fields("batch_dims", batch_dims);
  fields("wraps", wraps);
}

KVANT_SETUP void Gather::infer(Operands& operands) {
  check_gather(operands);
  const Shape& table = operands.input(0).shape;
  const Shape& indexes = operands.input(1).shape;
  axis = table.resolve_axis(axis);
  if (batch_dims < 0) batch_dims += indexes.rank();
  check_batch_dims(table, indexes, batch_dims, std::min<std::int64_t>(axis, indexes.rank()));
  Ints dims;
  append_axes(dims, table, 0, axis);
  append_axes(dims, indexes, batch_dims, indexes.rank());
  append_axes(dims, table, axis + 1, table.rank());
  operands.outputs[0].shape = Shape::partial(dims);
}

KVANT_SETUP Kernel Gather::reference(const Operands& operands) const {
  const Shape& table = operands.input(0).shape;
  const Operand& indexes = operands.input(1);
  const AxisRows lines(table, axis);
  const std::int64_t per_item = table.count(batch_dims, axis);
  const std::int64_t picks = indexes.shape.count(batch_dims, indexes.shape.rank());
  return gather_kernel(
      operands, lines.inner,
      [=, dtype = indexes.dtype, wraps = wraps](const Buffers& buffers, const auto& take) {
        for (std::int64_t outer = 0; outer < lines.outer; ++outer) {
          const std::int64_t first = outer / per_item * picks;
          for (std::int64_t i = first; i < first + picks; ++i) {
            take(outer * lines.length + quick_index(dtype, buffers, i, lines.length, wraps));
          }
        }
      });
}

KVANT_SETUP void GatherNd::fields(Fields& fields) {
  fields("batch_dims", batch_dims);
  fields("wraps", wraps);
}

KVANT_SETUP void GatherNd::infer(Operands& operands) {
  check_gather(operands);
  const Shape& table = operands.input(0).shape;
  const Shape& indexes = operands.input(1).shape;
  check_batch_dims(table, indexes, batch_dims, std::min(table.rank(), indexes.rank() - 1));
  require(is_known(indexes[-1]) && batch_dims + indexes[-1] <= table.rank(), "its indexes name ",
          indexes[-1], " axes, too many for the shape ", table);
  Ints dims;
  append_axes(dims, indexes, 0, indexes.rank() - 1);
  append_axes(dims, table, batch_dims + indexes[-1], table.rank());
  operands.outputs[0].shape = Shape::partial(dims);
}

KVANT_SETUP Kernel GatherNd::reference(const Operands& operands) const {
  const Shape& table = operands.input(0).shape;
  const Operand& indexes = operands.input(1);
  const std::int64_t end_axis = batch_dims + indexes.shape[-1];
  Ints lengths;
  append_axes(lengths, table, batch_dims, end_axis);
  const std::int64_t rows = indexes.shape.count(0, indexes.shape.rank() - 1);
  const std::int64_t per_item = indexes.shape.count(batch_dims, indexes.shape.rank() - 1);
  return gather_kernel(
      operands, table.count(end_axis, table.rank()),
      [=, dtype = indexes.dtype, wraps = wraps](const Buffers& buffers, const auto& take) {
        for (std::int64_t row = 0, i = 0; row < rows; ++row) {
          std::int64_t run = row / per_item;
          for (const std::int64_t length : lengths) {
            run = run * length + checked_index(dtype, buffers, i++, length, wraps);
          }
          take(run);
        }
      });
}

KVANT_SETUP void GatherElements::infer(Operands& operands) {
  check_gather(operands);
  const Shape& table = operands.input(0).shape;
  const Shape& indexes = operands.input(1).shape;
  axis = table.resolve_axis(axis);
  bool fits = indexes.rank() == table.rank();
  for (int i = 0; fits && i < table.rank(); ++i)
    fits = i == axis || indexes[i] <= table[i] || !is_known(table[i]);
  require(fits, "its indexes ", indexes, " do not fit the shape ", table, " beside axis ", axis);
  operands.outputs[0].shape = indexes;
}

KVANT_SETUP Kernel GatherElements::reference(const Operands& operands) const {
  const Shape& table = operands.input(0).shape;
  const TensorType& indexes = operands.input(1);
  Ints strides = table.strides();
  const std::int64_t stride = strides[axis];
  strides[axis] = 0;
  return gather_kernel(
      operands, 1, [=, length = table[axis]](const Buffers& buffers, const auto& take) {
        const std::int64_t width = indexes.shape[-1];
        for (std::int64_t row = 0, count = indexes.count(); row < count; row += width) {
          const std::int64_t first = strided_offset(row, indexes.shape, strides);
          for (std::int64_t i = 0; i < width; ++i) {
            take(first + i * strides.back() +
                 quick_index(indexes.dtype, buffers, row + i, length, true) * stride);
          }
        }
      });
}

}  // namespace kvant::core
