#include "serialization/onnx/messages.h"

#include <protozero/pbf_reader.hpp>

#include "base/error.h"
#include "base/limits.h"

namespace kvant::core::onnx {
namespace {

using Wire = protozero::pbf_wire_type;

constexpr std::int64_t max_attributes = 64;

// One field of a message. Whatever is not asked for is skipped.
class WireField {
 public:
  WireField(protozero::pbf_reader& reader, const char* message)
      : reader_(reader), message_(message) {
    if (!is_packed()) return;
    // On a 32-bit system, protozero's own check takes a length of 2 GB or more as negative.
    const char* next = reader.data().data();
    const char* const end = next + reader.data().size();
    const std::uint64_t length = protozero::decode_varint(&next, end);
    if (length > static_cast<std::uint64_t>(end - next)) throw protozero::end_of_buffer_exception();
  }

  bool is(protozero::pbf_tag_type number) const { return reader_.tag() == number; }

  std::int64_t integer() { return take(Wire::varint).get_int64(); }
  std::string_view bytes() {
    const protozero::data_view view = take(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }
  // Writers may pack a list, or repeat its field.
  void append_to(Ints& list) {
    if (!is_packed()) return list.push_back(integer());
    for (const auto value : take(Wire::length_delimited).get_packed_int64()) list.push_back(value);
  }
  void append_to(std::vector<float>& list) {
    if (!is_packed()) return list.push_back(take(Wire::fixed32).get_float());
    const auto values = take(Wire::length_delimited).get_packed_float();
    list.insert(list.end(), values.begin(), values.end());
  }
  void append_to(std::vector<double>& list) {
    if (!is_packed()) return list.push_back(take(Wire::fixed64).get_double());
    const auto values = take(Wire::length_delimited).get_packed_double();
    list.insert(list.end(), values.begin(), values.end());
  }
  template <class Item>
  void check_room(const std::vector<Item>& list, std::int64_t most, const char* items) const {
    if (std::ssize(list) >= most) fail(Fault::limit, message_, " has over ", most, " ", items);
  }
  void finish() {
    if (!taken_) reader_.skip();
  }

 private:
  bool is_packed() const { return reader_.wire_type() == Wire::length_delimited; }
  protozero::pbf_reader& take(Wire expected) {
    if (reader_.wire_type() != expected) {
      fail(Fault::bad_file, "the file is damaged: field ", reader_.tag(), " of ", message_,
           " has the wrong encoding");
    }
    taken_ = true;
    return reader_;
  }

  protozero::pbf_reader& reader_;
  const char* message_;
  bool taken_ = false;
};

template <class Read>
void read_fields(std::string_view bytes, const char* message, const Read& read) {
  try {
    for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
      WireField field(reader, message);
      read(field);
      field.finish();
    }
  } catch (const protozero::end_of_buffer_exception&) {
    fail(Fault::bad_file, "the file is cut short or damaged: ", message, " ends inside a field");
  } catch (const protozero::exception&) {
    fail(Fault::bad_file, "the file is damaged: ", message, " is not valid protobuf");
  }
}

Entries::value_type parse_entry(std::string_view bytes) {
  Entries::value_type entry;
  read_fields(bytes, "a key and value", [&](WireField& field) {
    if (field.is(1)) entry.first = field.bytes();
    if (field.is(2)) entry.second = field.bytes();
  });
  return entry;
}

void parse_dims(std::string_view bytes, PortMessage& port) {
  Ints& dims = port.dims.emplace();
  port.dim_names.clear();
  read_fields(bytes, "a shape", [&](WireField& axis) {
    if (!axis.is(1)) return;
    axis.check_room(dims, max_rank, "axes");
    std::int64_t& size = dims.emplace_back(-1);
    std::string_view& name = port.dim_names.emplace_back();
    read_fields(axis.bytes(), "a dimension", [&](WireField& field) {
      if (field.is(1)) size = std::max<std::int64_t>(field.integer(), -1);
      if (field.is(2)) name = field.bytes();
    });
  });
}

PortMessage parse_port(std::string_view bytes) {
  PortMessage port;
  const auto read_tensor_type = [&](WireField& field) {
    if (field.is(1)) port.element_type = field.integer();
    if (field.is(2)) parse_dims(field.bytes(), port);
  };
  const auto read_type = [&](WireField& field) {
    port.is_typed = true;
    if (!field.is(1)) return;
    port.is_tensor = true;
    read_fields(field.bytes(), "a tensor type", read_tensor_type);
  };
  read_fields(bytes, "an input or output", [&](WireField& field) {
    if (field.is(1)) port.name = field.bytes();
    if (field.is(2)) read_fields(field.bytes(), "a type", read_type);
  });
  return port;
}

GraphMessage parse_graph(std::string_view bytes, int depth);

// NOLINTBEGIN(misc-no-recursion): `max_nesting` bounds the depth.
Attribute parse_attribute(std::string_view bytes, int depth) {
  using Type = Attribute::Type;
  Attribute attribute;
  std::int64_t declared = 0;
  read_fields(bytes, "an attribute", [&](WireField& field) {
    if (field.is(1)) attribute.name = field.bytes();
    if (field.is(2) || field.is(7)) field.append_to(attribute.reals);
    if (field.is(3) || field.is(8)) field.append_to(attribute.integers);
    if (field.is(4) || field.is(5)) attribute.bytes = field.bytes();
    if (field.is(6)) {
      attribute.graph = std::make_shared<GraphMessage>(parse_graph(field.bytes(), depth + 1));
    }
    if (field.is(9)) attribute.words.push_back(field.bytes());
    if (field.is(20)) declared = field.integer();
    if (field.is(21)) attribute.reference = field.bytes();
  });
  if (declared > 0 && declared <= static_cast<int>(Type::integers)) {
    attribute.type = static_cast<Type>(declared);
  }
  // A writer may leave out a zero.
  if (attribute.type == Type::real) attribute.reals.resize(1);
  if (attribute.type == Type::integer) attribute.integers.resize(1);
  return attribute;
}

NodeMessage parse_node(std::string_view bytes, int depth) {
  NodeMessage node;
  read_fields(bytes, "a node", [&](WireField& field) {
    if (field.is(1)) node.inputs.push_back(field.bytes());
    if (field.is(2)) node.outputs.push_back(field.bytes());
    if (field.is(3)) node.name = field.bytes();
    if (field.is(4)) node.op_type = field.bytes();
    if (field.is(5)) {
      field.check_room(node.attributes, max_attributes, "attributes");
      node.attributes.push_back(parse_attribute(field.bytes(), depth));
    }
    if (field.is(7)) node.domain = field.bytes();
    if (field.is(8)) node.overload = field.bytes();
  });
  if (node.domain == "ai.onnx") node.domain = {};
  return node;
}

GraphMessage parse_graph(std::string_view bytes, int depth) {
  if (depth > max_nesting) fail(Fault::limit, "branches nest over ", max_nesting, " deep");
  GraphMessage graph;
  read_fields(bytes, "a graph", [&](WireField& field) {
    if (field.is(1)) {
      field.check_room(graph.nodes, max_layers, "nodes");
      graph.nodes.push_back(parse_node(field.bytes(), depth));
    }
    if (field.is(5)) {
      auto& entry = graph.initializers.emplace_back(std::string_view(), field.bytes());
      read_fields(entry.second, "a tensor", [&](WireField& inner) {
        if (inner.is(8)) entry.first = inner.bytes();
      });
    }
    if (field.is(2)) graph.name = field.bytes();
    if (field.is(10)) graph.doc_string = field.bytes();
    if (field.is(11) || field.is(12)) {
      auto& ports = field.is(11) ? graph.inputs : graph.outputs;
      field.check_room(ports, max_layers, "inputs or outputs");
      ports.push_back(parse_port(field.bytes()));
    }
    if (field.is(15)) fail(Fault::unsupported, "it has sparse weights; expected dense ones");
  });
  return graph;
}
// NOLINTEND(misc-no-recursion)

Opsets::value_type parse_opset(std::string_view bytes) {
  Opsets::value_type opset;
  read_fields(bytes, "an opset", [&](WireField& field) {
    if (field.is(1)) opset.first = field.bytes();
    if (field.is(2)) opset.second = field.integer();
  });
  if (opset.first == "ai.onnx") opset.first = {};
  return opset;
}

FunctionMessage parse_function(std::string_view bytes) {
  FunctionMessage function;
  read_fields(bytes, "a function", [&](WireField& field) {
    if (field.is(1)) function.name = field.bytes();
    if (field.is(4)) function.body.inputs.push_back({field.bytes()});
    if (field.is(5)) function.body.outputs.push_back({field.bytes()});
    if (field.is(7)) {
      field.check_room(function.body.nodes, max_layers, "nodes");
      function.body.nodes.push_back(parse_node(field.bytes(), 1));
    }
    if (field.is(9)) function.opsets.push_back(parse_opset(field.bytes()));
    if (field.is(10)) function.domain = field.bytes();
    if (field.is(11)) {
      field.check_room(function.defaults, max_attributes, "attributes");
      function.defaults.push_back(parse_attribute(field.bytes(), 1));
    }
    if (field.is(13)) function.overload = field.bytes();
  });
  if (function.domain == "ai.onnx") function.domain = {};
  return function;
}

}  // namespace

TensorMessage parse_tensor(std::string_view message) {
  TensorMessage tensor;
  read_fields(message, "a tensor", [&](WireField& field) {
    if (field.is(1)) field.append_to(tensor.dims);
    if (field.is(2)) tensor.type = field.integer();
    if (field.is(3)) fail(Fault::unsupported, "it is stored in segments");
    if (field.is(4)) field.append_to(tensor.floats);
    if (field.is(5) || field.is(7) || field.is(11)) field.append_to(tensor.integers);
    if (field.is(8)) tensor.name = field.bytes();
    if (field.is(9)) tensor.raw_data = field.bytes();
    if (field.is(10)) field.append_to(tensor.doubles);
    if (field.is(13)) tensor.external_data.push_back(parse_entry(field.bytes()));
    if (field.is(14)) tensor.is_external = field.integer() != 0;
  });
  return tensor;
}

ModelMessage parse_model(std::string_view file) {
  ModelMessage model;
  read_fields(file, "the model", [&](WireField& field) {
    if (field.is(7)) {
      if (model.graph) fail(Fault::bad_file, "it has two graphs; expected one");
      model.graph = parse_graph(field.bytes(), 0);
    }
    if (field.is(2)) model.producer_name = field.bytes();
    if (field.is(4)) model.domain = field.bytes();
    if (field.is(5)) model.version = field.integer();
    if (field.is(6)) model.doc_string = field.bytes();
    if (field.is(8)) model.opsets.push_back(parse_opset(field.bytes()));
    if (field.is(25)) model.functions.push_back(parse_function(field.bytes()));
    if (field.is(14)) model.metadata.push_back(parse_entry(field.bytes()));
  });
  return model;
}

bool starts_like_model(std::string_view file) {
  // Nearly every writer starts with a short `ir_version`, and then one of these fields.
  constexpr std::string_view next_fields = "\x12\x1a\x22\x28\x32\x3a\x42\x72";
  if (file.size() > 2 && file[0] == 8 && file[1] > 0 && file[1] < 64 &&
      next_fields.find(file[2]) != std::string_view::npos) {
    return true;
  }
  bool has_graph = false;
  bool has_opset = false;
  try {
    read_fields(file, "", [&](WireField& field) {
      if (field.is(7)) has_graph = !field.bytes().empty();
      if (field.is(8)) has_opset = !field.bytes().empty();
    });
  } catch (const Error&) {
    return false;
  }
  return has_graph && has_opset;
}

}  // namespace kvant::core::onnx
