#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace kvant::core {

class BlockParameters;

// real = scale * (code - zero_point). Immutable, and cheap to copy. The default is "not quantized".
// Scales are finite; zero, subnormal and negative ones are allowed. An empty list of zero points
// stands for zeros, and a single one is repeated.
class QuantParams {
 public:
  enum class Scheme : std::uint8_t { none, per_tensor, per_axis, per_block };
  using Scales = std::vector<float>;
  using ZeroPoints = std::vector<std::int32_t>;

  QuantParams() = default;
  static QuantParams per_tensor(float scale, std::int32_t zero_point = 0);
  static QuantParams per_axis(int axis, Scales scales, ZeroPoints zero_points = {});
  // The parameters are laid out like the tensor, with `axis` divided by `block_size`, rounded up.
  static QuantParams per_block(int axis, std::int64_t block_size, Scales scales,
                               ZeroPoints zero_points = {});

  explicit operator bool() const { return scheme_ != Scheme::none; }
  Scheme scheme() const { return scheme_; }
  bool is_per_tensor() const { return scheme_ == Scheme::per_tensor; }
  // Plain tensors count too: their one scale is 1.
  bool has_one_scale() const { return scheme_ == Scheme::none || is_per_tensor(); }
  int axis() const { return axis_; }                       // never negative
  std::int64_t block_size() const { return block_size_; }  // 0 unless per block

  // Unquantized parameters read as one scale of 1 and one zero point of 0.
  std::int64_t count() const;
  // Those of blocks are kept in a smaller form, and these two lists are made, for good, on demand.
  const Scales& scales() const;
  const ZeroPoints& zero_points() const;
  // Entry `index`, or the only entry.
  float scale(std::int64_t index = 0) const {
    if (scheme_ == Scheme::per_block) return block_scale(index);
    return lists_ ? lists_->scales[entry(index)] : 1;
  }
  std::int32_t zero_point(std::int64_t index = 0) const {
    if (scheme_ == Scheme::per_block) return block_zero_point(index);
    return lists_ ? lists_->zero_points[entry(index)] : 0;
  }
  const BlockParameters* blocks() const;  // null unless per block

  // The shape of `scales()` for a tensor of this shape.
  Shape parameter_shape(const Shape& tensor) const;
  // Fails unless these parameters fit such a tensor.
  void check(DType dtype, const Shape& tensor) const;
  // The parameters of `tensor` once it is transposed by `order`.
  QuantParams transposed(const Shape& tensor, const Ints& order) const;
  // Those of `from` reshaped to `to`; fails if that splits or merges the quantized axis.
  QuantParams reshaped(const Shape& from, const Shape& to) const;

  bool operator==(const QuantParams& other) const;  // bit for bit

 private:
  struct Lists {
    Scales scales;
    ZeroPoints zero_points;
  };
  struct BlockLists;
  QuantParams(Scheme scheme, int axis, std::int64_t block_size, Lists lists);
  const Lists& lists() const;
  float block_scale(std::int64_t index) const;
  std::int32_t block_zero_point(std::int64_t index) const;
  std::size_t entry(std::int64_t index) const { return lists_->scales.size() == 1 ? 0 : index; }

  Scheme scheme_ = Scheme::none;
  int axis_ = 0;
  std::int64_t block_size_ = 0;
  std::shared_ptr<const Lists> lists_;  // per block, a `BlockLists`
};

std::string to_text(const QuantParams& params);

// Finds which scale and zero point an element has.
class ParameterIndex {
 public:
  ParameterIndex(const QuantParams& params, const Shape& tensor);
  ParameterIndex(QuantParams::Scheme scheme, int axis, std::int64_t block_size,
                 const Shape& tensor);

  std::int64_t operator()(std::int64_t element) const {
    if (size_ == 0) return 0;
    const std::int64_t along = element / inner_ % size_;
    if (block_size_ == 0) return along;
    const std::int64_t outer = element / inner_ / size_;
    return (outer * blocks_ + along / block_size_) * inner_ + element % inner_;
  }

 private:
  std::int64_t size_ = 0;
  std::int64_t inner_ = 1;
  std::int64_t block_size_ = 0;
  std::int64_t blocks_ = 1;
};

}  // namespace kvant::core
