#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "tensor/shape.h"

// The fields of ONNX's protobuf messages that Kvant reads. All views point into the file.
namespace kvant::core::onnx {

using Entries = std::vector<std::pair<std::string_view, std::string_view>>;

struct TensorMessage {
  std::string_view name;
  Ints dims;
  std::int64_t type = 0;
  std::optional<std::string_view> raw_data;
  std::vector<float> floats;
  std::vector<double> doubles;
  Ints integers;
  bool is_external = false;
  Entries external_data;
};

struct GraphMessage;

struct Attribute {
  enum class Type : std::uint8_t { other, real, integer, word, tensor, graph, reals, integers };

  std::string_view name;
  std::string_view reference;  // in a function: the caller's attribute that it stands for
  Type type = Type::other;
  std::vector<float> reals;
  Ints integers;
  std::string_view bytes;  // of a word, or of a tensor's message
  std::vector<std::string_view> words;
  std::shared_ptr<const GraphMessage> graph;
};

struct NodeMessage {
  std::string_view name;
  std::string_view domain;
  std::string_view op_type;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<Attribute> attributes;
};

struct PortMessage {
  std::string_view name;
  bool is_typed = false;
  bool is_tensor = false;
  std::int64_t element_type = 0;
  std::optional<Ints> dims;                 // -1 for one that is not fixed
  std::vector<std::string_view> dim_names;  // by axis
};

struct GraphMessage {
  std::string_view name;
  std::string_view doc_string;
  std::vector<NodeMessage> nodes;
  Entries initializers;  // names, and messages that `parse_tensor` reads
  std::vector<PortMessage> inputs;
  std::vector<PortMessage> outputs;
};

using Opsets = std::vector<std::pair<std::string_view, std::int64_t>>;

struct FunctionMessage {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  GraphMessage body;
  std::vector<Attribute> defaults;
  Opsets opsets;
};

struct ModelMessage {
  std::optional<GraphMessage> graph;
  std::vector<FunctionMessage> functions;
  Opsets opsets;
  Entries metadata;
  std::string_view producer_name;
  std::string_view domain;
  std::string_view doc_string;
  std::optional<std::int64_t> version;
};

ModelMessage parse_model(std::string_view file);
TensorMessage parse_tensor(std::string_view message);
// True for a file that is cut short, too.
bool starts_like_model(std::string_view file);

}  // namespace kvant::core::onnx
