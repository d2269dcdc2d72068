#include "runtime/runner.h"

#include <algorithm>

#include "base/float_mode.h"
#include "graph/declared_dims.h"
#include "layers/math/random.h"
#include "runtime/backend_list.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

// What a deferred output with no capacity is before the first run.
Shape empty_shape(Ints dims) {
  std::replace(dims.begin(), dims.end(), dynamic_size, std::int64_t{0});
  if (!dims.empty()) dims[0] = 0;
  return dims;
}

// Processors give NaNs different signs and payloads.
void make_nans_canonical(float* values, std::int64_t count) {
  int found = 0;
  // A sum is NaN if a term is, so one comparison serves for eight values. Infinities of both signs
  // only cost the second pass.
  const std::int64_t part = count / 8;
  for (std::int64_t i = 0; i < part; ++i) {
    const auto pair = [&](int first) {
      return values[first * part + i] + values[(first + 1) * part + i];
    };
    found |= is_nan((pair(0) + pair(2)) + (pair(4) + pair(6))) ? -1 : 0;
  }
  for (std::int64_t i = 8 * part; i < count; ++i) found |= is_nan(values[i]) ? -1 : 0;
  if (found == 0) return;
  for (std::int64_t i = 0; i < count; ++i)
    values[i] = is_nan(values[i]) ? not_a_number() : values[i];
}

void check_alignment(DType dtype, const void* memory) {
  require(reinterpret_cast<std::uintptr_t>(memory) % bytes_of(dtype) == 0,
          "the buffer is not aligned to ", bytes_of(dtype), " bytes, as ", dtype, " needs");
}

class RunScope {
 public:
  explicit RunScope(const Backends& backends) : backends_(backends) {
    for (const auto& backend : backends_) backend->begin_run();
  }
  ~RunScope() {
    for (const auto& backend : backends_) backend->end_run();
  }
  RunScope(const RunScope&) = delete;
  RunScope& operator=(const RunScope&) = delete;

 private:
  const Backends& backends_;
};

}  // namespace

Runner::Runner(const std::shared_ptr<const Model>& model, const Settings& settings,
               std::size_t entry)
    : model_(model), entry_(entry) {
  use_settings(settings, [&](const Settings& all) {
    backends_ =
        std::make_shared<const Backends>(make_backends(all, *graph_, model_->packed_weights()));
    draws_->seed = all.seed;
  });
  if (!model_->has_dynamic_inputs(entry_)) program();
}

Runner::Runner(std::shared_ptr<const Model> model, Backends backends, std::size_t entry)
    : model_(std::move(model)),
      entry_(entry),
      backends_(std::make_shared<const Backends>(std::move(backends))) {
  if (!model_->has_dynamic_inputs(entry_)) program();
}

Runner::Runner(const Runner& other, std::size_t entry)
    : model_(other.model_),
      entry_(entry),
      cancelled_(other.cancelled_),
      draws_(other.draws_),
      backends_(other.backends_),
      shared_state_(other.shared_state_) {
  const BudgetScope budget(model_->budget());
  within([&] { shared_state_->add(graph(), entry_); }, model_->place(entry_));
  if (!model_->has_dynamic_inputs(entry_)) program();
}

Runner Runner::for_entry(std::size_t entry) {
  model_->graph(entry);  // a refusal changes nothing
  keep_state();
  return {*this, entry};
}

void Runner::keep_state() {
  if (shared_state_) return;
  const BudgetScope budget(model_->budget());
  auto shared = std::make_shared<SharedState>();
  within([&] { shared->add(graph(), entry_); }, model_->place(entry_));
  shared_state_ = std::move(shared);
  if (program_ == nullptr) return;
  const std::vector<State>& states = program_->graph().states;
  for (std::size_t i = 0; i < states.size(); ++i) {
    std::memcpy(shared_state_->memory(graph(), entry_, i), program_->data(states[i].current),
                states[i].initial.bytes().size());
  }
  point_at_shared_state();
}

void Runner::point_at_shared_state() {
  const std::vector<State>& states = program_->graph().states;
  for (std::size_t i = 0; i < states.size(); ++i)
    program_->relocate(states[i].current, shared_state_->memory(graph(), entry_, i));
}

const Program& Runner::program() {
  if (program_ == nullptr) {
    std::vector<Shape> shapes;
    for (const Port& port : graph().inputs) shapes.push_back(usual_shape(port));
    resize(shapes);
  }
  return *program_;
}

bool Runner::resize(const std::vector<Shape>& shapes) {
  require(shapes.size() == graph().inputs.size(), "the model takes ", graph().inputs.size(),
          " input(s), not ", shapes.size());
  if (program_ != nullptr &&
      std::equal(shapes.begin(), shapes.end(), inputs_.begin(),
                 [](const Shape& shape, const Endpoint& end) { return shape == end.type.shape; })) {
    return false;
  }
  const StandardFloatMode float_mode;
  const BudgetScope budget(model_->budget());
  Program* program =
      within([&] { return &programs_.find_or_make(shapes, *backends_); }, model_->place(entry_));
  const auto endpoints = [&](const std::vector<Port>& ports) {
    std::vector<Endpoint> list;
    list.reserve(ports.size());
    for (const Port& port : ports) {
      list.push_back({port.value, program->graph()[port.value]});
      const TensorType* type = program->value(port.value).type;
      list.back().type.shape = type != nullptr ? type->shape : empty_shape(port.dims);
    }
    return list;
  };
  auto inputs = endpoints(program->graph().inputs);
  outputs_ = endpoints(program->graph().outputs);
  inputs_ = std::move(inputs);
  programs_.switch_to(*program);
  program_ = program;
  shared_state_ ? point_at_shared_state() : reset();
  return true;
}

Runner::Endpoint& Runner::endpoint(std::vector<Endpoint>& list, std::size_t index) {
  program();
  const char* kind = &list == &inputs_ ? "input" : "output";
  require(index < list.size(), "there is no ", kind, " ", index, "; the model has ", list.size());
  return list[index];
}

void* Runner::data_of(const Endpoint& end) const {
  if (end.device_memory != nullptr && !program_->is_deferred(end.value))
    return program_->place_in_arena(end.value);
  return end.copied_memory != nullptr ? end.copied_memory : program_->data(end.value);
}

const TensorType& Runner::input_type(std::size_t index) { return endpoint(inputs_, index).type; }
const TensorType& Runner::output_type(std::size_t index) { return endpoint(outputs_, index).type; }
void* Runner::input_data(std::size_t index) { return data_of(endpoint(inputs_, index)); }
void* Runner::output_data(std::size_t index) { return data_of(endpoint(outputs_, index)); }

void Runner::bind_input(std::size_t index, void* memory, std::size_t bytes, bool is_on_device) {
  bind(endpoint(inputs_, index), memory, bytes, is_on_device && memory != nullptr);
}

void Runner::bind_output(std::size_t index, void* memory, std::size_t bytes, bool is_on_device) {
  bind(endpoint(outputs_, index), memory, bytes, is_on_device && memory != nullptr);
}

const DeviceMemory& Runner::device() const {
  const DeviceMemory* memory = backends_->front()->device_memory();
  if (memory != nullptr) return *memory;
  fail(Fault::unsupported, "the runner is on the backend ", backends_->front()->name(),
       "; memory on a GPU needs the backend cuda");
}

void Runner::unbind_all() {
  for (auto* list : {&inputs_, &outputs_}) {
    for (Endpoint& end : *list) {
      if (end.is_bound) bind(end, nullptr, 0);
    }
  }
}

void Runner::check_buffer(const TensorType& type, const void* memory, std::size_t bytes) {
  require(bytes >= type.bytes(), "the buffer has ", bytes, " bytes; ", type, " needs ",
          type.bytes());
  check_alignment(type.dtype, memory);
}

void Runner::bind(Endpoint& end, void* memory, std::size_t bytes, bool is_on_device) {
  const Value& value = program_->graph()[end.value];
  if (is_on_device) {
    device().check_buffer(memory, bytes);
    require(reinterpret_cast<std::uintptr_t>(memory) % device_alignment == 0,
            "the buffer is not aligned to ", device_alignment,
            " bytes, as memory on a GPU must be");
  }
  if (memory != nullptr) {
    value.has_shape ? check_buffer(value, memory, bytes) : check_alignment(value.dtype, memory);
    // Two buffers that change places overlap until both are bound, so then it is for `run` to say.
    if (!end.has_run_bound) refuse_overlap(end, memory, bytes);
  }
  const bool in_place =
      value.has_shape && bytes >= value.bytes() + read_slack &&
      (!is_on_device || program_->stays_with(end.value, backends_->front()->name()));
  if (value.has_shape) program_->relocate(end.value, in_place ? memory : nullptr);
  end.copied_memory = in_place || is_on_device ? nullptr : memory;
  end.device_memory = is_on_device ? memory : nullptr;
  end.is_bound = memory != nullptr;
  end.bound_bytes = end.is_bound ? bytes : 0;
  if (end.is_bound && end.type.bytes() > bytes) end.type.shape = {0};  // of a deferred output
  end.has_run_bound = false;
  has_new_bindings_ = true;
}

// A deferred output may fill all of its buffer.
std::size_t Runner::extent(const Endpoint& end, std::size_t bound_bytes) const {
  return program_->is_deferred(end.value) ? std::max(bound_bytes, end.type.bytes())
                                          : program_->graph()[end.value].bytes();
}

void Runner::refuse_overlap(const Endpoint& end, const void* memory, std::size_t bytes) const {
  const Graph& graph = program_->graph();
  const auto describe = [&](const Endpoint& one) {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (&one == &inputs_[i]) return text("input ", quote(graph.inputs[i].name));
    }
    return text("output ", quote(graph.outputs[&one - outputs_.data()].name));
  };
  const bool is_written = std::any_of(outputs_.begin(), outputs_.end(),
                                      [&](const Endpoint& one) { return &one == &end; });
  const auto updates = [&](const Endpoint& output, const Endpoint& input) {
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      if (&output == &outputs_[i]) return program_->updated_input(i) == input.value;
    }
    return false;
  };
  const auto start = reinterpret_cast<std::uintptr_t>(memory);
  for (const auto* list : {&outputs_, &inputs_}) {
    for (const Endpoint& other : *list) {
      const auto other_start = reinterpret_cast<std::uintptr_t>(address_of(other));
      const bool overlaps =
          std::max(start, other_start) <
          std::min(start + extent(end, bytes), other_start + extent(other, other.bound_bytes));
      if (!overlaps || &other == &end) continue;
      if (start == other_start && (updates(end, other) || updates(other, end))) continue;
      fail(Fault::invalid_argument, "the buffer of ", describe(end), " overlaps that of ",
           describe(other), "; an output needs memory of its own");
    }
    if (!is_written) return;  // inputs may share theirs
  }
}

void Runner::check_bindings() {
  for (auto* list : {&inputs_, &outputs_}) {
    for (Endpoint& end : *list) {
      if (end.is_bound) refuse_overlap(end, address_of(end), end.bound_bytes);
      end.has_run_bound = end.is_bound;
    }
  }
  has_new_bindings_ = false;
}

void Runner::run(std::span<double> seconds_by_step) {
  cancelled_->store(false, std::memory_order_relaxed);
  const Graph& graph = program().graph();
  if (has_new_bindings_) check_bindings();
  const StandardFloatMode float_mode;
  const BudgetScope budget(model_->budget());  // for deferred layers
  const CancelScope cancellable(*cancelled_);
  const RandomScope random(random_bits(draws_->seed, draws_->runs));
  const RunScope scope(*backends_);
  for (const Endpoint& end : inputs_) {
    if (end.copied_memory != nullptr)
      std::memcpy(program_->data(end.value), end.copied_memory, end.type.bytes());
    if (end.device_memory != nullptr && end.device_memory != program_->data(end.value))
      device().copy(program_->data(end.value), end.device_memory, end.type.bytes());
  }
  for (const auto* list : {&inputs_, &outputs_}) {
    const auto on_device =
        std::ranges::find_if(*list, [](auto& end) { return end.device_memory != nullptr; });
    // No fallback on the host can reach it.
    if (on_device != list->end()) device().check_buffer(on_device->device_memory, 1);
  }
  std::size_t node = 0;
  try {
    for (; node < graph.nodes.size() && !is_set(*cancelled_); ++node)
      program_->run_node(node, seconds_by_step);
    if (is_set(*cancelled_)) fail(Fault::cancelled, "the run was cancelled");
    for (std::size_t index = 0; index < outputs_.size(); ++index) finish_output(index);
    carry_states();
    ++draws_->runs;
  } catch (...) {
    program_->undo(node);
    throw;
  }
}

void Runner::carry_states() {
  const Graph& graph = program_->graph();
  for (const State& state : graph.states) {
    if (program_->is_deferred(state.next))
      graph.check_state(state, *program_->value(state.next).type);
  }
  for (const State& state : graph.states) {
    std::byte* current = program_->data(state.current);
    if (const std::byte* next = program_->data(state.next); next != current)
      std::memcpy(current, next, state.initial.bytes().size());
  }
}

void Runner::finish_output(std::size_t index) {
  const Graph& graph = program_->graph();
  Endpoint& end = outputs_[index];
  std::byte* data = program_->data(end.value);
  if (data != nullptr && data == end.device_memory) return;
  if (program_->is_deferred(end.value)) {
    const TensorType& type = *program_->value(end.value).type;
    require(!end.is_bound || type.bytes() <= end.bound_bytes, "the buffer of output ",
            Quoted{graph.outputs[index].name}, " has ", end.bound_bytes, " bytes; ", type,
            " needs ", type.bytes());
    end.type.shape = type.shape;
  }
  const ValueId updated = program_->updated_input(index);
  if (end.type.dtype == DType::float32 && (updated == no_value || program_->data(updated) != data))
    make_nans_canonical(reinterpret_cast<float*>(data), end.type.count());
  if (is_4_bit(end.type.dtype) && end.type.count() % 2 != 0)
    store_integer(end.type.dtype, data, end.type.count(), 0);
  if (end.copied_memory != nullptr) std::memcpy(end.copied_memory, data, end.type.bytes());
  if (end.device_memory != nullptr) device().copy(end.device_memory, data, end.type.bytes());
}

void Runner::reset() {
  if (shared_state_) return shared_state_->reset();
  if (program_ == nullptr) return;
  for (const State& state : program_->graph().states) {
    std::memcpy(program_->data(state.current), state.initial.data(), state.initial.bytes().size());
  }
}

std::vector<QuantizedTensor> Runner::run_on(const std::vector<Tensor>& inputs) {
  std::vector<Shape> shapes;
  shapes.reserve(inputs.size());
  for (const Tensor& input : inputs) shapes.push_back(input.shape());
  resize(shapes);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].dtype() != input_type(i).dtype) {
      fail(Fault::invalid_argument, "input ", quote(graph().inputs[i].name), " is ",
           inputs[i].dtype(), "; expected ", input_type(i).dtype);
    }
    std::memcpy(input_data(i), inputs[i].data(), input_type(i).bytes());
  }
  run();
  std::vector<QuantizedTensor> results;
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const TensorType& type = output_type(i);
    results.emplace_back(
        Tensor(type.dtype, type.shape, Bytes::copy_of(output_data(i), type.bytes())), type.quant);
  }
  return results;
}

}  // namespace kvant::core
