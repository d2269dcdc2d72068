#include "api/runner_handle.h"

#include <algorithm>
#include <cstring>

#include "base/limits.h"
#include "graph/declared_dims.h"

namespace kvant::core::api {
namespace {

using Binding = kvant_tensor::Binding;

// Copying into a shape keeps its capacity.
void make_room_for_any_rank(Shape& shape) {
  Shape roomy = Ints(max_rank);
  roomy = shape;
  shape = std::move(roomy);
}

void follow(kvant_tensor& tensor, const TensorType& type, void* data) {
  tensor.declared_dims.reset();
  tensor.type = type;
  tensor.data = data;
}

void drop_binding(kvant_tensor& input) {
  if (input.binding == Binding::bound) input.binding = Binding::dropped;
}

}  // namespace

bool is_device_memory(kvant_memory_kind kind) {
  if (kind == KVANT_HOST_MEMORY || kind == KVANT_CUDA_MEMORY) return kind == KVANT_CUDA_MEMORY;
  fail(Fault::unsupported, "there is no kind of memory ", kind,
       "; expected KVANT_HOST_MEMORY or KVANT_CUDA_MEMORY");
}

RunnerHandle::RunnerHandle(Runner runner, RunnerHandle* owner)
    : runner_(std::move(runner)),
      owner_(owner != nullptr ? owner : this),
      backend_(text(runner_.backends().front()->name(), " (",
                    runner_.backends().front()->description(), ")")),
      inputs_(descriptions_of(runner_.graph(), runner_.graph().inputs)),
      outputs_(descriptions_of(runner_.graph(), runner_.graph().outputs)),
      memories_(inputs_.size()) {
  for (kvant_tensor& tensor : inputs_) make_room_for_any_rank(tensor.type.shape);
  for (kvant_tensor& tensor : outputs_) make_room_for_any_rank(tensor.type.shape);
  if (!runner_.model().has_dynamic_inputs(runner_.entry())) refresh();
}

RunnerHandle& RunnerHandle::for_entry(std::string_view name) {
  const std::size_t entry = runner_.model().find_entry(name);
  Runner& first = owner_->runner_;
  if (entry == first.entry()) {
    first.keep_state();
    return *owner_;
  }
  std::unique_ptr<RunnerHandle>& lent = owner_->lent_[entry];
  if (!lent) lent = std::make_unique<RunnerHandle>(first.for_entry(entry), owner_);
  return *lent;
}

void RunnerHandle::refresh_outputs() {
  for (std::size_t i = 0; i < outputs_.size(); ++i)
    follow(outputs_[i], runner_.output_type(i), runner_.output_data(i));
}

// Points the lent tensors at the runner's. It allocates nothing: a failure after a resize would
// leave them pointing into the freed arena.
void RunnerHandle::refresh() {
  for (std::size_t i = 0; i < inputs_.size(); ++i)
    follow(inputs_[i], runner_.input_type(i), runner_.input_data(i));
  refresh_outputs();
}

void RunnerHandle::check_input_index(std::size_t index) const {
  require(index < inputs_.size(), "there is no input ", index, "; the model has ", inputs_.size());
}

kvant_tensor& RunnerHandle::input(std::size_t index) {
  check_input_index(index);
  if (!has_new_shapes_ && runner_.input_data(index) != inputs_[index].data) refresh();
  inputs_[index].claim_data();
  return inputs_[index];
}

kvant_tensor& RunnerHandle::output(std::size_t index) {
  apply_new_shapes();
  const void* data = runner_.output_data(index);  // checks the index
  if (data != outputs_[index].data) refresh();
  return outputs_[index];
}

bool RunnerHandle::has_shapes(const std::vector<Shape>& shapes) const {
  return std::ranges::equal(shapes, inputs_, [](const Shape& shape, const kvant_tensor& input) {
    return shape == input.type.shape;
  });
}

void RunnerHandle::resize(const std::vector<Shape>& shapes) {
  if (has_new_shapes_ && has_shapes(shapes)) return apply_new_shapes();
  if (runner_.resize(shapes) || has_new_shapes_) {
    runner_.unbind_all();
    has_new_shapes_ = false;
    for (kvant_tensor& input : inputs_) drop_binding(input);
    for (InputMemory& memory : memories_) memory = {};
  }
  refresh();
}

Bytes RunnerHandle::room_for(std::size_t index, const TensorType& type) const {
  const BudgetScope budget(runner_.model().budget());
  const Bytes& own = memories_[index].own;
  const std::int64_t needed =
      divide_up(type.count() * bits_of(type.dtype), 8) + std::int64_t{read_slack};
  return static_cast<std::int64_t>(own.size()) >= needed ? own : Bytes::allocate(needed);
}

// Null stands for zeros.
void RunnerHandle::move_input(std::size_t index, const Bytes& room, const void* contents) {
  kvant_tensor& input = inputs_[index];
  if (contents != nullptr) {
    std::memcpy(room.data(), contents, input.type.bytes());
  } else {
    std::memset(room.data(), 0, input.type.bytes());
  }
  input.data = room.data();
  memories_[index] = {room.data(), room.size(), room};
}

void RunnerHandle::resize_input(std::size_t index, const Shape& shape) {
  check_input_index(index);
  const std::vector<Port>& ports = runner_.graph().inputs;
  check_input_shape(ports[index], shape);
  if (!inputs_[index].declared_dims && shape == inputs_[index].type.shape) return;

  // All that can fail comes first.
  std::vector<TensorType> types(inputs_.size());
  std::vector<Bytes> rooms(inputs_.size());
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (i != index && memories_[i].data != nullptr) continue;
    TensorType& type = types[i] = inputs_[i].type;
    if (inputs_[i].declared_dims) type.shape = usual_shape(ports[i]);
    if (i == index) type.shape = shape;
    within(
        [&] {
          type.quant.check(type.dtype, type.shape);
          rooms[i] = room_for(i, type);
        },
        "input ", Quoted{ports[i].name});
  }
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (rooms[i].data() == nullptr) continue;
    follow(inputs_[i], types[i], inputs_[i].data);
    move_input(i, rooms[i], i == index ? nullptr : inputs_[i].data);
  }
  drop_binding(inputs_[index]);
  has_new_shapes_ = true;
}

void RunnerHandle::apply_new_shapes() {
  if (!has_new_shapes_) return;
  std::vector<Shape> shapes;
  shapes.reserve(inputs_.size());
  for (const kvant_tensor& input : inputs_) shapes.push_back(input.type.shape);
  runner_.resize(shapes);
  runner_.unbind_all();  // if the shapes came back to what they were
  refresh_outputs();
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (memories_[i].is_on_device) inputs_[i].data = runner_.input_data(i);
  }
  for (std::size_t i = 0; i < inputs_.size(); ++i)
    runner_.bind_input(i, memories_[i].data, memories_[i].bytes, memories_[i].is_on_device);
  has_new_shapes_ = false;
}

void RunnerHandle::bind_input(std::size_t index, void* memory, std::size_t bytes,
                              bool is_on_device) {
  check_input_index(index);
  is_on_device = is_on_device && memory != nullptr;
  if (is_on_device) apply_new_shapes();
  kvant_tensor& input = inputs_[index];
  if (has_new_shapes_ && memory == nullptr) {
    if (input.binding == Binding::bound) move_input(index, room_for(index, input.type), nullptr);
  } else if (has_new_shapes_) {
    Runner::check_buffer(input.type, memory, bytes);
    input.data = memories_[index].data = memory;
    memories_[index].bytes = bytes;
  } else if (memory != nullptr || input.binding == Binding::bound || input.declared_dims) {
    runner_.bind_input(index, memory, bytes, is_on_device);
    memories_[index].data = memory;
    memories_[index].bytes = bytes;
    refresh();
  }
  memories_[index].is_on_device = is_on_device;
  input.binding = memory != nullptr ? Binding::bound : Binding::none;
}

void RunnerHandle::bind_output(std::size_t index, void* memory, std::size_t bytes,
                               bool is_on_device) {
  apply_new_shapes();
  runner_.bind_output(index, memory, bytes, is_on_device);
  refresh();
}

void RunnerHandle::run() {
  run_with([](Runner& runner) { runner.run(); });
}

void RunnerHandle::run_with(const std::function<void(Runner&)>& runs) {
  for (const kvant_tensor& input : inputs_) {
    require(input.binding != Binding::dropped, "a resize dropped the binding of input ",
            Quoted{input.name},
            "; bind it again, or ask for the runner's own tensor and fill that");
  }
  apply_new_shapes();
  runner_.program();
  try {
    runs(runner_);
  } catch (...) {
    refresh();  // an output may have moved
    throw;
  }
  refresh();
}

}  // namespace kvant::core::api
