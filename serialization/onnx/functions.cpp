#include "serialization/onnx/functions.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace kvant::core::onnx {
namespace {

const Attribute* attribute_named(const std::vector<Attribute>& list, std::string_view name) {
  for (const Attribute& attribute : list) {
    if (attribute.name == name) return &attribute;
  }
  return nullptr;
}

}  // namespace

Functions::Functions(const ModelMessage& model, std::size_t file_bytes)
    : allowed_items_(100'000 +
                     16 * static_cast<std::int64_t>(std::min<std::size_t>(file_bytes, 1 << 18))) {
  for (const FunctionMessage& function : model.functions) {
    if (by_name_.emplace(std::tuple(function.domain, function.name, function.overload), &function)
            .second)
      continue;
    fail(Fault::bad_file, "the function ", quote(function.name), " is defined twice");
  }
}

const FunctionMessage* Functions::called_by(const NodeMessage& node) const {
  const auto found = by_name_.find({node.domain, node.op_type, node.overload});
  return found != by_name_.end() ? found->second : nullptr;
}

const GraphMessage& Functions::instantiate(const FunctionMessage& function,
                                           const NodeMessage& call) {
  return instances_.emplace_back(substituted(function.body, function, call));
}

// NOLINTNEXTLINE(misc-no-recursion): each level is a level of nesting in the file.
GraphMessage Functions::substituted(const GraphMessage& graph, const FunctionMessage& function,
                                    const NodeMessage& call) {
  GraphMessage copy = graph;
  items_ += 1 + std::ssize(copy.inputs) + std::ssize(copy.outputs) + std::ssize(copy.initializers);
  for (NodeMessage& node : copy.nodes) {
    items_ += 1 + std::ssize(node.inputs) + std::ssize(node.outputs);
    for (Attribute& attribute : std::exchange(node.attributes, {})) {
      if (!attribute.reference.empty()) {
        const Attribute* given = attribute_named(call.attributes, attribute.reference);
        if (given == nullptr) given = attribute_named(function.defaults, attribute.reference);
        if (given == nullptr) continue;  // so the operator's own default holds
        if (given->graph) fail(Fault::unsupported, "a graph as an attribute of a function");
        const std::string_view name = attribute.name;
        attribute = *given;
        attribute.name = name;
      } else if (attribute.graph) {
        attribute.graph =
            std::make_shared<GraphMessage>(substituted(*attribute.graph, function, call));
      }
      items_ += 1 + std::ssize(attribute.integers) + std::ssize(attribute.reals) +
                std::ssize(attribute.words);
      node.attributes.push_back(std::move(attribute));
    }
  }
  if (items_ > allowed_items_)
    fail(Fault::limit, "its functions expand to over ", allowed_items_,
         " nodes, operands and attributes");
  return copy;
}

}  // namespace kvant::core::onnx
