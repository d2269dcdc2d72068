#pragma once

#include "layers/core/layer.h"
#include "layers/nn/gemm.h"
#include "layers/nn/recurrent_cell.h"

namespace kvant::core {

// An LSTM, a GRU or a plain RNN, in one direction: a bidirectional layer is two of these.
//
// Outputs: the state after each step [steps, batch, width]; the last state [batch, width]; and, for
// an LSTM only, the last memory [batch, units]. The first two have one encoding, in which the state
// is also fed back. The width is `units` unless there is a projection.
struct Recurrent {
  static constexpr std::string_view name = "recurrent";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;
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
  GemmOptions::Dynamic dynamic = GemmOptions::Dynamic::off;  // where floats meet coded weights
  float projection_limit = infinity;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  std::int64_t multiply_accumulates(const Operands& operands) const;

  // A backend may bring its own kernels for the matmuls and the functions.
  using MatMulMaker = std::function<Kernel(const Layer&, const Operands&)>;
  Kernel kernel(const Operands& operands, const MatMulMaker& make_matmul,
                ApplyToEach apply = nullptr) const;
};

struct RecurrentSizes {
  std::int64_t steps;
  std::int64_t batch;
  std::int64_t units;
  std::int64_t width;

  RecurrentSizes(const Recurrent& layer, const Operands& operands);
};

// One step of an unrolled recurrent layer, as files of format version 1 may have them. Inputs: the
// matmul of the whole sequence [steps, batch, gates * units], and then `recurrent`, `previous` and
// `extra` of a `CellRow`, for the whole batch. Outputs: the state, and an LSTM's memory.
struct RecurrentStep {
  static constexpr std::string_view name = "recurrent_step";
  static constexpr Role role = Role::opaque;

  RecurrentCell cell;
  std::int64_t step = 0;
  bool batch_first = false;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
};

}  // namespace kvant::core
