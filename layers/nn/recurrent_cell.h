#pragma once

#include "layers/core/fields.h"
#include "tensor/unary_function.h"

namespace kvant::core {

// A backend's own loop for `apply_to_each`.
using ApplyToEach = void (*)(UnaryFunction function, const float* input, float* output,
                             std::ptrdiff_t count);

// One step of one item of the batch, in float32.
//
// A GRU that resets first takes two: without `extra` it gives the reset state, and then `extra` is
// the recurrent matmul of that.
struct CellRow {
  std::int64_t units;
  const float* projected;  // the matmul of the input, by gate
  const float* recurrent;  // that of the state
  const float* previous;   // an LSTM's memory, or a GRU's state
  const float* extra;      // an LSTM's peepholes, if any
  float* gates;            // scratch
  float* state;
  float* memory;
  ApplyToEach apply = nullptr;
};

// What a recurrent layer does with its gates. A gate is `units` consecutive values.
struct RecurrentCell {
  enum class Kind : std::uint8_t {
    lstm,  // gates: input, output, forget, candidate
    gru,   // gates: update, reset, candidate
    rnn,   // one gate
  };
  // An LSTM may take one gate as one minus the other.
  enum class Coupling : std::uint8_t { none, forget_from_input, input_from_forget };

  Kind kind = Kind::lstm;
  UnaryFunction gate{UnaryOp::sigmoid};
  UnaryFunction candidate{UnaryOp::tanh};  // an RNN's only function
  UnaryFunction output{UnaryOp::tanh};     // of an LSTM's memory
  float gate_limit = infinity;             // on the size of what enters `gate` and `candidate`
  float memory_limit = infinity;           // on the size of an LSTM's memory
  Coupling coupling = Coupling::none;
  // Whether a GRU's reset gate scales the recurrent product, rather than the state that enters it.
  bool reset_after = true;

  std::int64_t gates() const { return kind == Kind::lstm ? 4 : (kind == Kind::gru ? 3 : 1); }
  void fields(Fields& fields);
  void check() const;
  void step(const CellRow& row) const;
};

}  // namespace kvant::core
