#include "serialization/tflite/weights.h"

#include <algorithm>

#include "layers/quant/convert.h"

namespace kvant::core::tflite {

ValueId hybrid_weights(Operation& op, ValueId id) {
  const Value& weights = op.graph[id];
  const QuantParams& params = weights.quant;
  if (weights.dtype != DType::uint8 || !params || params.block_size() > 0) return id;
  const auto& zeros = params.zero_points();
  if (std::any_of(zeros.begin(), zeros.end(), [](std::int32_t zero) { return zero != 0; }))
    return id;
  if (!weights.constant) return op.add(Cast{}, {id}, {DType::int8, params});
  return op.graph.add_constant(
      {Tensor(DType::int8, weights.shape, weights.constant->bytes()), params});
}

ValueId weights_for(Operation& op, std::size_t index, ValueId left) {
  const ValueId id = op.input(index);
  return is_float(op.graph[left].dtype) ? hybrid_weights(op, id) : id;
}

ValueId bias_for(Operation& op, std::size_t index, ValueId left, ValueId weights) {
  if (!op.has_input(index)) return no_value;
  const ValueId id = op.input(index);
  const Value& bias = op.graph[id];
  if (bias.has_shape && bias.count() == 0) return no_value;
  if (is_float(bias.dtype)) return id;
  const QuantParams& left_params = op.graph[left].quant;
  const QuantParams& weight_params = op.graph[weights].quant;
  if (!left_params.is_per_tensor() || !weight_params || weight_params.block_size() > 0) {
    return op.reinterpreted(id, op.input_type(index));
  }
  QuantParams::Scales scales = weight_params.scales();
  op.translation.file.spend(scales.size());
  for (float& scale : scales) scale *= left_params.scale();
  const int last_axis = static_cast<int>(size_of(op.input_info(index).shape())) - 1;
  return op.reinterpreted(
      id, {.dtype = bias.dtype,
           .quant = scales.size() == 1 ? QuantParams::per_tensor(scales[0])
                                       : QuantParams::per_axis(last_axis, std::move(scales))});
}

GemmOptions::Dynamic dynamic_for(const TensorType& left, const TensorType& weights,
                                 int output_axis) {
  const QuantParams& params = weights.quant;
  const bool one_scale_for_each_sum =
      params.is_per_tensor() ||
      (params.scheme() == QuantParams::Scheme::per_axis && params.axis() == output_axis);
  return left.dtype == DType::float32 && one_scale_for_each_sum ? GemmOptions::Dynamic::per_row
                                                                : GemmOptions::Dynamic::off;
}

}  // namespace kvant::core::tflite
