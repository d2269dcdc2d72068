#include <utility>

#include "graph/subgraph.h"
#include "layers/control/if.h"
#include "layers/control/loop.h"
#include "serialization/scoped_setting.h"
#include "serialization/tflite/operator_table.h"

// Subgraphs and variables.
namespace kvant::core::tflite {
namespace {

constexpr int max_loop_rounds = 20'000;

void finish_with_all(Operation& op, const ValueIds& results) {
  require(results.size() == op.output_count(), "it has ", op.output_count(),
          " outputs but its subgraph gives ", results.size());
  for (std::size_t i = 0; i < results.size(); ++i) op.finish_with(i, results[i]);
}

// For as long as a branch or the body of a loop is translated.
ScopedSetting<std::size_t> enter_body(Operation& op) {
  std::size_t& first = op.translation.first_body_node;
  return {first, std::min(first, op.graph.nodes.size())};
}

struct Branch {
  ValueIds results;
  ValueIds states;  // the last value of each that existed when it ended
};

// Leaves the states as they were before the branch. Its nodes stay in the graph for now.
Branch translate_branch(Operation& op, int subgraph, const ValueIds& arguments) {
  std::vector<State>& states = op.graph.states;
  op.translation.file.spend(states.size());
  ValueIds before;
  for (const State& state : states) before.push_back(state.next);
  Branch branch{op.translation.call(subgraph, arguments)};
  for (std::size_t i = 0; i < states.size(); ++i) {
    branch.states.push_back(
        std::exchange(states[i].next, i < before.size() ? before[i] : states[i].current));
  }
  return branch;
}

void translate_if(Operation& op) {
  const auto& options = op.options<IfOptions>();
  Graph& graph = op.graph;
  const ValueId condition = op.input(0);
  ValueIds arguments = op.inputs();
  arguments.erase(arguments.begin());
  const auto inside = enter_body(op);
  const std::size_t first_of_yes = graph.nodes.size();
  const Branch yes = translate_branch(op, options.then_subgraph(), arguments);
  const std::size_t first_of_no = graph.nodes.size();
  const Branch no = translate_branch(op, options.else_subgraph(), arguments);
  require(yes.results.size() == no.results.size(), "its branches give ", yes.results.size(),
          " and ", no.results.size(), " outputs");
  ValueIds from_yes;
  ValueIds from_no;
  ValueIds outputs;
  const auto either = [&](ValueId a, ValueId b) {
    if (a == b) return a;
    op.translation.expect_data({a, b});
    from_yes.push_back(a);
    from_no.push_back(op.reinterpreted(b, graph[a]));
    return outputs.emplace_back(graph.add_value_like(a));
  };
  for (std::size_t i = 0; i < no.states.size(); ++i) {
    State& state = graph.states[i];
    state.next = either(i < yes.states.size() ? yes.states[i] : state.current, no.states[i]);
  }
  ValueIds results;
  for (std::size_t i = 0; i < yes.results.size(); ++i)
    results.push_back(either(yes.results[i], no.results[i]));
  const ExtractedGraph if_false = extract_subgraph(graph, first_of_no, {}, from_no);
  const ExtractedGraph if_true = extract_subgraph(graph, first_of_yes, {}, from_yes);
  set_branches(op.add_node(If{}, {condition}, outputs), if_true, if_false);
  finish_with_all(op, results);
}

ValueId loop_condition(Operation& op, const ValueIds& values) {
  const ValueIds answer =
      op.translation.call(op.options<WhileOptions>().condition_subgraph(), values);
  require(answer.size() == 1, "its condition gives ", answer.size(), " outputs; expected 1");
  return answer[0];
}

// The rounds that are left, as a `Loop`. Returns the last values.
ValueIds add_loop(Operation& op, ValueId first_condition, ValueIds values) {
  Translation& translation = op.translation;
  Graph& graph = op.graph;
  const int body = op.options<WhileOptions>().body_subgraph();
  const Ints taken = translation.file.ints(translation.file.subgraph(body).inputs());
  const Ints given = translation.file.ints(translation.file.subgraph(body).outputs());
  require(taken.size() == values.size() && given.size() == values.size(),
          "its body must take and give ", values.size(), " values");
  ValueIds inputs = {no_value, first_condition};
  ValueIds parameters = {graph.add_value(DType::int64), graph.add_value(DType::boolean)};
  // What the body only passes on, such as weights, stays what it is.
  std::vector<std::size_t> carried;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (taken[i] == given[i]) continue;
    carried.push_back(i);
    inputs.push_back(values[i]);
    parameters.push_back(values[i] = graph.add_value_like(values[i]));
  }
  const std::size_t first_node = graph.nodes.size();
  const std::vector<State> states = graph.states;
  translation.file.spend(states.size());
  ValueIds results;
  {
    const auto inside = enter_body(op);
    const ValueIds next = translation.call(body, values);
    results.push_back(loop_condition(op, next));
    for (const std::size_t i : carried) results.push_back(next[i]);
  }
  for (std::size_t i = 0; i < graph.states.size(); ++i) {
    if (graph.states[i].next == (i < states.size() ? states[i].next : graph.states[i].current))
      continue;
    fail(Fault::unsupported, "a variable that is assigned in a loop of unknown length");
  }
  translation.expect_data(results);
  const ExtractedGraph own = extract_subgraph(graph, first_node, parameters, results);
  inputs.insert(inputs.end(), own.captured.begin(), own.captured.end());
  ValueIds outputs;
  for (const std::size_t i : carried)
    outputs.push_back(values[i] = graph.add_value_like(values[i]));
  op.add_node(Loop{std::ssize(carried)}, inputs, outputs).bodies = {own.graph};
  return values;
}

// Rounds that constants decide are laid out flat. This is how Keras exports a GRU, and an LSTM that
// it cannot fuse.
void translate_while(Operation& op) {
  ValueIds values = op.inputs();
  for (int round = 0;; ++round) {
    const ValueId condition = loop_condition(op, values);
    const std::optional<Tensor> goes_on = op.translation.constant_of(condition);
    if (!goes_on) return finish_with_all(op, add_loop(op, condition, values));
    require(goes_on->count() == 1, "its condition has the shape ", goes_on->shape());
    if (goes_on->to_floats()[0] == 0) return finish_with_all(op, values);
    if (round == max_loop_rounds) fail(Fault::limit, "it runs over ", max_loop_rounds, " rounds");
    values = op.translation.call(op.options<WhileOptions>().body_subgraph(), values);
  }
}

void translate_composite(Operation& op) {
  const CompositeOptions* options = op.info.more_options_as_CompositeOptions();
  require(options != nullptr, "it names no subgraph");
  finish_with_all(op, op.translation.call(options->subgraph(), op.inputs()));
}

void translate_call_once(Operation& op) {
  const ScopedSetting initializing(op.translation.initializing, true);
  finish_with_all(op, op.translation.call(op.options<CallOnceOptions>().subgraph(), {}));
}

void translate_variable_handle(Operation& op) {
  const auto& options = op.options<VarHandleOptions>();
  ModelFile& file = op.translation.file;
  const std::string container = file.string(options.container());
  const ValueId handle = op.graph.add_value(DType::int32);
  op.translation.handles[handle] =
      text(container, container.empty() ? "" : "/", file.string(options.name()));
  op.set_output(0, handle);
}

// The state that input 0 is a handle to. At its first use it takes the type of `like`.
State& variable_of(Operation& op, const TensorInfo& like) {
  Translation& translation = op.translation;
  const auto handle = translation.handles.find(op.input(0));
  if (handle == translation.handles.end()) {
    fail(Fault::unsupported, "a variable that is chosen while running");
  }
  const std::string& name = handle->second;
  if (!translation.variables.contains(name)) {
    translation.variables.emplace(name, translation.add_zero_state(op.declared(like), name, name));
  }
  return op.graph.states[translation.variables[name]];
}

void translate_read_variable(Operation& op) {
  const State& state = variable_of(op, op.output_info(0));
  op.finish_with(0, op.translation.initializing
                        ? op.graph.add_constant({state.initial, op.graph[state.current].quant})
                        : state.next);
}

void translate_assign_variable(Operation& op) {
  const ValueId value = op.input(1);
  State& state = variable_of(op, op.input_info(1));
  if (!op.translation.initializing) {
    state.next = op.reinterpreted(value, op.graph[state.current]);
    return;
  }
  if (op.translation.first_body_node != SIZE_MAX)
    fail(Fault::unsupported, "a first value set in a branch");
  const Tensor initial = op.constant_input(1, "a first value").codes();
  const Value& current = op.graph[state.current];
  require(initial.dtype() == current.dtype && initial.shape() == current.shape, "the variable is ",
          current, " but starts as ", initial.dtype(), initial.shape());
  op.translation.first_values[state.variable] = state.initial = initial;
}

constexpr OperatorEntry control_entries[] = {
    {Builtin::ASSIGN_VARIABLE, Takes::anything, translate_assign_variable},
    {Builtin::CALL_ONCE, Takes::anything, translate_call_once},
    {Builtin::IF, Takes::anything, translate_if},
    {Builtin::READ_VARIABLE, Takes::anything, translate_read_variable},
    {Builtin::STABLEHLO_COMPOSITE, Takes::anything, translate_composite},
    {Builtin::VAR_HANDLE, Takes::anything, translate_variable_handle},
    {Builtin::WHILE, Takes::anything, translate_while},
};

}  // namespace

OperatorEntries control_operators() { return control_entries; }

}  // namespace kvant::core::tflite
