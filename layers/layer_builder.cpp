#include "layers/layer_builder.h"

#include <algorithm>

namespace kvant::core {
namespace {

// Values are the inputs, then constants and arrays in scratch memory.
class KernelChain final : public LayerBuilder {
 public:
  explicit KernelChain(const Signature& signature) : input_count_(std::ssize(signature.inputs)) {
    for (const auto& input : signature.inputs) slots_.push_back({input.value_or(Operand{})});
  }

  std::int32_t constant(const Tensor& tensor) override {
    slots_.push_back({{{tensor.dtype(), tensor.shape()}, tensor}});
    return static_cast<std::int32_t>(slots_.size() - 1);
  }

  Values add(const Layer& layer, const Values& inputs,
             const std::vector<TensorType>& encodings) override {
    Signature signature;
    for (const std::int32_t id : inputs) {
      signature.inputs.push_back(id == left_out ? std::nullopt : std::optional(slots_[id].operand));
    }
    for (const TensorType& encoding : encodings) signature.outputs.push_back({encoding});
    const Layer settled = layer.settle(signature);
    Link& link = links_.emplace_back(Link{.inputs = inputs});
    for (const Operand& output : signature.outputs) {
      link.outputs.push_back(static_cast<std::int32_t>(slots_.size()));
      slots_.push_back(
          {output, memory_.reserve<std::byte>(static_cast<std::int64_t>(output.bytes()))});
      if (output.count() > 0 && !link.kernel.run) link.kernel = settled.reference(signature);
    }
    link_scratch_ = std::max(link_scratch_, link.kernel.scratch_bytes);
    sources_.resize(std::max(sources_.size(), inputs.size()));
    targets_.resize(std::max(targets_.size(), encodings.size()));
    return link.outputs;
  }

  Kernel finish(const Values& results) && {
    const auto scratch = memory_.reserve<std::byte>(link_scratch_);
    Kernel kernel = memory_;
    kernel.run = [chain = std::move(*this), results, scratch](const Buffers& buffers) mutable {
      for (const Link& link : chain.links_) chain.run(link, buffers, scratch.in(buffers));
      for (std::size_t i = 0; i < results.size(); ++i) {
        std::memcpy(buffers.output(i), chain.source(results[i], buffers),
                    chain.slots_[results[i]].operand.bytes());
      }
    };
    return kernel;
  }

 private:
  struct Slot {
    Operand operand;
    Scratch<std::byte> place;
  };
  struct Link {
    Kernel kernel;
    Values inputs;
    Values outputs;
  };

  const void* source(std::int32_t id, const Buffers& buffers) const {
    if (id == left_out) return nullptr;
    if (id < input_count_) return buffers.input(id);
    const Slot& slot = slots_[id];
    return slot.operand.constant ? slot.operand.constant_data() : slot.place.in(buffers);
  }

  void run(const Link& link, const Buffers& buffers, std::byte* scratch) {
    for (std::size_t i = 0; i < link.inputs.size(); ++i) {
      sources_[i] = source(link.inputs[i], buffers);
    }
    for (std::size_t i = 0; i < link.outputs.size(); ++i) {
      targets_[i] = slots_[link.outputs[i]].place.in(buffers);
    }
    if (link.kernel.run) link.kernel.run({sources_.data(), targets_.data(), scratch});
  }

  std::int64_t input_count_;
  std::vector<Slot> slots_;
  std::vector<Link> links_;
  Kernel memory_;
  std::int64_t link_scratch_ = 0;
  std::vector<const void*> sources_;
  std::vector<void*> targets_;
};

}  // namespace

Kernel composed_reference(const Signature& signature, const Composition& compose) {
  LayerBuilder::Values inputs;
  for (std::int32_t i = 0; i < std::ssize(signature.inputs); ++i) {
    inputs.push_back(signature.has_input(i) ? i : LayerBuilder::left_out);
  }
  KernelChain chain(signature);
  const LayerBuilder::Values results = compose(inputs, chain);
  return std::move(chain).finish(results);
}

}  // namespace kvant::core
