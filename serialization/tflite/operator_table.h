#pragma once

#include <span>

#include "serialization/tflite/operation.h"
#include "tensor/binary_function.h"

namespace kvant::core::tflite {

// The types of data that an operator takes.
enum class Takes : std::uint8_t {
  floats,
  reals,
  weighted,
  recurrent,
  numbers,
  integers,
  booleans,
  spectra,
  anything
};

struct OperatorEntry {
  Builtin code;
  Takes takes;
  void (*translate)(Operation&);
  const char* custom_name = nullptr;
};
using OperatorEntries = std::span<const OperatorEntry>;

OperatorEntries arithmetic_operators();
OperatorEntries control_operators();
OperatorEntries detection_operators();
OperatorEntries moving_operators();
OperatorEntries random_operators();
OperatorEntries recurrent_operators();
OperatorEntries signal_operators();
OperatorEntries stablehlo_operators();
OperatorEntries weighted_operators();

// Translates a sum, difference or product if its operands are complex, and returns whether they
// are.
bool translate_if_complex(Operation& op, BinaryOp kind);

// Null for an operator that we lack.
const OperatorEntry* find_operator(const OperatorCode& code);
std::string operator_name(const OperatorCode& code);

}  // namespace kvant::core::tflite
