#include "layers/core/layer.h"

namespace kvant::core {
namespace {

void check_moved_encodings(Role role, const Signature& signature) {
  const std::size_t moved = role == Role::moves_all ? signature.inputs.size() : 1;
  for (std::size_t i = 0; i < moved; ++i) {
    const Operand& input = signature.input(i);
    if (!input.quant.has_one_scale()) {
      fail(Fault::unsupported, "it moves codes with one scale, but input ", i, " is ", input);
    }
    for (const Operand& output : signature.outputs) {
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
  traits.picks = traits.picks || role() == Role::moves_first;
  return traits;
}

Layer Layer::settle(Signature& signature) const {
  Layer settled = self_->infer(signature);
  while (!signature.inputs.empty() && !signature.inputs.back()) signature.inputs.pop_back();
  if (role() == Role::moves_first || role() == Role::moves_all) {
    check_moved_encodings(role(), signature);
  }
  for (const Operand& output : signature.outputs) output.quant.check(output.dtype, output.shape);
  return settled;
}

Kernel Layer::moving_kernel(Moves moves, const Signature& signature) {
  for (Move& move : moves.list) move.copy = move.copy.simplified();
  const DType dtype = signature.output().dtype;
  return {.run = [moves = std::move(moves), dtype](const Buffers& buffers) {
    for (const Move& move : moves.list) {
      const void* from =
          move.input == Move::fill ? moves.fill_value.data() : buffers.input(move.input);
      move.copy.run(dtype, from, buffers.output(move.output));
    }
  }};
}

std::vector<Tensor> evaluate(const Layer& layer, const Signature& signature) {
  std::vector<const void*> inputs;
  inputs.reserve(signature.inputs.size());
  for (const auto& input : signature.inputs) {
    inputs.push_back(input ? input->constant_data() : nullptr);
  }
  std::vector<Tensor> results;
  std::vector<void*> outputs;
  bool all_empty = true;
  for (const Operand& output : signature.outputs) {
    outputs.push_back(results.emplace_back(output.dtype, output.shape).data());
    all_empty = all_empty && output.count() == 0;
  }
  if (all_empty) return results;
  const Kernel kernel = layer.reference(signature);
  const Bytes scratch = Bytes::allocate(kernel.scratch_bytes);
  kernel.run({inputs.data(), outputs.data(), scratch.data()});
  return results;
}

}  // namespace kvant::core
