#pragma once

#include "graph/builder.h"
#include "layers/core/float_kernel.h"
#include "serialization/ini/keys.h"
#include "serialization/ini/weights.h"

namespace kvant::core::ini {

// An N:C:H:W tensor on its way through the graph, which may hold it as N:H:W:C.
struct Flow {
  ValueId value = no_value;
  bool channels_last = false;

  // Where the graph has this axis of N:C:H:W.
  std::int64_t place_of(std::int64_t axis) const;
};
using Flows = std::vector<Flow>;

// Adds one section to a graph. Values get their shapes for a batch of one, while the layers are
// kept as they were given, so that they serve any batch.
class Builder final : public GraphBuilder {
 public:
  struct ModelFacts {
    DType weight_dtype = DType::float32;
    std::optional<DType> activation_dtype;
    std::function<Weights&()> weights;  // opens the file at the first call
  };

  Builder(Graph& target, const Keys& keys, const ModelFacts& model);

  const Keys& keys() const { return keys_; }
  Shape shape(const Flow& flow) const;  // N:C:H:W
  Encoding encoding(const Flow& flow) const;

  // Named after the section.
  ValueId named_constant(const QuantizedTensor& tensor, std::string_view name);
  Flow in_layout(const Flow& flow, bool channels_last);
  Flow converted(const Flow& flow, const Encoding& wanted);
  Flow reshaped(const Flow& flow, const Ints& sample_dims);

  // `saved_dtype` is the section's, unless `is_float32`.
  QuantizedTensor weight(Wanted wanted, bool is_float32 = false);
  bool has_named_weights() const { return model_.weights().is_named(); }

  // The section's activation if it is a relu, which the caller's layer then applies.
  Clamp take_clamp();
  // What the section's own layer may give with no loss: its declared codes if no activation
  // follows, and otherwise floats.
  Encoding own_encoding(const Flow& input) const;
  Flow activate(const Flow& flow, std::string_view activation);
  // Applies the keys that any section may have to its own layer's result.
  Flow finish(Flow flow, const Flow& input);

 private:
  std::string value_name() override;
  void on_added(Node& node) override;
  bool has_activation() const;
  std::optional<Encoding> declared_encoding(const Flow& input) const;

  const Keys& keys_;
  const ModelFacts& model_;
  std::int64_t first_value_;  // of this section
  bool is_activated_ = false;
};

}  // namespace kvant::core::ini
