#include "layers/nn/recurrent.h"

#include "layers/math/unary.h"

namespace kvant::core {
namespace {

// Saves a function's attributes under names that start with `prefix`.
class PrefixedFields final : public Fields {
 public:
  PrefixedFields(Fields& inner, std::string_view prefix) : inner_(inner), prefix_(prefix) {}
  void operator()(std::string_view name, bool& value) override { pass(name, value); }
  void operator()(std::string_view name, std::int64_t& value) override { pass(name, value); }
  void operator()(std::string_view name, float& value) override { pass(name, value); }
  void operator()(std::string_view name, Ints& values) override { pass(name, values); }
  void operator()(std::string_view name, std::vector<float>& values) override {
    pass(name, values);
  }
  void operator()(std::string_view name, std::string& value) override { pass(name, value); }
  void word(std::string_view name, int& index, Words words) override {
    inner_.word(text(prefix_, name), index, words);
  }

 private:
  template <class T>
  void pass(std::string_view name, T& value) {
    inner_(text(prefix_, name), value);
  }

  Fields& inner_;
  std::string_view prefix_;
};

void function_fields(Fields& fields, std::string_view prefix, UnaryFunction& function) {
  PrefixedFields prefixed(fields, prefix);
  Unary layer{function};
  layer.fields(prefixed);
  function = layer.function;
}

}  // namespace

RecurrentSizes::RecurrentSizes(const Recurrent& layer, const Operands& operands)
    : steps(operands.input(Recurrent::sequence).shape[layer.batch_first ? 1 : 0]),
      batch(operands.input(Recurrent::sequence).shape[layer.batch_first ? 0 : 1]),
      units(operands.input(Recurrent::weights).shape[0] / layer.cell.gates()),
      width(operands.input(Recurrent::recurrent_weights).shape[1]) {}

void RecurrentCell::fields(Fields& fields) {
  fields.choice("kind", kind, {"lstm", "gru", "rnn"});
  function_fields(fields, "gate_", gate);
  function_fields(fields, "candidate_", candidate);
  function_fields(fields, "output_", output);
  fields("gate_limit", gate_limit);
  fields("memory_limit", memory_limit);
  fields.choice("coupling", coupling, {"none", "forget_from_input", "input_from_forget"});
  fields("reset_after", reset_after);
}

void RecurrentCell::check() const {
  require(gate_limit >= 0 && memory_limit >= 0, "its limits are ", gate_limit, " and ",
          memory_limit, "; expected 0 or more");
}

void Recurrent::fields(Fields& fields) {
  cell.fields(fields);
  fields("reverse", reverse);
  fields("batch_first", batch_first);
  fields.choice("dynamic", dynamic, {"off", "per_tensor", "per_row"});
  fields("projection_limit", projection_limit);
}

void Recurrent::infer(Operands& operands) {
  const bool is_lstm = cell.kind == RecurrentCell::Kind::lstm;
  operands.expect(3, is_lstm ? input_count : first_memory, is_lstm ? 3 : 2);
  cell.check();
  const Shape& x = operands.input(sequence).shape;
  require(x.rank() == 3, "its input is ", x, "; expected steps, a batch and features");
  const RecurrentSizes sizes(*this, operands);
  require(sizes.units > 0, "it has no units");
  const auto expect = [&](Input index, std::string_view what, const Ints& dims) {
    if (!operands.has_input(index)) return;
    const Shape shape = Shape::partial(dims);
    const Operand& input = operands.input(index);
    const bool typed = index == lengths ? is_integer(input.dtype) && !input.quant : input.is_real();
    require(typed && may_be_equal(input.shape, shape), what, " is ", input, "; expected ",
            index == lengths ? "plain integers " : "floats or codes ", shape);
  };
  const std::int64_t rows = cell.gates() * sizes.units;
  const std::int64_t width = operands.has_input(projection) ? sizes.width : sizes.units;
  expect(sequence, "its input", x.dims());
  expect(weights, "its matrix of weights", {rows, x[2]});
  expect(recurrent_weights, "its matrix of recurrent weights", {rows, width});
  expect(bias, "its bias", {rows});
  expect(recurrent_bias, "its recurrent bias", {rows});
  expect(lengths, "its list of lengths", {sizes.batch});
  expect(first_state, "its first state", {sizes.batch, width});
  expect(first_memory, "its first memory", {sizes.batch, sizes.units});
  expect(peepholes, "its list of peepholes", {3 * sizes.units});
  expect(projection, "its projection", {width, sizes.units});
  expect(projection_bias, "its projection's bias", {width});
  for (const Operand& output : operands.outputs) {
    require(is_float(output.dtype) || output.quant.is_per_tensor(), "an output is ", output.dtype,
            "; expected floats, or codes with one scale");
  }
  require(operands.output(0).same_encoding(operands.output(1)),
          "its first two outputs must have one encoding");
  operands.outputs[0].shape = x.with(2, width);
  operands.outputs[1].shape = Shape::partial({sizes.batch, width});
  if (is_lstm) operands.outputs[2].shape = Shape::partial({sizes.batch, sizes.units});
}

Kernel Recurrent::reference(const Operands& operands) const {
  return kernel(operands,
                [](const Layer& matmul, const Operands& own) { return matmul.reference(own); });
}

std::int64_t Recurrent::multiply_accumulates(const Operands& operands) const {
  const RecurrentSizes sizes(*this, operands);
  std::int64_t per_row = 0;
  for (const Input matrix : {weights, recurrent_weights, projection}) {
    if (operands.has_input(matrix)) per_row += operands.input(matrix).count();
  }
  return sizes.steps * sizes.batch * per_row;
}

}  // namespace kvant::core
