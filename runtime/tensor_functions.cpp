#include "runtime/tensor_functions.h"

#include "layers/math/unary.h"
#include "layers/nn/matmul.h"
#include "layers/quant/convert.h"
#include "runtime/runner.h"

namespace kvant::core::functions {
namespace {

// Operands are the graph's inputs, since a layer of constants would never reach the backend.
std::vector<QuantizedTensor> run_layer(const Layer& layer,
                                       const std::vector<QuantizedTensor>& sources,
                                       const std::vector<Target>& targets, const Settings& settings,
                                       const QuantizedTensor* weights = nullptr) {
  Graph graph;
  ValueIds inputs;
  std::vector<Tensor> codes;
  for (const QuantizedTensor& operand : sources) {
    const TensorType type = operand.type();
    require(type.is_real(), "a tensor is plain ", type.dtype, "; expected floats or codes");
    inputs.push_back(
        graph.add_input(text("input ", inputs.size()), type.dtype, type.shape.dims(), type.quant));
    codes.push_back(operand.codes());
  }
  if (weights != nullptr) inputs.push_back(graph.add_constant(*weights));
  ValueIds outputs;
  for (const Target& target : targets) {
    require(is_float(target.dtype) || target.quant, "a result of ", target.dtype,
            " needs a scale and a zero point");
    for (const float scale : target.quant.scales()) {
      require(scale > 0, "a scale is ", scale, "; expected a positive, finite number");
    }
    outputs.push_back(graph.add_value(target.dtype, target.quant));
    graph.add_output(text("output ", outputs.size() - 1), outputs.back());
  }
  // Checked here, so that messages speak of the arguments and not of a model.
  Operands operands = graph.operands(graph.add_node(layer, inputs, outputs));
  layer.resolve(operands);
  return Runner(std::make_shared<const Model>(std::move(graph)), settings).run_on(codes);
}

}  // namespace

QuantizedTensor convert(const QuantizedTensor& x, const Target& target, const Settings& settings) {
  return run_layer(Convert{}, {x}, {target}, settings)[0];
}

QuantParams::Scales scales_in(const Tensor& scales) {
  require(is_float(scales.dtype()), "the scales are ", scales.dtype(), "; expected floats");
  return scales.to_floats();
}

QuantParams::ZeroPoints zero_points_in(const Tensor& zero_points) {
  require(is_integer(zero_points.dtype()), "the zero points are ", zero_points.dtype(),
          "; expected integers");
  QuantParams::ZeroPoints list;
  for (const std::int64_t zero : zero_points.to_ints()) {
    require(zero >= INT32_MIN && zero <= INT32_MAX, "the zero point ", zero, " is outside int32");
    list.push_back(static_cast<std::int32_t>(zero));
  }
  return list;
}

std::vector<QuantizedTensor> quantize_each(const std::vector<QuantizedTensor>& tensors,
                                           const Tensor& scales, const Tensor& zero_points,
                                           DType dtype, const Settings& settings) {
  const QuantParams::Scales scale = scales_in(scales);
  const QuantParams::ZeroPoints zero = zero_points_in(zero_points);
  require(scale.size() == tensors.size() && zero.size() == tensors.size(), "there are ",
          scale.size(), " scale(s) and ", zero.size(), " zero point(s) for ", tensors.size(),
          " tensor(s); expected one of each for every tensor");
  std::vector<QuantizedTensor> results(tensors.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const auto quantize_one = [&] {
      return convert(tensors[i], {dtype, QuantParams::per_tensor(scale[i], zero[i])}, settings);
    };
    results[i] = within(quantize_one, "tensor ", i);
  }
  return results;
}

QuantizedTensor leaky_relu(const QuantizedTensor& x, float alpha, const Target& target,
                           const Settings& settings) {
  require(is_finite(alpha), "alpha is ", alpha, "; expected a finite number");
  return run_layer(Unary{{UnaryOp::leaky_relu, alpha}}, {x}, {target}, settings)[0];
}

QuantizedTensor matmul(const QuantizedTensor& left, const QuantizedTensor& right,
                       const Target& target, const Settings& settings) {
  return run_layer(MatMul{}, {left}, {target}, settings, &right)[0];
}

FakeRanges symmetric_ranges(std::vector<float> max, std::int64_t bits, std::int64_t axis) {
  std::vector<float> min = max;
  for (float& value : min) value = -value;
  return {std::move(min), std::move(max), axis, bits, true};
}

Tensor fake_quantize(const QuantizedTensor& x, const FakeRanges& ranges, const Settings& settings) {
  return run_layer(FakeQuantize{ranges}, {x}, {Target{}}, settings)[0].codes();
}

FakeGradients fake_quantize_gradients(const QuantizedTensor& x, const QuantizedTensor& dy,
                                      const FakeRanges& ranges, const Settings& settings) {
  const auto results =
      run_layer(FakeQuantizeGradients{ranges}, {x, dy}, std::vector<Target>(3), settings);
  return {results[0].codes(), results[1].codes(), results[2].codes()};
}

}  // namespace kvant::core::functions
