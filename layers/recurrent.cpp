#include "layers/recurrent.h"

#include <algorithm>

#include "layers/compare.h"
#include "layers/concat.h"
#include "layers/convert.h"
#include "layers/matmul.h"
#include "layers/reshape.h"
#include "layers/unary.h"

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

struct RecurrentSizes {
  std::int64_t steps;
  std::int64_t batch;
  std::int64_t units;
  std::int64_t width;

  RecurrentSizes(const Recurrent& layer, const Signature& signature)
      : steps(signature.input(Recurrent::sequence).shape[layer.batch_first ? 1 : 0]),
        batch(signature.input(Recurrent::sequence).shape[layer.batch_first ? 0 : 1]),
        units(signature.input(Recurrent::weights).shape[0] / layer.cell.gates()),
        width(signature.input(Recurrent::recurrent_weights).shape[1]) {}

  Shape sequence(bool batch_first) const {
    return batch_first ? Shape{batch, steps, width} : Shape{steps, batch, width};
  }
};

class Unroller {
 public:
  using Id = std::int32_t;
  using Values = LayerBuilder::Values;
  static constexpr Id none = LayerBuilder::left_out;

  Unroller(const Recurrent& layer, const Signature& signature, Values inputs, LayerBuilder& builder)
      : layer_(layer),
        signature_(signature),
        sizes_(layer, signature),
        encoding_{signature.output().dtype, {}, signature.output().quant},
        inputs_(std::move(inputs)),
        builder_(builder) {
    inputs_.resize(Recurrent::input_count, none);
  }

  Values run() {
    const bool has_memory = layer_.cell.kind == RecurrentCell::Kind::lstm;
    projected_ = product(inputs_[Recurrent::sequence], signature_.input(Recurrent::sequence),
                         Recurrent::weights, Recurrent::bias);
    peepholes_ = given(Recurrent::peepholes, {});
    state_ = given_or_zeros(Recurrent::first_state, sizes_.width, encoding_);
    if (has_memory) memory_ = given_or_zeros(Recurrent::first_memory, sizes_.units, {});
    if (inputs_[Recurrent::lengths] != none) {
      lengths_ = add(Reshape{.dims = {sizes_.batch, 1}}, {inputs_[Recurrent::lengths]},
                     signature_.input(Recurrent::lengths));
      zero_ = converted(builder_.constant(Tensor(DType::float32, {})), {}, encoding_);
    }
    Values states(sizes_.steps);
    for (std::int64_t i = 0; i < sizes_.steps; ++i) {
      const std::int64_t step = layer_.reverse ? sizes_.steps - 1 - i : i;
      states[step] = advance(step);
    }
    const Id all =
        states.size() == 1 ? states[0] : add(Concat{layer_.batch_first ? 1 : 0}, states, encoding_);
    Values results = {
        add(Reshape{.dims = sizes_.sequence(layer_.batch_first).dims()}, {all}, encoding_), state_};
    if (has_memory) results.push_back(converted(memory_, {}, signature_.output(2)));
    return results;
  }

 private:
  Id add(const Layer& layer, const Values& inputs, const TensorType& encoding = {}) {
    return builder_.add(layer, inputs, {encoding})[0];
  }

  Id converted(Id id, const TensorType& from, const TensorType& to) {
    return from.same_encoding(to) ? id : add(Convert{}, {id}, to);
  }

  Id given(Recurrent::Input input, const TensorType& encoding) {
    if (inputs_[input] == none) return none;
    return converted(inputs_[input], signature_.input(input), encoding);
  }

  Id given_or_zeros(Recurrent::Input input, std::int64_t width, const TensorType& encoding) {
    if (inputs_[input] != none) return given(input, encoding);
    return converted(builder_.constant(Tensor(DType::float32, {sizes_.batch, width})), {},
                     encoding);
  }

  Id product(Id left, const TensorType& left_type, Recurrent::Input weights, Recurrent::Input bias,
             float limit = infinity) {
    MatMul matmul{.transpose_right = true, .options = {.clamp = {-limit, limit}}};
    if (left_type.dtype == DType::float32 && signature_.input(weights).quant) {
      matmul.options.dynamic = layer_.dynamic;
    }
    return add(matmul, {left, inputs_[weights], inputs_[bias]});
  }

  Id recurrent_product(Id state, const TensorType& type) {
    return product(state, type, Recurrent::recurrent_weights, Recurrent::recurrent_bias);
  }

  // The new state in float32, and an LSTM's new memory.
  Values gates(std::int64_t step) {
    const RecurrentStep cell{layer_.cell, step, layer_.batch_first};
    Values operands = {projected_, recurrent_product(state_, encoding_)};
    if (layer_.cell.kind == RecurrentCell::Kind::lstm) {
      return builder_.add(cell, {operands[0], operands[1], memory_, peepholes_}, {{}, {}});
    }
    if (layer_.cell.kind == RecurrentCell::Kind::gru) {
      operands.push_back(converted(state_, encoding_, {}));
      if (!layer_.cell.reset_after) operands.push_back(recurrent_product(add(cell, operands), {}));
    }
    return {add(cell, operands)};
  }

  // Returns this step's part of output 0.
  Id advance(std::int64_t step) {
    const Values fresh = gates(step);
    Id state = fresh[0];
    const Id memory = fresh.size() > 1 ? fresh[1] : none;
    if (inputs_[Recurrent::projection] != none) {
      state = product(state, {}, Recurrent::projection, Recurrent::projection_bias,
                      layer_.projection_limit);
    }
    state = converted(state, {}, encoding_);
    if (lengths_ == none) {
      memory_ = memory;
      return state_ = state;
    }
    const Id place = builder_.constant(Tensor::of_ints(DType::int32, {}, {step}));
    const Id within = add(Compare{Compare::Op::less}, {place, lengths_}, {DType::boolean});
    state_ = add(Select{}, {within, state, state_}, encoding_);
    if (memory != none) memory_ = add(Select{}, {within, memory, memory_});
    return add(Select{}, {within, state, zero_}, encoding_);
  }

  const Recurrent& layer_;
  const Signature& signature_;
  RecurrentSizes sizes_;
  TensorType encoding_;  // of the state
  Values inputs_;
  LayerBuilder& builder_;
  Id projected_ = none;
  Id peepholes_ = none;
  Id lengths_ = none;
  Id zero_ = none;
  Id state_ = none;
  Id memory_ = none;
};

}  // namespace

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

void Recurrent::infer(Signature& signature) {
  const bool is_lstm = cell.kind == RecurrentCell::Kind::lstm;
  signature.expect(3, is_lstm ? input_count : first_memory, is_lstm ? 3 : 2);
  cell.check();
  const Shape& x = signature.input(sequence).shape;
  require(x.rank() == 3, "its input is ", x, "; expected steps, a batch and features");
  const RecurrentSizes sizes(*this, signature);
  require(sizes.steps > 0 && sizes.units > 0, "it has no steps or no units");
  if (sizes.steps > max_steps) {
    fail(Fault::limit, "its sequence has ", sizes.steps, " steps; the limit is ", max_steps);
  }
  const auto expect = [&](Input index, std::string_view what, const Shape& shape) {
    if (!signature.has_input(index)) return;
    const Operand& input = signature.input(index);
    const bool typed = index == lengths ? is_integer(input.dtype) && !input.quant : input.is_real();
    require(typed && input.shape == shape, what, " is ", input, "; expected ",
            index == lengths ? "plain integers " : "floats or codes ", shape);
  };
  const std::int64_t rows = cell.gates() * sizes.units;
  const std::int64_t width = signature.has_input(projection) ? sizes.width : sizes.units;
  expect(sequence, "its input", x);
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
  for (const Operand& output : signature.outputs) {
    require(is_float(output.dtype) || output.quant.is_per_tensor(), "an output is ", output.dtype,
            "; expected floats, or codes with one scale");
  }
  require(signature.output(0).same_encoding(signature.output(1)),
          "its first two outputs must have one encoding");
  signature.outputs[0].shape = sizes.sequence(batch_first);
  signature.outputs[1].shape = {sizes.batch, width};
  if (is_lstm) signature.outputs[2].shape = {sizes.batch, sizes.units};
}

LayerBuilder::Values Recurrent::unroll(const Signature& signature, LayerBuilder::Values inputs,
                                       LayerBuilder& builder) const {
  return Unroller(*this, signature, std::move(inputs), builder).run();
}

Kernel Recurrent::reference(const Signature& signature) const {
  return composed_reference(signature, [&](LayerBuilder::Values inputs, LayerBuilder& builder) {
    return unroll(signature, std::move(inputs), builder);
  });
}

std::int64_t Recurrent::multiply_accumulates(const Signature& signature) const {
  const RecurrentSizes sizes(*this, signature);
  std::int64_t per_row = 0;
  for (const Input matrix : {weights, recurrent_weights, projection}) {
    if (signature.has_input(matrix)) per_row += signature.input(matrix).count();
  }
  return sizes.steps * sizes.batch * per_row;
}

}  // namespace kvant::core
