#pragma once

#include "graph/builder.h"
#include "layers/core/float_kernel.h"
#include "serialization/tflite/translation.h"

namespace kvant::core::tflite {

// One operator of the file, and the means to add its layers. A `Fault::unsupported` error from its
// translation should read well after "NAME with".
class Operation final : public GraphBuilder {
 public:
  Operation(Translation& owner, const Subgraph& subgraph, const OperatorInfo& operator_info,
            ValueIds& values);

  // As in LiteRT, options that are missing or of another kind read as their defaults.
  template <class T>
  const T& options() const {
    alignas(4) static constexpr std::uint8_t empty_table[] = {4, 0, 4, 0, 4, 0, 0, 0};
    const bool given = info.options_type() == OptionsTraits<T>::enum_value && info.options();
    return *static_cast<const T*>(given ? info.options() : empty_table + 4);
  }
  Bytes custom_options() const;

  std::size_t input_count() const { return inputs_.size(); }
  std::size_t output_count() const { return outputs_.size(); }
  bool has_input(std::size_t index) const { return index < inputs_.size() && inputs_[index] >= 0; }
  // Early files leave an input out by making it empty.
  bool has_data(std::size_t index) const {
    return has_input(index) && input_type(index).count() > 0;
  }
  ValueId input(std::size_t index);
  ValueId optional_input(std::size_t index) { return has_input(index) ? input(index) : no_value; }
  ValueIds inputs();
  // The elements of an input that must be known when the model is loaded.
  QuantizedTensor constant_input(std::size_t index, std::string_view what);

  // As the file declares them. Their shapes may be missing or stale, unlike their ranks.
  const TensorInfo& input_info(std::size_t index) const;
  const TensorInfo& output_info(std::size_t index) const;
  TensorType input_type(std::size_t index) const { return declared(input_info(index)); }
  TensorType output_type(std::size_t index = 0) const { return declared(output_info(index)); }
  TensorType declared(const TensorInfo& tensor) const;
  const TensorInfo& tensor(std::int64_t index) const;

  // The same codes in another encoding.
  ValueId reinterpreted(ValueId id, const TensorType& encoding);

  // Adds the layer that gives all outputs, in their declared encodings.
  void finish(const Layer& layer, const ValueIds& inputs);
  // The same for a layer that copies its first input's codes, whatever the outputs declare.
  void finish_moving(const Layer& layer, ValueIds inputs);
  // Makes a value an output, with the parameters that the output declares.
  void finish_with(std::size_t index, ValueId id);
  void finish_complex(std::size_t index, const ComplexParts& parts);
  void set_output(std::size_t index, ValueId id);

  Translation& translation;
  const OperatorInfo& info;

 private:
  std::string value_name() override { return translation.file.copy_of(name()); }
  void on_added(Node& node) override { translation.expect_data(node.inputs); }

  const Subgraph& subgraph_;
  ValueIds& values_;  // by tensor
  Ints inputs_;
  Ints outputs_;
};

// That of its first output.
std::string operation_name(ModelFile& file, const Subgraph& subgraph, const OperatorInfo& info);

// A fused activation.
Clamp clamp_of(Activation activation);

}  // namespace kvant::core::tflite
