#include "tensor/quant_params.h"

#include <algorithm>
#include <mutex>

#include "base/error.h"
#include "base/limits.h"
#include "base/memory_budget.h"
#include "tensor/block_format.h"
#include "tensor/scalar.h"

namespace kvant::core {

// Its lists stay empty until they are asked for.
struct QuantParams::BlockLists : Lists {
  explicit BlockLists(BlockParameters given) : compact(std::move(given)) {}

  const Lists& expanded() {
    const std::lock_guard lock(mutex);
    if (std::ssize(scales) == compact.count()) return *this;
    std::shared_ptr<void> taken = charge_budget(8 * compact.count());
    zero_points.resize(compact.count());
    scales.resize(compact.count());
    for (std::int64_t i = 0; i < compact.count(); ++i) {
      scales[i] = compact.scale(i);
      zero_points[i] = compact.zero_point(i);
    }
    charge = std::move(taken);
    return *this;
  }

  const BlockParameters compact;
  std::mutex mutex;
  std::shared_ptr<void> charge;
};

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
  require(lists.zero_points.size() <= 1 || lists.zero_points.size() == lists.scales.size(),
          "there are ", lists.scales.size(), " scales but ", lists.zero_points.size(),
          " zero points");
  if (lists.scales.empty()) lists.zero_points.clear();
  if (scheme == Scheme::per_block) {
    lists_ = std::make_shared<BlockLists>(BlockParameters(lists.scales, lists.zero_points));
    return;
  }
  if (lists.zero_points.size() != lists.scales.size()) {
    lists.zero_points.assign(lists.scales.size(),
                             lists.zero_points.empty() ? 0 : std::int32_t{lists.zero_points[0]});
  }
  lists_ = std::make_shared<const Lists>(std::move(lists));
  if (count() > 1) lists_ = {with_charge(lists_, charge_budget(8 * count())), lists_.get()};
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
  if (scheme_ == Scheme::per_block)
    return const_cast<BlockLists&>(static_cast<const BlockLists&>(*lists_)).expanded();
  if (lists_) return *lists_;
  static const Lists& identity = *new Lists{{1.0F}, {0}};  // kept for calls during exit
  return identity;
}

const BlockParameters* QuantParams::blocks() const {
  return scheme_ == Scheme::per_block ? &static_cast<const BlockLists&>(*lists_).compact : nullptr;
}

std::int64_t QuantParams::count() const {
  return scheme_ == Scheme::per_block ? blocks()->count() : std::ssize(scales());
}

float QuantParams::block_scale(std::int64_t index) const {
  return blocks()->scale(blocks()->count() == 1 ? 0 : index);
}

std::int32_t QuantParams::block_zero_point(std::int64_t index) const {
  return blocks()->zero_point(index);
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
  require(!is_rare(dtype), "codes cannot be ", dtype);
  const std::int64_t expected = parameter_shape(tensor).count();
  require(count() == expected, "there are ", count(), " scales; the shape ", tensor, " needs ",
          expected, " along axis ", axis_);
  const std::int64_t lowest = lowest_code(dtype);
  const std::int64_t highest = highest_code(dtype);
  if (const BlockParameters* compact = blocks(); compact != nullptr &&
                                                 compact->lowest_zero_point() >= lowest &&
                                                 compact->highest_zero_point() <= highest) {
    return;
  }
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
  if (scheme_ == Scheme::per_axis || count() == 0) return result;
  result.lists_ =
      std::make_shared<BlockLists>(blocks()->transposed(parameter_shape(tensor), order));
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
  if (lists_ == other.lists_) return true;
  if (scheme_ == Scheme::per_block) return *blocks() == *other.blocks();
  return zero_points() == other.zero_points() &&
         std::equal(scales().begin(), scales().end(), other.scales().begin(), identical);
}

std::string to_text(const QuantParams& params) {
  if (!params) return "not quantized";
  if (params.is_per_tensor()) {
    return text("scale ", params.scale(), ", zero point ", params.zero_point());
  }
  const std::string along = text(params.count(), " scales along axis ", params.axis());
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
