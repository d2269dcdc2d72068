#pragma once

#include <bitset>
#include <set>

#include "graph/builder.h"
#include "serialization/onnx/tensor_reader.h"

namespace kvant::core::onnx {

// What a tensor is in the file, where that is not the type that it is computed in.
struct Precision {
  FloatType type = FloatType::float32;
};

// What a name in the file stands for.
struct Named {
  ValueId value = no_value;
  Precision precision;
  ValueId layout =
      no_value;  // of a sequence, whose elements `value` holds: see layers/shape/sequence.h
};

// What all nodes of one file are translated into, and with.
struct Destination {
  Graph graph;
  TensorReader tensors;
  // By value, where the operators alone tell it: ONNX aligns channels by counting from the front.
  std::vector<std::optional<int>> ranks;
  // Stands for every tensor that follows from something refused.
  ValueId unknown = graph.add_value(DType::float32);
  // Tensors that stand for a classifier's strings or maps, and so can only be the model's outputs.
  std::map<ValueId, std::string_view> stand_ins;  // with the type that each stands for
  // Translates a branch or a body that reads these inputs, and returns its outputs.
  std::function<std::vector<Named>(const GraphMessage&, const std::vector<Named>&)> add_subgraph;
  std::int64_t random_layers = 0;  // so far
  // By value, what the first `inferred_nodes` layers tell of its shape.
  std::vector<std::optional<Shape>> shapes;
  std::size_t inferred_nodes = 0;
};

// A node's attributes. Those that no translator asks for are refused.
class Attributes {
 public:
  explicit Attributes(const NodeMessage& node) : list_(node.attributes) {}

  bool has(std::string_view name) const;
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> usual = {});
  bool flag(std::string_view name, bool usual = false);
  float real(std::string_view name, float usual);
  Ints integers(std::string_view name);  // empty if absent
  std::vector<float> reals(std::string_view name);
  std::string_view word(std::string_view name, std::string_view usual = {});
  std::vector<std::string_view> words(std::string_view name);
  // The place of the attribute's word among `known`; the first is the default.
  int choice(std::string_view name, std::initializer_list<std::string_view> known);
  // Refuses any other value.
  void expect(std::string_view name, std::initializer_list<std::int64_t> accepted);
  // For one that cannot change the result.
  void accept(std::string_view name);
  const Attribute* find(std::string_view name, Attribute::Type type);
  const Attribute& get(std::string_view name, Attribute::Type type);

  // Notes what is unsupported and goes on, so that one message can list everything.
  template <class... Parts>
  void refuse(const Parts&... parts) {
    refusals_.push_back(text(parts...));
  }
  void refuse_unread();
  const std::vector<std::string>& refusals() const { return refusals_; }

 private:
  const std::vector<Attribute>& list_;
  std::bitset<64> read_;
  std::vector<std::string> refusals_;
};

// One ONNX node on its way into the graph.
class Translation final : public GraphBuilder, public Attributes {
 public:
  Translation(Destination& destination, const NodeMessage& node, std::int64_t opset,
              const std::vector<Named>& inputs);

  std::int64_t opset() const { return opset_; }
  std::size_t input_count() const { return inputs_.size(); }
  ValueId input(std::size_t index);
  ValueId optional_input(std::size_t index);  // `no_value` if it is left out
  ValueIds all_inputs();
  // Lets one operator's translator serve another that wraps it.
  void replace_inputs(ValueIds inputs);
  // For an operator that has no form in double precision: its inputs become float32 that stand for
  // float64, and so its outputs do, until they are widened.
  void narrow_inputs();
  void widen_outputs();
  void check_inputs_were_read() const;

  bool wants_output(std::size_t index) const;
  const ValueIds& outputs() const { return outputs_; }
  void give(ValueId value, std::size_t index = 0);
  // Gives as output 0 a layer that reads the first `inputs` inputs, and has the type of the first.
  void give(const Layer& layer, std::size_t inputs = 1);

  // For the operators that take or give sequences, or pass any value on as it is.
  Named named_input(std::size_t index);
  void give(const Named& named, std::size_t index = 0);
  Named named_output(std::size_t index) const;
  // Refuses for want of a rank or a constant, unless that may follow from an earlier refusal.
  [[noreturn]] void fail_for_lack(const std::string& what) const;
  Destination& destination() const { return destination_; }

  Precision precision(std::size_t input) const;
  // Unless it is set, an output's type is that of the first float input.
  Precision output_precision(std::size_t index) const;
  void set_precision(std::size_t output, const Precision& precision);

  StoredTensor read_tensor(const Attribute& attribute) const;
  std::optional<int> rank(ValueId id) const;
  // These ask all layers so far, and so know more. Sizes may be unknown.
  std::optional<Shape> inferred_shape(ValueId id);
  std::optional<int> inferred_rank(ValueId id);
  std::optional<int> broadcast_rank(const ValueIds& operands) const;
  ValueId with_rank(ValueId id, std::optional<int> rank);

 private:
  void on_added(Node& node) override;
  std::optional<Shape> known_shape(ValueId id) const;
  void infer_outputs(const Node& node);

  Destination& destination_;
  const NodeMessage& node_;
  std::int64_t opset_;
  ValueIds inputs_;
  std::vector<bool> inputs_read_;
  std::vector<Precision> precisions_;
  ValueIds layouts_;
  ValueIds outputs_;
  ValueIds output_layouts_;
  std::vector<Precision> output_precisions_;
};

// The node's own name, or else its first output's.
std::string_view name_of(const NodeMessage& node);

}  // namespace kvant::core::onnx
