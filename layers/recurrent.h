#pragma once

#include "layers/layer_builder.h"
#include "layers/product.h"
#include "tensor/unary_function.h"

namespace kvant::core {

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
};

// An LSTM, a GRU or a plain RNN, in one direction: a bidirectional layer is two of these.
//
// Outputs: the state after each step [steps, batch, width]; the last state [batch, width]; and, for
// an LSTM only, the last memory [batch, units]. The first two have one encoding, in which the state
// is also fed back. The width is `units` unless there is a projection.
struct Recurrent {
  static constexpr std::string_view name = "recurrent";
  static constexpr Role role = Role::opaque;
  static constexpr std::int64_t max_steps = 20'000;
  // The inputs. All but the first three are optional; weights may be codes.
  enum Input : std::uint8_t {
    sequence,           // [steps, batch, features]
    weights,            // [gates * units, features]
    recurrent_weights,  // [gates * units, width]
    bias,               // [gates * units]
    recurrent_bias,     // [gates * units]
    lengths,            // [batch], plain integers; later steps keep the state and give zeros
    first_state,        // [batch, width]
    first_memory,       // [batch, units]
    peepholes,          // [3 * units], for the input, output and forget gates
    projection,         // [width, units]
    projection_bias,    // [width]
    input_count,
  };

  RecurrentCell cell;
  bool reverse = false;
  bool batch_first = false;  // swaps the first two axes of the sequence and of output 0
  ProductOptions::Dynamic dynamic =
      ProductOptions::Dynamic::off;  // where floats meet coded weights
  float projection_limit = infinity;

  void fields(Fields& fields);
  void infer(Signature& signature);
  Kernel reference(const Signature& signature) const;
  std::int64_t multiply_accumulates(const Signature& signature) const;

  // Spells the layer out as one product for the whole sequence, and a product and a
  // `RecurrentStep` for each step. Returns the outputs.
  LayerBuilder::Values unroll(const Signature& signature, LayerBuilder::Values inputs,
                              LayerBuilder& builder) const;
};

// The gates of one step, in float32. Inputs: the products of the whole sequence [steps, batch,
// gates * units]; this step's recurrent product [batch, gates * units]; an LSTM's memory or a GRU's
// state [batch, units]; an LSTM's optional peepholes. Outputs: the state, and an LSTM's memory.
//
// A GRU that resets first takes two: without input 3 it gives the reset state, and then input 3 is
// the recurrent product of that.
struct RecurrentStep {
  static constexpr std::string_view name = "recurrent_step";
  static constexpr Role role = Role::opaque;

  RecurrentCell cell;
  std::int64_t step = 0;
  bool batch_first = false;

  void fields(Fields& fields);
  void infer(Signature& signature);
  Kernel reference(const Signature& signature) const;
};

}  // namespace kvant::core
