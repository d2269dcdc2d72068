#pragma once

#include <span>

#include "layers/math/binary.h"
#include "layers/math/compare.h"
#include "layers/nn/convolution.h"
#include "serialization/onnx/translation.h"
#include "tensor/unary_function.h"

namespace kvant::core::onnx {

inline constexpr std::int64_t newest_opset = 29;

struct Operator {
  // What its first input may be. Floats may also stand between a dequantize and a quantize.
  enum class Takes : std::uint8_t { floats, numbers, integers, booleans, anything, sequences_too };

  std::string_view name;  // with its domain in front, unless that is ONNX's own
  Takes takes;
  void (*translate)(Translation&);
  std::int64_t oldest_opset = 1;
};

// The families, one file each.
std::span<const Operator> control_operators();
std::span<const Operator> elementwise_operators();
std::span<const Operator> fused_operators();
std::span<const Operator> ml_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> matmul_operators();
std::span<const Operator> quantized_operators();
std::span<const Operator> random_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> sampling_operators();
std::span<const Operator> selection_operators();
std::span<const Operator> sequence_operators();
std::span<const Operator> signal_operators();
std::span<const Operator> spatial_operators();
std::span<const Operator> transformer_operators();

// All of them, by name.
const std::vector<Operator>& operator_list();
const Operator* operator_named(std::string_view name);
// Translates the node as if it were this operator.
void translate_as(std::string_view name, Translation& node);

void translate_einsum(Translation& node);

// Whether the operator is translated into layers that compute in double precision.
bool keeps_float64(const Operator& entry);

// Steps that several families use.
// Gives a result that an operator computed as output 0, in the type that ONNX numbers so.
void give_as_type(Translation& node, ValueId x, std::int64_t type);
ValueId binary(Translation& node, BinaryOp op, ValueId a, ValueId b);
ValueId unary(Translation& node, const UnaryFunction& function, ValueId x);
ValueId compared(Translation& node, Compare::Op op, ValueId a, ValueId b);
ValueId times(Translation& node, ValueId x, float factor);
ValueId cast(Translation& node, ValueId x, DType dtype);
ValueId transposed(Translation& node, ValueId x, const Ints& order);
ValueId with_new_axes(Translation& node, ValueId x, const Ints& axes);
ValueId joined(Translation& node, const ValueIds& parts, std::int64_t axis = 0);
// To the sizes in these lists, one after the other.
ValueId reshaped(Translation& node, ValueId x, const ValueIds& sizes);
// Along the last axis. `start` and `end` are lists of one place.
ValueId sliced(Translation& node, ValueId x, ValueId start, ValueId end, std::int64_t step = 1);
ValueId to_channels_last(Translation& node, ValueId x, int rank);
ValueId to_channels_first(Translation& node, ValueId x, int rank);
// The sizes of the axes of `x` from `start` up to `end`.
ValueId sizes_of(Translation& node, ValueId x, std::int64_t start = 0,
                 std::int64_t end = INT32_MAX);
// Their product, as a list of one.
ValueId count_of(Translation& node, ValueId x, std::int64_t start, std::int64_t end = INT32_MAX);
// The sizes of those axes; of all, if none is listed.
ValueId sizes_along(Translation& node, ValueId x, const Ints& axes);
// 0, 1, ... up to the one element of `length`.
ValueId count_up_to(Translation& node, ValueId length);
// A vector, shaped to broadcast along axis 1 of `x`.
ValueId along_channels(Translation& node, ValueId vector, ValueId x);
// The value of a constant with one element, unless it is a float64 that float32 lacks.
std::optional<float> known_scalar(const Translation& node, ValueId id);
// `inputs` are left and right codes, their scales, their zero points, and a bias.
ValueId scaled_integer_product(Translation& node, const ValueIds& inputs);
Window read_window(Translation& node);
Convolution read_convolution(Translation& node);
int convolution_rank(Translation& node, ValueId x, ValueId weights);

}  // namespace kvant::core::onnx
