#pragma once

#include "layers/math/binary.h"
#include "layers/math/unary.h"
#include "layers/nn/convolution.h"
#include "test/support/values.h"

namespace kvant::core::testing {

// Builds a graph as an importer would, and compares it with its lowered self.
class Lowering : public ::testing::Test {
 protected:
  ValueId input(const Shape& shape, const Encoding& encoding = {});
  ValueId weights(const Shape& shape) {
    return graph.add_constant(random.tensor(DType::float32, shape));
  }
  ValueId scalar(float value) { return graph.add_constant(floats({}, {value})); }
  // The output is encoded like the first input.
  ValueId layer(const Layer& added, const ValueIds& inputs);
  ValueId binary(BinaryOp op, ValueId a, ValueId b) { return layer(Binary{op}, {a, b}); }
  ValueId unary(const UnaryFunction& function, ValueId x) { return layer(Unary{function}, {x}); }
  ValueId converted(ValueId x, const Encoding& encoding = {});
  ValueId rounded(ValueId x, const Encoding& encoding) { return converted(converted(x, encoding)); }
  // On [batch, channels, height, width], as ONNX has it.
  ValueId convolved(ValueId x, ValueId filters, const Convolution& convolution = {});

  // Lowers the graph with these outputs, and names the layers: those that write codes with a *.
  // The outputs must stay within `slack` of what they were, and lowering again must change nothing.
  std::string lowered(const ValueIds& outputs, double slack = 0);

  static Encoding bytes(float scale, int zero_point = 128) {
    return {DType::uint8, QuantParams::per_tensor(scale, zero_point)};
  }

  Random random{7};
  Graph graph;
};

}  // namespace kvant::core::testing
