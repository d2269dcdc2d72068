#include "tensor/quant_params.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"
#include "base/memory_budget.h"
#include "tensor/scalar.h"
#include "tensor/strided_copy.h"
#include "tensor/tensor.h"

namespace kvant::core {
namespace {

// The parameters of 4-bit weights in blocks can be half as large as the codes.
template <class Lists>
std::shared_ptr<const Lists> charged(Lists lists) {
  auto kept = std::make_shared<const Lists>(std::move(lists));
  if (kept->scales.size() <= 1) return kept;
  return {with_charge(kept, charge_budget(8 * std::ssize(kept->scales))), kept.get()};
}

}  // namespace

QuantParams::QuantParams(Scheme scheme, int axis, std::int64_t block_size, Lists lists)
    : scheme_(scheme), axis_(axis), block_size_(block_size) {
  require(axis >= 0 && axis < max_rank, "the quantized axis is ", axis, "; expected 0 to ",
          max_rank - 1);
  // Counting vectorizes, where searching does not.
  const auto is_bad = [](float scale) { return !is_finite(scale); };
  if (std::count_if(lists.scales.begin(), lists.scales.end(), is_bad) > 0) {
    fail(Fault::invalid_argument, "a scale is ",
         *std::find_if(lists.scales.begin(), lists.scales.end(), is_bad),
         "; expected a finite number");
  }
  if (lists.zero_points.size() <= 1) {
    lists.zero_points.assign(lists.scales.size(),
                             lists.zero_points.empty() ? 0 : std::int32_t{lists.zero_points[0]});
  }
  require(lists.zero_points.size() == lists.scales.size(), "there are ", lists.scales.size(),
          " scales but ", lists.zero_points.size(), " zero points");
  lists_ = charged(std::move(lists));
}

QuantParams QuantParams::per_tensor(float scale, std::int32_t zero_point) {
  return {Scheme::per_tensor, 0, 0, {{scale}, {zero_point}}};
}

QuantParams QuantParams::per_axis(int axis, Scales scales, ZeroPoints zero_points) {
  return {Scheme::per_axis, axis, 0, {std::move(scales), std::move(zero_points)}};
}

QuantParams QuantParams::per_block(int axis, std::int64_t block_size, Scales scales,
                                   ZeroPoints zero_points) {
  require(block_size > 0 && block_size <= max_elements, "the block size is ", block_size,
          "; expected 1 to ", max_elements);
  return {Scheme::per_block, axis, block_size, {std::move(scales), std::move(zero_points)}};
}

const QuantParams::Lists& QuantParams::lists() const {
  if (lists_) return *lists_;
  static const Lists& identity = *new Lists{{1.0F}, {0}};  // kept for calls during exit
  return identity;
}

const QuantParams::Scales& QuantParams::scales() const { return lists().scales; }
const QuantParams::ZeroPoints& QuantParams::zero_points() const { return lists().zero_points; }

Shape QuantParams::parameter_shape(const Shape& tensor) const {
  if (scheme_ == Scheme::per_axis) return {tensor[axis_]};
  if (scheme_ == Scheme::per_block)
    return tensor.with(axis_, divide_up(tensor[axis_], block_size_));
  return {};
}

void QuantParams::check(DType dtype, const Shape& tensor) const {
  if (scheme_ == Scheme::none) return;
  require(is_integer(dtype), "codes must have an integer type, not ", dtype);
  const std::int64_t expected = parameter_shape(tensor).count();
  require(std::ssize(scales()) == expected, "there are ", scales().size(), " scales; the shape ",
          tensor, " needs ", expected, " along axis ", axis_);
  const std::int64_t lowest = lowest_code(dtype);
  const std::int64_t highest = highest_code(dtype);
  // Each resize comes here, and this vectorizes. A type's span is one less than a power of two.
  std::uint32_t bits = 0;
  for (const std::int32_t zero : zero_points()) {
    bits |= static_cast<std::uint32_t>(zero) - static_cast<std::uint32_t>(lowest);
  }
  if (bits_of(dtype) >= 32 || bits <= highest - lowest) return;
  for (const std::int32_t zero : zero_points()) {
    require(zero >= lowest && zero <= highest, "the zero point ", zero, " is outside ", dtype, " (",
            lowest, " to ", highest, ")");
  }
}

QuantParams QuantParams::transposed(const Shape& tensor, const Ints& order) const {
  if (has_one_scale()) return *this;
  check_permutation(order, tensor.rank());
  QuantParams result = *this;
  result.axis_ = static_cast<int>(inverse_permutation(order)[tensor.resolve_axis(axis_)]);
  if (scheme_ == Scheme::per_axis || scales().empty()) return result;

  const Shape before = parameter_shape(tensor);
  const Shape after = permuted(before.dims(), order);
  const StridedCopy copy{after.dims(), permuted(before.strides(), order), after.strides()};
  Lists moved = lists();
  copy.run(DType::float32, scales().data(), moved.scales.data());
  copy.run(DType::int32, zero_points().data(), moved.zero_points.data());
  result.lists_ = charged(std::move(moved));
  return result;
}

QuantParams QuantParams::reshaped(const Shape& from, const Shape& to) const {
  if (has_one_scale()) return *this;
  for (int axis = 0; axis < to.rank(); ++axis) {
    if (to[axis] == from[axis_] && to.count(0, axis) == from.count(0, axis_)) {
      QuantParams result = *this;
      result.axis_ = axis;
      return result;
    }
  }
  fail(Fault::unsupported, "reshaping ", from, " to ", to, " loses the quantized axis ", axis_);
}

bool QuantParams::operator==(const QuantParams& other) const {
  if (scheme_ != other.scheme_ || axis_ != other.axis_ || block_size_ != other.block_size_) {
    return false;
  }
  const auto identical = [](float a, float b) {
    return bit_cast<std::uint32_t>(a) == bit_cast<std::uint32_t>(b);
  };
  return lists_ == other.lists_ ||
         (zero_points() == other.zero_points() &&
          std::equal(scales().begin(), scales().end(), other.scales().begin(), identical));
}

std::string to_text(const QuantParams& params) {
  if (!params) return "not quantized";
  if (params.is_per_tensor()) {
    return text("scale ", params.scale(), ", zero point ", params.zero_point());
  }
  const std::string along = text(params.scales().size(), " scales along axis ", params.axis());
  return params.block_size() == 0 ? along : text(along, " in blocks of ", params.block_size());
}

ParameterIndex::ParameterIndex(const QuantParams& params, const Shape& tensor)
    : ParameterIndex(params.scheme(), params.axis(), params.block_size(), tensor) {}

ParameterIndex::ParameterIndex(QuantParams::Scheme scheme, int axis, std::int64_t block_size,
                               const Shape& tensor) {
  if (scheme == QuantParams::Scheme::none || scheme == QuantParams::Scheme::per_tensor) return;
  size_ = tensor[axis];
  inner_ = tensor.count(axis + 1, tensor.rank());
  block_size_ = block_size;
  if (block_size > 0) blocks_ = divide_up(size_, block_size);
}

}  // namespace kvant::core
