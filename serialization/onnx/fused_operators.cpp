#include <algorithm>

#include "base/limits.h"
#include "graph/block_matmuls.h"
#include "layers/nn/matmul.h"
#include "layers/nn/normalization.h"
#include "layers/quant/linear_quantization.h"
#include "layers/shape/gather.h"
#include "serialization/onnx/operators.h"
#include "tensor/two_bit_codes.h"

// What ONNX Runtime's optimizer and its 4-bit quantizer leave in a file.
namespace kvant::core::onnx {
namespace {

ValueId plus_optional(Translation& node, ValueId x, std::size_t index) {
  const ValueId addend = node.optional_input(index);
  return addend == no_value ? x : binary(node, BinaryOp::add, x, addend);
}

template <UnaryOp op>
void translate_biased_gelu(Translation& node) {
  node.give(unary(node, {op}, plus_optional(node, node.input(0), 1)));
}

template <Normalization::Kind kind>
void translate_skip_normalization(Translation& node) {
  const bool centres = kind == Normalization::Kind::standard;
  const ValueId biased = plus_optional(node, node.input(0), centres ? 4 : 3);
  const ValueId sum = binary(node, BinaryOp::add, biased, node.input(1));
  node.give(node.add(Normalization{.kind = kind, .epsilon = node.real("epsilon", 1e-12F)},
                     {sum, node.input(2), centres ? node.optional_input(3) : no_value}));
  node.give(sum, 3);
}

void translate_fused_matmul(Translation& node) {
  node.expect("transBatchA", {0});
  node.expect("transBatchB", {0});
  node.give(MatMul{node.flag("transA"), node.flag("transB")}, 2);
  node.give(times(node, node.outputs()[0], node.real("alpha", 1)));
}

void translate_fused_conv(Translation& node) {
  std::vector<float> given = node.reals("activation_params");
  given.resize(2);
  const UnaryFunction functions[] = {{UnaryOp::clamp, 0, infinity},
                                     {UnaryOp::clamp, given[0], given[1]},
                                     {UnaryOp::leaky_relu, given[0]},
                                     {UnaryOp::hard_sigmoid, given[0], given[1]},
                                     {UnaryOp::sigmoid},
                                     {UnaryOp::tanh}};
  translate_as("Conv", node);
  node.give(plus_optional(node, node.outputs()[0], 3));
  if (!node.has("activation")) return;
  const int chosen =
      node.choice("activation", {"Relu", "Clip", "LeakyRelu", "HardSigmoid", "Sigmoid", "Tanh"});
  node.give(unary(node, functions[chosen], node.outputs()[0]));
}

const Tensor& constant_at(Translation& node, std::size_t index, std::string_view what) {
  const auto& constant = node[node.input(index)].constant;
  if (!constant) node.fail_for_lack(text(what, " that are not constant"));
  return *constant;
}

// The type that holds codes of the node's `bits`.
DType packed_code_type(Translation& node) {
  node.expect("bits", {4, 2, 8});
  return node.integer("bits", 4) == 8 ? DType::uint8 : DType::uint4;
}

// Bytes of packed codes, with 2-bit ones spread to 4 bits.
Tensor packed_codes(Translation& node, const Tensor& bytes) {
  if (node.integer("bits", 4) != 2 || bytes.dtype() != DType::uint8) return bytes;
  const Tensor codes = from_2_bit_codes(DType::uint4, {bytes.count() * 4}, bytes.bytes());
  return {DType::uint8, {bytes.count() * 2}, codes.bytes()};
}

// The first `length` elements of each row. The rows fill `bytes` evenly.
Tensor leading_columns(const Tensor& bytes, DType dtype, std::int64_t rows, std::int64_t length,
                       std::string_view what) {
  const std::int64_t stride = bytes.count() / rows * 8 / bits_of(dtype);
  require(bytes.dtype() == DType::uint8 && bytes.count() % rows == 0 && stride >= length, "its ",
          what, " are ", bytes.dtype(), bytes.shape(), "; expected uint8 for ", rows, " rows of ",
          length);
  if (stride == length) return {dtype, {rows, length}, bytes.bytes()};
  Tensor result(dtype, {rows, length});
  StridedCopy{{rows, length}, {stride, 1}, {length, 1}}.run(dtype, bytes.data(), result.data());
  return result;
}

QuantParams::ZeroPoints block_zero_points(Translation& node, DType dtype, std::int64_t rows,
                                          std::int64_t blocks,
                                          std::vector<float>* fractions = nullptr) {
  if (node.optional_input(3) == no_value) return {1 << (node.integer("bits", 4) - 1)};
  const Tensor& given = constant_at(node, 3, "zero points");
  const Tensor unpacked =
      is_float(given.dtype())
          ? given
          : leading_columns(packed_codes(node, given), dtype, rows, blocks, "zero points");
  QuantParams::ZeroPoints zeros;
  for (const float zero : unpacked.to_floats()) {
    if (!(zero >= 0 && zero <= 255))
      fail(Fault::unsupported, "a zero point of ", zero, " (supported: 0 to 255)");
    if (fractions != nullptr) {
      fractions->push_back(zero - round_down(zero));
    } else if (zero != round_down(zero)) {
      fail(Fault::unsupported, "a zero point of ", zero, " (supported: whole codes)");
    }
    zeros.push_back(static_cast<std::int32_t>(zero));
  }
  return zeros;
}

void translate_matmul_n_bits(Translation& node) {
  const bool allows_8_bits = node.integer("accuracy_level", 0) == 4;
  const DType dtype = packed_code_type(node);
  if (!node.refusals().empty()) return;
  const Shape shape = {node.integer("N"), node.integer("K")};
  const std::int64_t block = node.integer("block_size");
  require(shape.count() > 0 && block > 0 && block <= max_elements, "its weights are ", shape,
          " in blocks of ", block, "; expected positive sizes");
  const std::int64_t blocks = divide_up(shape[1], block);
  const Tensor& packed = constant_at(node, 1, "weights");
  const std::int64_t row_bytes = blocks * divide_up(block * node.integer("bits", 4), 8);
  require(packed.count() / shape[0] == row_bytes, "its weights are ", packed.shape(), "; expected ",
          shape[0], " rows of ", row_bytes, " bytes");
  std::vector<float> fractions;
  const std::vector<float> scales = constant_at(node, 2, "scales").to_floats();
  const QuantizedTensor weights(
      leading_columns(packed_codes(node, packed), dtype, shape[0], shape[1], "weights"),
      QuantParams::per_block(1, block, scales,
                             block_zero_points(node, dtype, shape[0], blocks, &fractions)));
  const MatMul product{.transpose_right = true};
  ValueId y = node.add(product, {node.input(0), node.constant(weights), node.optional_input(5)});
  if (allows_8_bits) use_8_bit_activations(node.graph, node.graph.nodes.back());
  // What a zero point has beyond a whole code is a second matrix, of -1 in each block.
  if (std::ranges::count(fractions, 0.0F) < std::ssize(fractions)) {
    require(fractions.size() == scales.size(), "it has ", fractions.size(), " zero points for ",
            scales.size(), " scales");
    for (std::size_t i = 0; i < scales.size(); ++i) fractions[i] *= scales[i];
    const QuantizedTensor rest(Tensor(DType::uint4, shape),
                               QuantParams::per_block(1, block, fractions, {1}));
    y = binary(node, BinaryOp::add, y, node.add(product, {node.input(0), node.constant(rest)}));
  }
  node.give(y);
}

// Rows of bytes, laid out like the weights of `MatMulNBits`, which may share them.
ValueId packed_table(Translation& node, std::int64_t axis, std::int64_t block) {
  const DType dtype = packed_code_type(node);
  if (!node.refusals().empty()) return node.destination().unknown;
  const Tensor& bytes = constant_at(node, 0, "codes");
  if (bytes.shape().rank() != 2 || (axis != 1 && axis != -1) || bytes.count() == 0) {
    fail(Fault::unsupported, "a uint8 table that is not a matrix with blocks along its rows");
  }
  require(block > 0 && block <= max_elements, "its block size is ", block);
  const std::int64_t rows = bytes.shape()[0];
  const std::int64_t length = bytes.shape()[1] * 8 / node.integer("bits", 4);
  return node.constant(
      {leading_columns(packed_codes(node, bytes), dtype, rows, length, "codes"),
       QuantParams::per_block(1, block, constant_at(node, 2, "scales").to_floats(),
                              block_zero_points(node, dtype, rows, divide_up(length, block)))});
}

void translate_gather_block_quantized(Translation& node) {
  const ParameterLayout layout{node.integer("quantize_axis", 1), node.integer("block_size", 128)};
  ValueId table = node.input(0);
  if (is_4_bit(node[table].dtype)) {
    node.expect("bits", {4, 2});
    table = node.add(DequantizeLinear{layout}, {table, node.input(2), node.optional_input(3)},
                     DType::float32);
  } else {
    table = packed_table(node, layout.axis, layout.block_size);
  }
  node.give(
      node.add(Gather{node.integer("gather_axis", 0)}, {table, node.input(1)}, DType::float32));
}

}  // namespace

std::span<const Operator> fused_operators() {
  using enum Operator::Takes;
  static constexpr Operator list[] = {
      {"com.microsoft.BiasGelu", floats, translate_biased_gelu<UnaryOp::gelu>},
      {"com.microsoft.FastGelu", floats, translate_biased_gelu<UnaryOp::gelu_tanh>},
      {"com.microsoft.FusedConv", floats, translate_fused_conv},
      {"com.microsoft.FusedMatMul", floats, translate_fused_matmul},
      {"com.microsoft.GatherBlockQuantized", integers, translate_gather_block_quantized},
      {"com.microsoft.MatMulNBits", floats, translate_matmul_n_bits},
      {"com.microsoft.SkipLayerNormalization", floats,
       translate_skip_normalization<Normalization::Kind::standard>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", floats,
       translate_skip_normalization<Normalization::Kind::rms>},
  };
  return list;
}

}  // namespace kvant::core::onnx
