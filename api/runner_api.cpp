#include "api/runner_handle.h"

using namespace kvant::core;
using namespace kvant::core::api;

static_assert(KVANT_BIND_SLACK == read_slack);

namespace {

RunnerHandle& runner_in(kvant_runner* runner) { return *not_null(runner, "runner")->handle; }

struct OwnedBuffer : kvant_buffer {
  Bytes memory;
};

}  // namespace

kvant_status kvant_runner_create(const kvant_model* model, const kvant_settings* settings,
                                 kvant_runner** runner) {
  return guarded([&] {
    not_null(runner, "runner");
    const kvant_model& source = *not_null(model, "model");
    *runner =
        (new RunnerHandle(Runner(source.model, settings_from(settings), source.entry)))->as_owned();
  });
}

void kvant_runner_free(kvant_runner* runner) {
  if (runner != nullptr && !runner->is_lent) guarded([&] { delete runner->handle; });
}

kvant_status kvant_runner_entry(kvant_runner* runner, const char* name, kvant_runner** entry) {
  return guarded([&] {
    not_null(entry, "entry");
    *entry = runner_in(runner).for_entry(not_null(name, "name")).as_lent();
  });
}

const char* kvant_runner_backend(const kvant_runner* runner) {
  return runner != nullptr ? runner->handle->backend().c_str() : nullptr;
}

kvant_status kvant_runner_input(kvant_runner* runner, size_t index, kvant_tensor** input) {
  return guarded([&] {
    not_null(input, "input");
    *input = &runner_in(runner).input(index);
  });
}

kvant_status kvant_runner_output(kvant_runner* runner, size_t index, kvant_tensor** output) {
  return guarded([&] {
    not_null(output, "output");
    *output = &runner_in(runner).output(index);
  });
}

kvant_status kvant_runner_resize(kvant_runner* runner, const kvant_shape* shapes, size_t count) {
  return guarded([&] {
    const std::size_t inputs = runner_in(runner).input_count();
    require(count == inputs, "the model takes ", inputs, " input(s), not ", count);
    std::vector<Shape> list(count);
    for (size_t i = 0; i < count; ++i) list[i] = shape_from(not_null(shapes, "shapes")[i]);
    runner->handle->resize(list);
  });
}

kvant_status kvant_runner_resize_input(kvant_runner* runner, size_t index, kvant_shape shape) {
  return guarded([&] { runner_in(runner).resize_input(index, shape_from(shape)); });
}

kvant_status kvant_runner_bind_input(kvant_runner* runner, size_t index, kvant_memory_kind kind,
                                     void* memory, size_t bytes) {
  return guarded(
      [&] { runner_in(runner).bind_input(index, memory, bytes, is_device_memory(kind)); });
}

kvant_status kvant_runner_bind_output(kvant_runner* runner, size_t index, kvant_memory_kind kind,
                                      void* memory, size_t bytes) {
  return guarded(
      [&] { runner_in(runner).bind_output(index, memory, bytes, is_device_memory(kind)); });
}

kvant_status kvant_buffer_create(kvant_runner* runner, size_t bytes, const kvant_buffer* contents,
                                 kvant_buffer** buffer) {
  return guarded([&] {
    not_null(buffer, "buffer");
    const Runner& owner = runner_in(runner).runner();
    const BudgetScope budget(owner.model().budget());
    const DeviceMemory* device = owner.backends().front()->device_memory();
    const auto size = static_cast<std::int64_t>(min<std::uint64_t>(bytes, INT64_MAX));
    const Bytes memory = device != nullptr ? device->allocate_buffer(size) : Bytes::reserve(size);
    if (contents != nullptr) {
      const Bytes& earlier = static_cast<const OwnedBuffer*>(contents)->memory;
      if (device != nullptr || contents->kind != KVANT_HOST_MEMORY) {
        owner.device().copy(memory.data(), earlier.data(), min(bytes, earlier.size()));
      } else {
        std::memcpy(memory.data(), earlier.data(), min(bytes, earlier.size()));
      }
    }
    const kvant_memory_kind kind = device != nullptr ? KVANT_CUDA_MEMORY : KVANT_HOST_MEMORY;
    *buffer = new OwnedBuffer{{kind, memory.data(), bytes + KVANT_BIND_SLACK}, memory};
  });
}

void kvant_buffer_free(kvant_buffer* buffer) {
  guarded([&] { delete static_cast<OwnedBuffer*>(buffer); });
}

kvant_status kvant_runner_run(kvant_runner* runner) {
  return guarded([&] { runner_in(runner).run(); });
}

void kvant_runner_cancel(kvant_runner* runner) {
  if (runner != nullptr) runner->handle->cancel();
}

kvant_status kvant_runner_reset(kvant_runner* runner) {
  return guarded([&] { runner_in(runner).reset(); });
}
