#pragma once

#include <optional>
#include <vector>

#include "base/error.h"
#include "tensor/tensor.h"
#include "tensor/tensor_type.h"

namespace kvant::core {

// What is known about a layer's input or output before anything runs.
struct Operand : TensorType {
  std::optional<Tensor> constant;

  // Constant bytes, or else null.
  const void* constant_data() const { return constant ? constant->data() : nullptr; }
  // Throws `NeedsValue`, with a message about `what`, unless the operand is constant.
  const Tensor& require_constant(std::string_view what) const;
};

// A layer cannot tell its outputs' shapes without this operand's value. It is then deferred: shaped
// while the model runs.
struct NeedsValue : Error {
  NeedsValue(const Operand* needed, const std::string& message)
      : Error(Fault::unsupported, message), operand(needed) {}

  const Operand* operand;
};

// The operands of one use of a layer. Types and quantization are declared by whoever builds the
// graph; the layer checks them, and infers only the outputs' shapes.
struct Operands {
  std::vector<std::optional<Operand>> inputs;  // an optional input may be left out
  std::vector<Operand> outputs;
  // Only while a model is lowered, when shapes may be partial. By input: what is known of a list of
  // sizes that is no constant.
  const std::vector<std::optional<Ints>>* partial_values = nullptr;

  bool has_input(std::size_t index) const { return index < inputs.size() && inputs[index]; }
  const Operand& input(std::size_t index) const;
  const Operand& output(std::size_t index = 0) const;

  // Whether the type of any operand passes the test.
  bool has_type(bool (*test)(DType)) const;

  // Fails unless the first `fewest` inputs are there and no more than `most`.
  void expect(std::size_t fewest, std::size_t most, std::size_t output_count = 1) const;

  // Where a format passes an attribute as a tensor: if input `index` is there, its value is needed,
  // and moves into `attribute`. Returns whether it was there.
  bool absorb(std::size_t index, std::string_view what, Ints& attribute);
  bool absorb(std::size_t index, std::string_view what, std::vector<float>& attribute);
  // The same for one element; floats are dequantized.
  bool absorb(std::size_t index, std::string_view what, std::int64_t& attribute);
  bool absorb(std::size_t index, std::string_view what, float& attribute);

  // Whether this input is no constant, and the layer should still infer what it can.
  bool lacks_value(std::size_t index) const {
    return partial_values != nullptr && has_input(index) && !inputs[index]->constant;
  }
  // `absorb`, and returns the list. An input that lacks its value stays, and may have unknown
  // sizes.
  Ints absorb_partly(std::size_t index, std::string_view what, Ints& attribute);

  // Fails unless every operand is floats or codes.
  void expect_reals() const;
};

}  // namespace kvant::core
