#include "layers/core/operands.h"

#include <algorithm>

#include "tensor/quantized_tensor.h"

namespace kvant::core {
namespace {

// Many layers may name one huge tensor as their list of axes or sizes.
const Tensor& short_list(const Operands& operands, std::size_t index, std::string_view what) {
  const Tensor& list = operands.input(index).require_constant(what);
  const std::int64_t most = std::max<std::int64_t>(64, std::ssize(operands.outputs));
  require(list.count() <= most, what, " has ", list.count(), " elements; expected far fewer");
  return list;
}

template <class Number>
bool absorb_one(Operands& operands, std::size_t index, std::string_view what, Number& attribute) {
  std::vector<Number> values;
  if (!operands.absorb(index, what, values)) return false;
  require(values.size() == 1, what, " has ", values.size(), " elements; expected 1");
  attribute = values[0];
  return true;
}

}  // namespace

const Tensor& Operand::require_constant(std::string_view what) const {
  if (!constant) throw NeedsValue(this, text(what, " depends on the input's values"));
  return *constant;
}

const Operand& Operands::input(std::size_t index) const {
  if (!has_input(index)) fail(Fault::invalid_argument, "input ", index, " is missing");
  return *inputs[index];
}

const Operand& Operands::output(std::size_t index) const {
  require(index < outputs.size(), "output ", index, " is missing");
  return outputs[index];
}

bool Operands::has_type(bool (*test)(DType)) const {
  return std::ranges::any_of(inputs,
                             [&](const auto& input) { return input && test(input->dtype); }) ||
         std::ranges::any_of(outputs, test, &Operand::dtype);
}

void Operands::expect(std::size_t fewest, std::size_t most, std::size_t output_count) const {
  for (std::size_t i = 0; i < fewest; ++i) input(i);
  for (std::size_t i = most; i < inputs.size(); ++i) {
    require(!has_input(i), "it has ", inputs.size(), " inputs; expected at most ", most);
  }
  require(outputs.size() == output_count, "it has ", outputs.size(), " outputs; expected ",
          output_count);
}

bool Operands::absorb(std::size_t index, std::string_view what, Ints& attribute) {
  if (!has_input(index)) return false;
  require(!input(index).is_real(), what, " is ", input(index), "; expected plain integers");
  attribute = short_list(*this, index, what).to_ints();
  inputs[index].reset();
  return true;
}

bool Operands::absorb(std::size_t index, std::string_view what, std::vector<float>& attribute) {
  if (!has_input(index)) return false;
  attribute = dequantize({short_list(*this, index, what), input(index).quant}).to_floats();
  inputs[index].reset();
  return true;
}

bool Operands::absorb(std::size_t index, std::string_view what, std::int64_t& attribute) {
  return absorb_one(*this, index, what, attribute);
}

bool Operands::absorb(std::size_t index, std::string_view what, float& attribute) {
  return absorb_one(*this, index, what, attribute);
}

Ints Operands::absorb_partly(std::size_t index, std::string_view what, Ints& attribute) {
  if (!lacks_value(index)) {
    absorb(index, what, attribute);
    return attribute;
  }
  attribute.clear();
  if ((*partial_values)[index]) return *(*partial_values)[index];
  const std::int64_t count = input(index).count();
  if (!is_known(count) || count > 64) input(index).require_constant(what);
  return Ints(count, unknown_size);
}

void Operands::expect_reals() const {
  const auto expect_real = [](const Operand& operand) {
    if (!operand.is_real()) {
      fail(Fault::unsupported, "it takes floats or quantized codes, not plain ", operand.dtype);
    }
  };
  for (const auto& operand : inputs) {
    if (operand) expect_real(*operand);
  }
  for (const Operand& operand : outputs) expect_real(operand);
}

}  // namespace kvant::core
