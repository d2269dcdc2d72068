#include "backends/cpu/ops/copies.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/ops/operators.h"
#include "backends/cpu/ops/transposing.h"
#include "base/limits.h"

namespace kvant::core::cpu {
namespace {

template <class Element>
void copy_strided(const std::byte* from, std::int64_t from_stride, std::byte* to,
                  std::int64_t to_stride, std::int64_t count) {
  if (from_stride == 0 && to_stride == sizeof(Element)) {
    Element value;
    std::memcpy(&value, from, sizeof value);
    std::fill_n(reinterpret_cast<Element*>(to), count, value);
    return;
  }
  for (std::int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * to_stride, from + i * from_stride, sizeof(Element));
}

double copy_cycles(const StridedCopy& copy, std::int64_t element_bytes) {
  auto bytes = static_cast<double>(element_bytes);
  for (const std::int64_t size : copy.sizes) bytes *= static_cast<double>(size);
  return bytes / 12;
}

}  // namespace

FastCopy::FastCopy(Context& context, DType dtype, const StridedCopy& copy)
    : kernels_(context.kernels),
      element_bytes_(bits_of(dtype) / 8),
      from_offset_(copy.from_offset * element_bytes_),
      to_offset_(copy.to_offset * element_bytes_),
      parallel_(context, copy_cycles(copy, element_bytes_)) {
  const StridedCopy simple = copy.simplified();
  std::vector<Axis> axes;
  axes.reserve(simple.sizes.size());
  for (std::size_t i = 0; i < simple.sizes.size(); ++i) {
    axes.push_back({simple.sizes[i], simple.from_strides[i] * element_bytes_,
                    simple.to_strides[i] * element_bytes_});
  }
  inner_ = axes.back();
  axes.pop_back();
  if (!axes.empty()) {
    // A transpose pairs the axes that are dense on either side.
    auto paired = std::find_if(axes.begin(), axes.end(),
                               [&](const Axis& axis) { return axis.from == element_bytes_; });
    if (paired == axes.end() || inner_.from == element_bytes_) paired = axes.end() - 1;
    lines_ = *paired;
    axes.erase(paired);
  }
  Ints sizes;
  for (const Axis& axis : axes) {
    sizes.push_back(axis.size);
    outer_from_.push_back(axis.from);
    outer_to_.push_back(axis.to);
  }
  outer_ = sizes;
  piece_ = parallel_.piece(outer_.count() * lines_.size, max_elements, 16);
}

void FastCopy::copy_lines(const std::byte* from, std::byte* to, std::int64_t lines) const {
  const std::int64_t size = element_bytes_;
  if (inner_.from == size && inner_.to == size) {
    return kernels_.copy_runs(from, as_count(lines_.from), to, as_count(lines_.to),
                              as_count(inner_.size * size), as_count(lines));
  }
  if (lines_.from == size && inner_.to == size)
    return transpose_matrix({from, inner_.from, to, lines_.to, lines, inner_.size, size});
  const auto copy = size == 1   ? copy_strided<std::uint8_t>
                    : size == 2 ? copy_strided<std::uint16_t>
                    : size == 4 ? copy_strided<std::uint32_t>
                                : copy_strided<std::uint64_t>;
  for (std::int64_t line = 0; line < lines; ++line)
    copy(from + line * lines_.from, inner_.from, to + line * lines_.to, inner_.to, inner_.size);
}

void FastCopy::run(const void* from, void* to) const {
  parallel_.run_pieces(
      outer_.count() * lines_.size, piece_,
      [&](std::int64_t first, std::int64_t count, int /*thread*/) {
        std::int64_t outer = first == 0 ? 0 : first / lines_.size;
        for (std::int64_t line = first - outer * lines_.size; count > 0; line = 0, ++outer) {
          const std::int64_t lines = min(lines_.size - line, count);
          copy_lines(static_cast<const std::byte*>(from) + from_offset_ +
                         strided_offset(outer, outer_, outer_from_) + line * lines_.from,
                     static_cast<std::byte*>(to) + to_offset_ +
                         strided_offset(outer, outer_, outer_to_) + line * lines_.to,
                     lines);
          count -= lines;
        }
      });
}

KVANT_SETUP KernelFactory copy_operator(const Layer& layer, const Operands& operands) {
  const DType dtype = operands.output().dtype;
  std::optional<Copies> copies = layer.copies(operands);
  if (!copies || is_4_bit(dtype)) return {};
  for (const Copy& move : copies->list) {
    if (move.copy.simplified().sizes.size() > max_rank) return {};
  }
  return [copies = std::move(*copies), dtype](Context& context) {
    struct Step {
      int input;
      int output;
      FastCopy copy;
    };
    std::vector<Step> steps;
    for (const Copy& move : copies.list) {
      if (move.copy.simplified().sizes[0] > 0)
        steps.push_back({move.input, move.output, FastCopy(context, dtype, move.copy)});
    }
    return Kernel{
        "copy", [steps = std::move(steps), fill = copies.fill_value](const Buffers& buffers) {
          for (const Step& step : steps)
            step.copy.run(step.input == Copy::fill ? fill.data() : buffers.input(step.input),
                          buffers.output(step.output));
        }};
  };
}

}  // namespace kvant::core::cpu
