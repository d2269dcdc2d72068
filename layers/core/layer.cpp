#include "layers/core/layer.h"

#include "layers/math/wide_kernels.h"

namespace kvant::core {
namespace {

void check_copied_encodings(Role role, const Operands& operands) {
  const std::size_t moved = role == Role::copies_all ? operands.inputs.size() : 1;
  for (std::size_t i = 0; i < moved; ++i) {
    const Operand& input = operands.input(i);
    if (!input.quant.has_one_scale()) {
      fail(Fault::unsupported, "it moves codes with one scale, but input ", i, " is ", input);
    }
    for (const Operand& output : operands.outputs) {
      require(input.same_encoding(output), "it moves data unchanged, but input ", i, " is ", input,
              " and an output is ", output);
    }
  }
}

}  // namespace

Layer::Layer(const Interface* owned) : self_(owned) {}

Traits Layer::traits() const {
  Traits traits = self_->traits();
  traits.is_pointwise = traits.is_pointwise || role() == Role::elementwise;
  traits.picks = traits.picks || role() == Role::copies_first;
  return traits;
}

Layer Layer::resolve(Operands& operands) const {
  Layer resolved = self_->infer(operands);
  while (!operands.inputs.empty() && !operands.inputs.back()) operands.inputs.pop_back();
  if (role() == Role::copies_first || role() == Role::copies_all) {
    check_copied_encodings(role(), operands);
  }
  for (const Operand& output : operands.outputs) {
    require(operands.partial_values != nullptr || output.shape.is_known(), "the shape ",
            output.shape, " has a negative size");
    output.quant.check(output.dtype, output.shape);
  }
  return resolved;
}

KVANT_SETUP Kernel Layer::reference(const Operands& operands) const {
  Kernel wide = wide_kernel(*this, operands);
  return wide.run ? std::move(wide) : self_->reference(operands);
}

KVANT_SETUP Kernel Layer::copying_kernel(Copies copies, const Operands& operands) {
  for (Copy& move : copies.list) move.copy = move.copy.simplified();
  const DType dtype = operands.output().dtype;
  return {.run = [copies = std::move(copies), dtype](const Buffers& buffers) {
    for (const Copy& move : copies.list) {
      const void* from =
          move.input == Copy::fill ? copies.fill_value.data() : buffers.input(move.input);
      move.copy.run(dtype, from, buffers.output(move.output));
    }
  }};
}

std::vector<Tensor> evaluate(const Layer& layer, const Operands& operands) {
  std::vector<const void*> inputs;
  inputs.reserve(operands.inputs.size());
  for (const auto& input : operands.inputs) {
    inputs.push_back(input ? input->constant_data() : nullptr);
  }
  std::vector<Tensor> results;
  std::vector<void*> outputs;
  bool all_empty = true;
  for (const Operand& output : operands.outputs) {
    outputs.push_back(results.emplace_back(output.dtype, output.shape).data());
    all_empty = all_empty && output.count() == 0;
  }
  if (all_empty) return results;
  const Kernel kernel = layer.reference(operands);
  const Bytes scratch = Bytes::allocate(kernel.scratch_bytes);
  kernel.run({inputs.data(), outputs.data(), scratch.data()});
  return results;
}

}  // namespace kvant::core
