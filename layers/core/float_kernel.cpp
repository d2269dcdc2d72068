#include "layers/core/float_kernel.h"

namespace kvant::core {
namespace {

struct StagedOperand {
  std::size_t index = 0;
  TensorType type;
  Scratch<float> floats;
};

}  // namespace

KVANT_SETUP Kernel float_kernel(const Operands& operands, Kernel on_floats) {
  Kernel kernel{.scratch_bytes = on_floats.scratch_bytes};
  const auto stage = [&](std::vector<StagedOperand>& list, std::size_t i, const TensorType& type) {
    if (type.dtype != DType::float32)
      list.push_back({i, type, kernel.reserve<float>(type.count())});
  };
  std::vector<StagedOperand> read;
  std::vector<StagedOperand> written;
  for (std::size_t i = 0; i < operands.inputs.size(); ++i) {
    if (operands.has_input(i)) stage(read, i, operands.input(i));
  }
  for (std::size_t i = 0; i < operands.outputs.size(); ++i) stage(written, i, operands.output(i));
  if (read.empty() && written.empty()) return on_floats;

  kernel.run = [read, written, run = std::move(on_floats.run),
                inputs = std::vector<const void*>(operands.inputs.size()),
                outputs =
                    std::vector<void*>(operands.outputs.size())](const Buffers& buffers) mutable {
    inputs.assign(buffers.inputs, buffers.inputs + inputs.size());
    outputs.assign(buffers.outputs, buffers.outputs + outputs.size());
    for (const StagedOperand& operand : read) {
      operand.type.read_floats(buffers.input(operand.index), operand.floats.in(buffers));
      inputs[operand.index] = operand.floats.in(buffers);
    }
    for (const StagedOperand& operand : written)
      outputs[operand.index] = operand.floats.in(buffers);
    run({inputs.data(), outputs.data(), buffers.scratch});
    for (const StagedOperand& operand : written) {
      operand.type.write_floats(operand.floats.in(buffers), buffers.output(operand.index));
    }
  };
  return kernel;
}

Rounding Clamp::rounding(const TensorType& output) const {
  const Quantize quantize = output.quantizer();
  if (is_open()) return quantize.rounding;
  const std::int64_t first = quantize(lowest);
  const std::int64_t second = quantize(highest);
  return {quantize.rounding.zero_point, min(first, second), max(first, second)};
}

void Clamp::check() const {
  require(lowest <= highest, "its limits are ", lowest, " to ", highest, ", an empty range");
}

}  // namespace kvant::core
