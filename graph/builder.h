#pragma once

#include "graph/graph.h"

namespace kvant::core {

// A value's type before its shape is known.
struct Encoding {
  DType dtype;
  QuantParams quant;

  Encoding(DType element_type = DType::float32, QuantParams params = {})
      : dtype(element_type), quant(std::move(params)) {}
  Encoding(const TensorType& type) : Encoding(type.dtype, type.quant) {}
};

// Adds the layers that one operator of a file becomes, under its name. Each
// importer derives from it what reads that format's operators.
class GraphBuilder {
 public:
  GraphBuilder(Graph& target, std::string name) : graph(target), name_(std::move(name)) {}
  virtual ~GraphBuilder() = default;
  GraphBuilder(const GraphBuilder&) = delete;
  GraphBuilder& operator=(const GraphBuilder&) = delete;

  const Value& operator[](ValueId id) const { return graph[id]; }

  // Its output has the encoding of its first input.
  ValueId add(const Layer& layer, const ValueIds& inputs);
  ValueId add(const Layer& layer, const ValueIds& inputs, const Encoding& output);
  ValueIds add_many(const Layer& layer, const ValueIds& inputs,
                    const std::vector<Encoding>& outputs);
  // With outputs that exist already.
  Node& add_node(const Layer& layer, const ValueIds& inputs, const ValueIds& outputs);
  // The same real values in another encoding.
  ValueId converted(ValueId id, const Encoding& encoding);

  ValueId constant(const QuantizedTensor& tensor, std::string name = {});
  ValueId scalar(float value, DType dtype = DType::float32);
  ValueId list(const Ints& values);  // of int64

  Graph& graph;

 protected:
  const std::string& name() const { return name_; }
  // Of the next value that a layer writes.
  virtual std::string value_name() { return {}; }
  virtual void on_added(Node& /*node*/) {}

 private:
  std::string name_;
};

}  // namespace kvant::core
