#include "layers/core/float_kernel.h"

namespace kvant::core {
namespace {

struct StagedOperand {
  std::size_t index = 0;
  TensorType type;
  Scratch<float> reals;
};

}  // namespace

Kernel real_kernel(const Signature& signature, Kernel on_floats) {
  Kernel kernel{.scratch_bytes = on_floats.scratch_bytes};
  const auto stage = [&](std::vector<StagedOperand>& list, std::size_t i, const TensorType& type) {
    if (type.dtype != DType::float32)
      list.push_back({i, type, kernel.reserve<float>(type.count())});
  };
  std::vector<StagedOperand> read;
  std::vector<StagedOperand> written;
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    if (signature.has_input(i)) stage(read, i, signature.input(i));
  }
  for (std::size_t i = 0; i < signature.outputs.size(); ++i) stage(written, i, signature.output(i));
  if (read.empty() && written.empty()) return on_floats;

  kernel.run = [read, written, run = std::move(on_floats.run),
                inputs = std::vector<const void*>(signature.inputs.size()),
                outputs =
                    std::vector<void*>(signature.outputs.size())](const Buffers& buffers) mutable {
    inputs.assign(buffers.inputs, buffers.inputs + inputs.size());
    outputs.assign(buffers.outputs, buffers.outputs + outputs.size());
    for (const StagedOperand& operand : read) {
      operand.type.read_reals(buffers.input(operand.index), operand.reals.in(buffers));
      inputs[operand.index] = operand.reals.in(buffers);
    }
    for (const StagedOperand& operand : written) outputs[operand.index] = operand.reals.in(buffers);
    run({inputs.data(), outputs.data(), buffers.scratch});
    for (const StagedOperand& operand : written) {
      operand.type.write_reals(operand.reals.in(buffers), buffers.output(operand.index));
    }
  };
  return kernel;
}

Rounding Clamp::rounding(const TensorType& output) const {
  const Quantize quantize = output.quantizer();
  if (is_open()) return quantize.rounding;
  const std::int64_t first = quantize(lowest);
  const std::int64_t second = quantize(highest);
  return {quantize.rounding.zero_point, at_most(first, second), at_least(first, second)};
}

void Clamp::check() const {
  require(lowest <= highest, "its limits are ", lowest, " to ", highest, ", an empty range");
}

}  // namespace kvant::core
