#include <algorithm>
#include <utility>

#include "layers/nn/matmul.h"
#include "layers/nn/recurrent.h"
#include "tensor/elements.h"

// A recurrent layer as a loop: a matmul of many steps' inputs at once, and then for each step one
// of the state, and the cell.
namespace kvant::core {
namespace {

// So that the projected inputs stay in cache, and a long sequence takes no more memory for them.
constexpr std::int64_t most_projected_floats = 1 << 16;

void copy_elements(DType dtype, const void* from, std::int64_t from_first, void* to,
                   std::int64_t to_first, std::int64_t count) {
  if (!is_4_bit(dtype)) {
    std::memcpy(static_cast<std::byte*>(to) + bytes_of(dtype, to_first),
                static_cast<const std::byte*>(from) + bytes_of(dtype, from_first),
                bytes_of(dtype, count));
    return;
  }
  for (std::int64_t i = 0; i < count; ++i)
    store_integer(dtype, to, to_first + i, load_integer(dtype, from, from_first + i));
}

// A left operand of ours times one of the layer's matrices, plus its bias, to floats.
struct InnerMatMul {
  Kernel kernel;
  std::size_t weights = 0;
  std::optional<std::size_t> bias;
  // Where the rows that it uses start.
  std::size_t weights_offset = 0;
  std::size_t bias_offset = 0;

  void run(const Buffers& buffers, const void* left, float* result, std::byte* scratch) const {
    const void* inputs[] = {left, buffers.input<std::byte>(weights) + weights_offset,
                            bias ? buffers.input<std::byte>(*bias) + bias_offset : nullptr};
    void* output = result;
    if (kernel.run) kernel.run({inputs, &output, scratch});
  }
};

bool can_take_rows(const TensorType& type) {
  return type.quant.has_one_scale() && !is_4_bit(type.dtype) && !is_block(type.dtype);
}

// Narrows it to some of its rows, and returns the byte at which they start.
std::size_t take_rows(Operand& operand, std::int64_t first, std::int64_t count) {
  if (count == operand.shape[0]) return 0;
  const std::size_t offset = operand.bytes() / operand.shape[0] * first;
  operand.shape = operand.shape.with(0, count);
  if (operand.constant)
    operand.constant = Tensor(operand.dtype, operand.shape,
                              operand.constant->bytes().slice(offset, operand.bytes()));
  return offset;
}

class RecurrentLoop {
 public:
  RecurrentLoop(Kernel& kernel, const Recurrent& layer, const Operands& operands,
                const Recurrent::MatMulMaker& make_matmul, ApplyToEach apply)
      : layer_(layer),
        apply_(apply),
        sizes_(layer, operands),
        gate_rows_(layer.cell.gates() * sizes_.units),
        state_type_(operands.output(1)),
        chunk_steps_(choose_chunk_steps(operands.input(Recurrent::sequence))) {
    for (const auto& input : operands.inputs) inputs_.emplace_back(input);
    inputs_.resize(Recurrent::input_count);
    if (has_memory()) memory_type_ = operands.output(2);
    std::int64_t inner_scratch = 0;
    const auto matmul = [&](const TensorType& left, std::size_t weights, std::size_t bias,
                            std::int64_t first_row, std::int64_t rows, float limit = infinity) {
      MatMul inner{.transpose_right = true, .options = {.clamp = {-limit, limit}}};
      if (left.dtype == DType::float32 && operands.input(weights).quant)
        inner.options.dynamic = layer.dynamic;
      Operands own{{Operand{left}, operands.input(weights)}, {{}}};
      if (operands.has_input(bias)) own.inputs.emplace_back(operands.input(bias));
      InnerMatMul made{.weights = weights,
                       .weights_offset = take_rows(*own.inputs[1], first_row, rows)};
      if (operands.has_input(bias)) {
        made.bias = bias;
        made.bias_offset = take_rows(*own.inputs[2], first_row, rows);
      }
      const Layer resolved = Layer(inner).resolve(own);
      if (own.output().count() > 0) made.kernel = make_matmul(resolved, own);
      inner_scratch = std::max(inner_scratch, made.kernel.scratch_bytes);
      return made;
    };
    TensorType chunk = operands.input(Recurrent::sequence);
    chunk.shape = chunk.shape.with(layer.batch_first ? 1 : 0, chunk_steps_);
    of_inputs_ = matmul(chunk, Recurrent::weights, Recurrent::bias, 0, gate_rows_);
    // The reset state meets only the last gate's rows, and the plain state only the others.
    const auto& recurrent_bias = inputs_[Recurrent::recurrent_bias];
    const bool splits = resets_first() && can_take_rows(*inputs_[Recurrent::recurrent_weights]) &&
                        (!recurrent_bias || can_take_rows(*recurrent_bias));
    state_rows_ = splits ? 2 * sizes_.units : gate_rows_;
    reset_rows_ = splits ? sizes_.units : gate_rows_;
    of_state_ = matmul(state_type_, Recurrent::recurrent_weights, Recurrent::recurrent_bias, 0,
                       state_rows_);
    const TensorType hidden{DType::float32, {sizes_.batch, sizes_.units}};
    if (resets_first()) {
      of_reset_state_ = matmul(hidden, Recurrent::recurrent_weights, Recurrent::recurrent_bias,
                               gate_rows_ - reset_rows_, reset_rows_);
    }
    if (const auto& projection = inputs_[Recurrent::projection]) {
      of_hidden_ = matmul(hidden, Recurrent::projection, Recurrent::projection_bias, 0,
                          projection->shape[0], layer.projection_limit);
    }
    kernel.name = of_state_.kernel.name;
    reserve(kernel, inner_scratch);
  }

  void operator()(const Buffers& buffers) const {
    start(buffers);
    const TensorType& x = *inputs_[Recurrent::sequence];
    std::int64_t first = -chunk_steps_;  // of the steps whose inputs are projected
    for (std::int64_t i = 0; i < sizes_.steps && !is_cancelled(); ++i) {
      const std::int64_t step = layer_.reverse ? sizes_.steps - 1 - i : i;
      if (step < first || step >= first + chunk_steps_) {
        // The last chunk overlaps the one before, so that one kernel serves all.
        first = clamped<std::int64_t>(layer_.reverse ? step + 1 - chunk_steps_ : step, 0,
                                      sizes_.steps - chunk_steps_);
        of_inputs_.run(buffers,
                       buffers.input<std::byte>(Recurrent::sequence) +
                           bytes_of(x.dtype, first * sizes_.batch * x.shape[2]),
                       projected_.in(buffers), inner_.in(buffers));
      }
      keep(buffers, step, advance(buffers, step - first));
    }
    if (has_memory()) memory_type_.write_floats(memory_.in(buffers), buffers.output(2));
  }

 private:
  bool has_memory() const { return layer_.cell.kind == RecurrentCell::Kind::lstm; }
  bool is_gru() const { return layer_.cell.kind == RecurrentCell::Kind::gru; }
  bool resets_first() const { return is_gru() && !layer_.cell.reset_after; }
  // Of the sequence's rows, or of `steps` of them.
  std::int64_t row_of(std::int64_t step, std::int64_t item, std::int64_t steps) const {
    return layer_.batch_first ? item * steps + step : step * sizes_.batch + item;
  }

  std::int64_t choose_chunk_steps(const TensorType& x) const {
    const bool splits = (!layer_.batch_first || sizes_.batch == 1) && x.quant.has_one_scale() &&
                        !is_4_bit(x.dtype) && layer_.dynamic != GemmOptions::Dynamic::per_tensor;
    if (!splits || sizes_.steps == 0) return max<std::int64_t>(sizes_.steps, 1);
    // Enough rows to repay reading the weights.
    const std::int64_t rows = max<std::int64_t>(most_projected_floats / gate_rows_, 96);
    const std::int64_t most = divide_up(rows, max<std::int64_t>(sizes_.batch, 1));
    return divide_up(sizes_.steps, divide_up(sizes_.steps, most));
  }

  void reserve(Kernel& kernel, std::int64_t inner_scratch) {
    const std::int64_t widest = sizes_.batch * max(sizes_.units, sizes_.width);
    const auto floats = [&](std::int64_t count) { return kernel.reserve<float>(count + 16); };
    projected_ = floats(chunk_steps_ * sizes_.batch * gate_rows_);
    recurrent_ = floats(sizes_.batch * gate_rows_);
    extra_ = floats(resets_first() ? sizes_.batch * gate_rows_ : 3 * sizes_.units);
    gates_ = floats(gate_rows_);
    for (Scratch<float>* array : {&hidden_, &narrowed_, &memory_, &new_memory_})
      *array = floats(widest);
    for (Scratch<std::byte>* array : {&new_state_, &zeros_})
      *array = kernel.reserve<std::byte>(state_type_.bytes());
    inner_ = kernel.reserve<std::byte>(inner_scratch);
  }

  // The state lives in output 1.
  void start(const Buffers& buffers) const {
    const auto read = [&](Recurrent::Input input, float* floats, std::int64_t count) {
      if (inputs_[input]) return inputs_[input]->read_floats(buffers.input(input), floats);
      std::fill_n(floats, count, 0.0F);
    };
    float* floats = hidden_.in(buffers);
    std::fill_n(floats, state_type_.count(), 0.0F);
    state_type_.write_floats(floats, zeros_.in(buffers));
    if (const auto& given = inputs_[Recurrent::first_state];
        given && given->same_encoding(state_type_)) {
      std::memcpy(buffers.output(1), buffers.input(Recurrent::first_state), state_type_.bytes());
    } else {
      read(Recurrent::first_state, floats, state_type_.count());
      state_type_.write_floats(floats, buffers.output(1));
    }
    if (!has_memory()) return;
    read(Recurrent::first_memory, memory_.in(buffers), memory_type_.count());
    read(Recurrent::peepholes, extra_.in(buffers), 0);
  }

  void run_cell(const Buffers& buffers, std::int64_t step_in_chunk, const float* previous,
                const float* extra, std::int64_t extra_stride) const {
    for (std::int64_t item = 0; item < sizes_.batch; ++item) {
      const std::int64_t first = item * sizes_.units;
      layer_.cell.step(
          {sizes_.units,
           projected_.in(buffers) + row_of(step_in_chunk, item, chunk_steps_) * gate_rows_,
           recurrent_.in(buffers) + item * state_rows_, previous + first,
           extra != nullptr ? extra + item * extra_stride : nullptr, gates_.in(buffers),
           hidden_.in(buffers) + first, new_memory_.in(buffers) + first, apply_});
    }
  }

  // Returns the new state, in the outputs' encoding.
  const void* advance(const Buffers& buffers, std::int64_t step_in_chunk) const {
    const bool is_float32 = state_type_.dtype == DType::float32;
    of_state_.run(buffers, buffers.output(1), recurrent_.in(buffers), inner_.in(buffers));
    const float* previous = is_gru() && is_float32 ? buffers.output<float>(1) : memory_.in(buffers);
    if (is_gru() && !is_float32) state_type_.read_floats(buffers.output(1), memory_.in(buffers));
    run_cell(buffers, step_in_chunk, previous,
             inputs_[Recurrent::peepholes] ? extra_.in(buffers) : nullptr, 0);
    if (resets_first()) {
      of_reset_state_.run(buffers, hidden_.in(buffers),
                          extra_.in(buffers) + (gate_rows_ - reset_rows_), inner_.in(buffers));
      run_cell(buffers, step_in_chunk, previous, extra_.in(buffers), reset_rows_);
    }
    of_hidden_.run(buffers, hidden_.in(buffers), narrowed_.in(buffers), inner_.in(buffers));
    const float* state = (inputs_[Recurrent::projection] ? narrowed_ : hidden_).in(buffers);
    if (is_float32) return state;
    state_type_.write_floats(state, new_state_.in(buffers));
    return new_state_.in(buffers);
  }

  void keep(const Buffers& buffers, std::int64_t step, const void* state) const {
    const auto& lengths = inputs_[Recurrent::lengths];
    for (std::int64_t item = 0; item < sizes_.batch; ++item) {
      const bool is_within =
          !lengths || step < load_integer(lengths->dtype, buffers.input(Recurrent::lengths), item);
      const std::int64_t first = item * sizes_.width;
      copy_elements(state_type_.dtype, is_within ? state : zeros_.in(buffers), first,
                    buffers.output(0), row_of(step, item, sizes_.steps) * sizes_.width,
                    sizes_.width);
      if (!is_within) continue;
      copy_elements(state_type_.dtype, state, first, buffers.output(1), first, sizes_.width);
      if (!has_memory()) continue;
      std::copy_n(new_memory_.in(buffers) + item * sizes_.units, sizes_.units,
                  memory_.in(buffers) + item * sizes_.units);
    }
  }

  Recurrent layer_;
  ApplyToEach apply_;
  RecurrentSizes sizes_;
  std::int64_t gate_rows_;
  std::int64_t state_rows_ = 0;  // of `of_state_`
  std::int64_t reset_rows_ = 0;  // of `of_reset_state_`
  TensorType state_type_;
  TensorType memory_type_;
  std::int64_t chunk_steps_;
  std::vector<std::optional<TensorType>> inputs_;
  InnerMatMul of_inputs_;
  InnerMatMul of_state_;
  InnerMatMul of_reset_state_;
  InnerMatMul of_hidden_;  // the projection
  Scratch<float> projected_;
  Scratch<float> recurrent_;
  Scratch<float> extra_;
  Scratch<float> gates_;
  Scratch<float> hidden_;
  Scratch<float> narrowed_;  // by the projection
  Scratch<float> memory_;    // of an LSTM; for a GRU, its dequantized state
  Scratch<float> new_memory_;
  Scratch<std::byte> new_state_;
  Scratch<std::byte> zeros_;
  Scratch<std::byte> inner_;
};

}  // namespace

KVANT_SETUP Kernel Recurrent::kernel(const Operands& operands, const MatMulMaker& make_matmul,
                                     ApplyToEach apply) const {
  Kernel made;
  made.run = RecurrentLoop(made, *this, operands, make_matmul, apply);
  return made;
}

}  // namespace kvant::core
