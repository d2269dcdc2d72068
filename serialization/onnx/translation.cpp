#include "serialization/onnx/translation.h"

#include <algorithm>
#include "base/limits.h"
#include "layers/quant/convert.h"

namespace kvant::core::onnx {

bool Attributes::has(std::string_view name) const {
  return std::any_of(list_.begin(), list_.end(),
                     [&](const Attribute& attribute) { return attribute.name == name; });
}

const Attribute* Attributes::find(std::string_view name, Attribute::Type type) {
  constexpr std::string_view type_names[] = {"a list of strings", "a float",           "an integer",
                                             "a string",          "a tensor",          "a graph",
                                             "a list of floats",  "a list of integers"};
  for (std::size_t i = 0; i < list_.size(); ++i) {
    if (list_[i].name != name) continue;
    require(list_[i].type == type && (type != Attribute::Type::graph || list_[i].graph),
            "its attribute ", quote(name), " is not ", type_names[static_cast<int>(type)]);
    read_[i] = true;
    return &list_[i];
  }
  return nullptr;
}

const Attribute& Attributes::get(std::string_view name, Attribute::Type type) {
  const Attribute* found = find(name, type);
  if (found == nullptr) fail(Fault::invalid_argument, "it lacks the attribute ", quote(name));
  return *found;
}

std::int64_t Attributes::integer(std::string_view name, std::optional<std::int64_t> usual) {
  return usual && !has(name) ? *usual : get(name, Attribute::Type::integer).integers[0];
}

bool Attributes::flag(std::string_view name, bool usual) {
  expect(name, {0, 1});
  return integer(name, usual ? 1 : 0) != 0;
}

float Attributes::real(std::string_view name, float usual) {
  return has(name) ? get(name, Attribute::Type::real).reals[0] : usual;
}

Ints Attributes::integers(std::string_view name) {
  return has(name) ? get(name, Attribute::Type::integers).integers : Ints();
}

std::vector<float> Attributes::reals(std::string_view name) {
  return has(name) ? get(name, Attribute::Type::reals).reals : std::vector<float>();
}

std::string_view Attributes::word(std::string_view name, std::string_view usual) {
  return has(name) ? get(name, Attribute::Type::word).bytes : usual;
}

std::vector<std::string_view> Attributes::words(std::string_view name) {
  return has(name) ? get(name, Attribute::Type::other).words : std::vector<std::string_view>();
}

int Attributes::choice(std::string_view name, std::initializer_list<std::string_view> known) {
  const std::string_view given = word(name, *known.begin());
  const auto* found = std::find(known.begin(), known.end(), given);
  if (found != known.end()) return static_cast<int>(found - known.begin());
  std::string expected;
  for (const std::string_view one : known) expected += text(expected.empty() ? "" : ", ", one);
  refuse(name, " = ", quote(given), " (supported: ", expected, ")");
  return 0;
}

void Attributes::expect(std::string_view name, std::initializer_list<std::int64_t> accepted) {
  const std::int64_t given = integer(name, *accepted.begin());
  if (std::find(accepted.begin(), accepted.end(), given) == accepted.end()) {
    refuse(name, " = ", given, " (supported: ", core::to_text(Ints(accepted)), ")");
  }
}

void Attributes::accept(std::string_view name) {
  for (std::size_t i = 0; i < list_.size(); ++i) read_[i] = read_[i] || list_[i].name == name;
}

void Attributes::refuse_unread() {
  for (std::size_t i = 0; i < list_.size(); ++i) {
    if (!read_[i]) refuse("the attribute ", quote(list_[i].name));
  }
}

std::string_view name_of(const NodeMessage& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
}

Translation::Translation(Destination& destination, const NodeMessage& node, std::int64_t opset,
                         const std::vector<Named>& inputs)
    : GraphBuilder(destination.graph, text(name_of(node).substr(0, max_name_bytes))),
      Attributes(node),
      destination_(destination),
      node_(node),
      opset_(opset),
      inputs_read_(inputs.size()),
      outputs_(node.outputs.size(), no_value),
      output_layouts_(outputs_) {
  for (const Named& input : inputs) {
    inputs_.push_back(input.value);
    const bool is_wide = input.value != no_value && graph[input.value].dtype == DType::float64;
    precisions_.push_back(is_wide ? Precision{FloatType::float64} : input.precision);
    layouts_.push_back(input.layout);
  }
  std::size_t first = 0;
  while (first < inputs_.size() && precisions_[first].type == FloatType::float32 &&
         (inputs_[first] == no_value || !is_float(graph[inputs_[first]].dtype))) {
    ++first;
  }
  output_precisions_.assign(outputs_.size(), precision(first));
}

ValueId Translation::optional_input(std::size_t index) {
  if (index >= inputs_.size()) return no_value;
  inputs_read_[index] = true;
  return inputs_[index];
}

ValueId Translation::input(std::size_t index) {
  const ValueId id = optional_input(index);
  require(id != no_value, "input ", index, " is missing");
  return id;
}

ValueIds Translation::all_inputs() {
  ValueIds all = {input(0)};
  while (all.size() < inputs_.size()) all.push_back(input(all.size()));
  return all;
}

void Translation::replace_inputs(ValueIds inputs) {
  check_inputs_were_read();
  inputs_ = std::move(inputs);
  inputs_read_.assign(inputs_.size(), false);
  precisions_.clear();
  layouts_.clear();
}

void Translation::narrow_inputs() {
  for (ValueId& id : inputs_) {
    if (id == no_value || graph[id].dtype != DType::float64) continue;
    id = graph[id].constant ? constant(dequantize(graph.constant(id)))
                            : with_rank(add(Cast{}, {id}, DType::float32), rank(id));
  }
}

void Translation::widen_outputs() {
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    ValueId& id = outputs_[i];
    if (id != destination_.unknown && output_precision(i).type == FloatType::float64)
      id = with_rank(add(Cast{}, {id}, DType::float64), rank(id));
  }
}

void Translation::fail_for_lack(const std::string& what) const {
  const bool is_guess = std::ranges::count(inputs_, destination_.unknown) > 0;
  fail(is_guess ? Fault::invalid_argument : Fault::unsupported, what);
}

void Translation::check_inputs_were_read() const {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i] != no_value && !inputs_read_[i]) fail(Fault::unsupported, "its input ", i);
  }
}

bool Translation::wants_output(std::size_t index) const {
  return index < outputs_.size() && !node_.outputs[index].empty();
}

void Translation::give(ValueId value, std::size_t index) {
  require(!outputs_.empty(), "it has no outputs");
  if (index < outputs_.size()) outputs_[index] = value;
}

void Translation::give(const Layer& layer, std::size_t inputs) {
  ValueIds ids = {input(0)};
  while (ids.size() < inputs) ids.push_back(optional_input(ids.size()));
  give(add(layer, ids));
}

Named Translation::named_input(std::size_t index) {
  return {input(index), precision(index), index < layouts_.size() ? layouts_[index] : no_value};
}

void Translation::give(const Named& named, std::size_t index) {
  give(named.value, index);
  set_precision(index, named.precision);
  if (index < outputs_.size()) output_layouts_[index] = named.layout;
}

Named Translation::named_output(std::size_t index) const {
  return {outputs_[index], output_precision(index), output_layouts_[index]};
}

Precision Translation::precision(std::size_t input) const {
  return input < precisions_.size() ? precisions_[input] : Precision{};
}

Precision Translation::output_precision(std::size_t index) const {
  const ValueId id = outputs_[index];
  if (id == no_value) return {};
  const Precision given = output_precisions_[index];
  const DType dtype = graph[id].dtype;
  const bool applies =
      given.type == FloatType::two_bits ? is_4_bit(dtype) : dtype == DType::float32;
  return applies ? given : Precision{};
}

void Translation::set_precision(std::size_t output, const Precision& precision) {
  if (output < output_precisions_.size()) output_precisions_[output] = precision;
}

StoredTensor Translation::read_tensor(const Attribute& attribute) const {
  return destination_.tensors.read(attribute.bytes);
}

std::optional<int> Translation::rank(ValueId id) const {
  if ((*this)[id].has_shape) return (*this)[id].shape.rank();
  return id < std::ssize(destination_.ranks) ? destination_.ranks[id] : std::nullopt;
}

std::optional<Shape> Translation::known_shape(ValueId id) const {
  if ((*this)[id].has_shape) return (*this)[id].shape;
  if (destination_.shapes[id]) return destination_.shapes[id];
  const std::optional<int> axes = rank(id);
  if (!axes || *axes > max_rank) return std::nullopt;
  return Shape::partial(Ints(*axes, unknown_size));
}

void Translation::infer_outputs(const Node& node) {
  if (node.outputs.empty() || !node.bodies.empty() || !node.layer.infers_partly()) return;
  Operands operands = graph.operands(node);
  const std::vector<std::optional<Ints>> lists(node.inputs.size());
  operands.partial_values = &lists;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == no_value) continue;
    std::optional<Shape> shape = known_shape(node.inputs[i]);
    if (const auto assumed = node.layer.traits().assumed_rank; !shape && i == 0 && assumed)
      shape = Shape::partial(Ints(*assumed, unknown_size));
    if (!shape) return;
    operands.inputs[i]->shape = *shape;
  }
  try {
    node.layer.resolve(operands);
  } catch (const Error&) {
    return;  // whatever is wrong is reported when the graph is checked
  }
  for (std::size_t i = 0; i < node.outputs.size(); ++i)
    destination_.shapes[node.outputs[i]] = operands.output(i).shape;
}

std::optional<Shape> Translation::inferred_shape(ValueId id) {
  destination_.shapes.resize(graph.values.size());
  while (!(*this)[id].has_shape && destination_.inferred_nodes < graph.nodes.size())
    infer_outputs(graph.nodes[destination_.inferred_nodes++]);
  return known_shape(id);
}

std::optional<int> Translation::inferred_rank(ValueId id) {
  if (const std::optional<int> known = rank(id)) return known;
  const std::optional<Shape> shape = inferred_shape(id);
  return shape ? std::optional(shape->rank()) : std::nullopt;
}

std::optional<int> Translation::broadcast_rank(const ValueIds& operands) const {
  std::optional<int> widest = 0;
  for (const ValueId operand : operands) {
    const std::optional<int> own = rank(operand);
    widest = widest && own ? std::max(widest, own) : std::nullopt;
  }
  return widest;
}

ValueId Translation::with_rank(ValueId id, std::optional<int> rank) {
  destination_.ranks.resize(destination_.graph.values.size());
  destination_.ranks[id] = rank;
  return id;
}

void Translation::on_added(Node& node) {
  if (node.layer.role() == Role::elementwise)
    with_rank(node.outputs[0], broadcast_rank(node.inputs));
  while (!node.inputs.empty() && node.inputs.back() == no_value) node.inputs.pop_back();
}

}  // namespace kvant::core::onnx
