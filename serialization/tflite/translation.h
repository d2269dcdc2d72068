#pragma once

#include <map>
#include <variant>

#include "graph/graph.h"
#include "graph/refusals.h"
#include "graph/work.h"
#include "serialization/tflite/model_file.h"

namespace kvant::core::tflite {

struct ComplexParts {
  ValueId real = no_value;
  ValueId imaginary = no_value;
};

// A resource variable's name, or a variable tensor.
using VariableKey = std::variant<std::string, const TensorInfo*>;

// What the translations of a file's signatures have in common.
struct SharedParts {
  FoldingAllowance folding;
  std::map<VariableKey, std::int32_t> variable_numbers;
};

// Builds one graph from a file's subgraphs.
class Translation {
 public:
  Translation(ModelFile& model_file, SharedParts& shared) : file(model_file), shared_(shared) {}

  // Adds a subgraph's operators, reading these values, and returns its outputs. `by_tensor` is
  // given all its values.
  ValueIds call(std::int64_t index, const ValueIds& inputs, ValueIds* by_tensor = nullptr);

  // A new value with a tensor's name and encoding. 32-bit and 64-bit integers are left plain, as
  // nearly all operators ignore their parameters.
  ValueId declare(const Subgraph& subgraph, const TensorInfo& tensor);
  // The same, but a type that we lack is noted, so that the search for other refusals can go on.
  ValueId declare_leniently(const Subgraph& subgraph, const TensorInfo& tensor);
  // The value of a constant, or the present one of a variable tensor.
  ValueId read_stored(const Subgraph& subgraph, const TensorInfo& tensor);
  void write_stored(const TensorInfo& tensor, ValueId value);
  // Adds a state that starts at a real zero, and returns its index.
  std::size_t add_zero_state(const TensorType& type, std::string name, const VariableKey& key);

  // Handles and complex tensors are values that no layer computes or reads.
  void expect_data(const ValueIds& values) const;
  // The value's elements, if they follow from constants and fixed shapes.
  std::optional<Tensor> constant_of(ValueId id);

  ModelFile& file;
  Refusals refusals;
  // While it is built, each state's `next` is the value that was last assigned to it.
  Graph graph;
  // Where the outermost branch or loop that is being translated starts, among the nodes.
  std::size_t first_body_node = SIZE_MAX;
  std::map<std::string, std::size_t> variables;  // resource variables' states, by name
  std::map<ValueId, std::string> handles;        // the names that resource tensors stand for
  std::map<ValueId, ComplexParts> complexes;     // the pairs that complex tensors stand for
  std::map<std::int32_t, Tensor> first_values;   // that CALL_ONCE gave, by variable
  std::int64_t random_layers = 0;                // so far
  bool initializing = false;                     // inside CALL_ONCE

 private:
  void translate(const Subgraph& subgraph, const OperatorInfo& info, ValueIds& values);

  std::map<const TensorInfo*, ValueId> constants_;
  std::map<const TensorInfo*, std::size_t> variable_tensors_;
  SharedParts& shared_;
  std::size_t folded_nodes_ = 0;
  int depth_ = 0;
};

}  // namespace kvant::core::tflite
