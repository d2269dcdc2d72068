#pragma once

#include <variant>

#include "serialization/onnx/onnx_importer.h"
#include "test/support/values.h"

namespace kvant::core::testing {

// Writes an ONNX file, or one of its subgraphs.
class OnnxWriter {
 public:
  struct Branch {
    std::string message;
  };
  // In a function: the caller's attribute of this name.
  struct Reference {
    std::string name;
  };
  using Names = std::vector<std::string>;
  using AttributeValue = std::variant<int, float, std::string, Ints, Branch, Reference,
                                      std::vector<float>, Names, Tensor>;
  using Attributes = std::vector<std::pair<std::string, AttributeValue>>;
  using Entries = std::vector<std::pair<std::string, std::string>>;

  // `prefix` keeps a branch's names apart from those around it.
  explicit OnnxWriter(std::string prefix = "t") : prefix_(std::move(prefix)) {}

  std::string input(const std::string& name, DType dtype, const Ints& dims);
  std::string untyped_input(const std::string& name);  // of a subgraph
  std::string constant(const Tensor& tensor);
  // Of a type that tensors lack, by ONNX's number.
  std::string raw_constant(int type, const Shape& shape, const std::vector<std::uint8_t>& bytes);
  std::string listed_constant(const Tensor& tensor);  // in a typed field, not as raw bytes
  std::string external_constant(const Shape& shape, const Entries& entries);
  std::string scalar(float value) { return constant(floats({}, {value})); }
  std::string float64_scalar(double value);
  std::string list(const Ints& values);
  std::string code(DType dtype, std::int64_t value);
  // An operator is named with its domain, as in "com.microsoft.QGemm". A node's name is that of its
  // first output.
  std::string node(const std::string& op, const Names& inputs, const Attributes& attributes = {});
  Names node(const std::string& op, const Names& inputs, const Attributes& attributes,
             const Names& outputs);
  void output(const std::string& name, std::optional<DType> dtype = {}, const Ints& dims = {});
  void import_opset(const std::string& domain, int version);  // before that of `file`

  // In the domain "local". `body` has only nodes.
  void function(const std::string& name, const Names& inputs, const Names& outputs,
                const OnnxWriter& body);

  Branch branch() const { return {graph_}; }
  Bytes file(int opset = 17, const Entries& metadata = {}) const;
  Graph imported(int opset = 17) const { return import_onnx(file(opset), {}); }

 private:
  std::string next_name() { return text(prefix_, names_++); }
  std::string add_tensor(int type, const Shape& shape, const std::string& data_fields);

  std::string prefix_;
  int names_ = 0;
  std::string graph_;
  std::string opsets_;
  std::string functions_;
};

}  // namespace kvant::core::testing
