#include "api/handles.h"
#include "base/limits.h"
#include "runtime/runner.h"

using namespace kvant::core;
using namespace kvant::core::api;

static_assert(KVANT_BIND_SLACK >= read_slack);

struct kvant_runner {
  kvant_runner(const kvant_model& model, const Settings& settings)
      : runner(model.model, settings),
        backend(text(runner.backends().front()->name(), " (",
                     runner.backends().front()->description(), ")")),
        inputs(model.inputs),
        outputs(model.outputs) {
    for (kvant_tensor& tensor : inputs) make_room_for_any_rank(tensor.type.shape);
    for (kvant_tensor& tensor : outputs) make_room_for_any_rank(tensor.type.shape);
    if (!model.model->has_dynamic_inputs()) refresh();
  }

  // Copying into a shape keeps its capacity.
  static void make_room_for_any_rank(Shape& shape) {
    Shape roomy = Ints(max_rank);
    roomy = shape;
    shape = std::move(roomy);
  }

  // Points the lent tensors at the runner's. It allocates nothing: a failure after a resize would
  // leave them pointing into the freed arena.
  void refresh() {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      follow(inputs[i], runner.input_type(i), runner.input_data(i));
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      follow(outputs[i], runner.output_type(i), runner.output_data(i));
    }
  }

  static void follow(kvant_tensor& tensor, const TensorType& type, void* data) {
    tensor.declared_dims.reset();
    tensor.type = type;
    tensor.data = data;
  }

  Runner runner;
  std::string backend;
  std::vector<kvant_tensor> inputs;
  std::vector<kvant_tensor> outputs;
};

namespace {

using Binding = kvant_tensor::Binding;

Runner& runner_in(kvant_runner* runner) { return not_null(runner, "runner")->runner; }

void require_host_memory(kvant_memory_kind kind) {
  if (kind != KVANT_HOST_MEMORY) {
    fail(Fault::unsupported, "there is no kind of memory ", kind, "; expected KVANT_HOST_MEMORY");
  }
}

}  // namespace

kvant_status kvant_runner_create(const kvant_model* model, const kvant_settings* settings,
                                 kvant_runner** runner) {
  return guarded([&] {
    not_null(runner, "runner");
    *runner = new kvant_runner(*not_null(model, "model"), settings_from(settings));
  });
}

void kvant_runner_free(kvant_runner* runner) {
  guarded([&] { delete runner; });
}

const char* kvant_runner_backend(const kvant_runner* runner) {
  return runner != nullptr ? runner->backend.c_str() : nullptr;
}

kvant_status kvant_runner_input(kvant_runner* runner, size_t index, kvant_tensor** input) {
  return guarded([&] {
    const void* data = runner_in(runner).input_data(index);  // checks the index
    if (data != runner->inputs[index].data) runner->refresh();
    *not_null(input, "input") = &runner->inputs[index];
    runner->inputs[index].claim_data();
  });
}

kvant_status kvant_runner_output(kvant_runner* runner, size_t index, kvant_tensor** output) {
  return guarded([&] {
    const void* data = runner_in(runner).output_data(index);
    if (data != runner->outputs[index].data) runner->refresh();
    *not_null(output, "output") = &runner->outputs[index];
  });
}

kvant_status kvant_runner_resize(kvant_runner* runner, const kvant_shape* shapes, size_t count) {
  return guarded([&] {
    const std::size_t inputs = not_null(runner, "runner")->inputs.size();
    require(count == inputs, "the model takes ", inputs, " input(s), not ", count);
    std::vector<Shape> list(count);
    for (size_t i = 0; i < count; ++i) list[i] = shape_from(not_null(shapes, "shapes")[i]);
    if (runner->runner.resize(list)) {
      for (kvant_tensor& input : runner->inputs) {
        if (input.binding == Binding::bound) input.binding = Binding::dropped;
      }
    }
    runner->refresh();
  });
}

kvant_status kvant_runner_bind_input(kvant_runner* runner, size_t index, kvant_memory_kind kind,
                                     void* memory, size_t bytes) {
  return guarded([&] {
    require_host_memory(kind);
    runner_in(runner).bind_input(index, memory, bytes);
    runner->inputs[index].binding = memory != nullptr ? Binding::bound : Binding::none;
    runner->refresh();
  });
}

kvant_status kvant_runner_bind_output(kvant_runner* runner, size_t index, kvant_memory_kind kind,
                                      void* memory, size_t bytes) {
  return guarded([&] {
    require_host_memory(kind);
    runner_in(runner).bind_output(index, memory, bytes);
    runner->refresh();
  });
}

kvant_status kvant_runner_run(kvant_runner* runner) {
  return guarded([&] {
    for (const kvant_tensor& input : not_null(runner, "runner")->inputs) {
      require(input.binding != Binding::dropped, "a resize dropped the binding of input ",
              Quoted{input.name},
              "; bind it again, or ask for the runner's own tensor and fill that");
    }
    try {
      runner->runner.run();
    } catch (...) {
      runner->refresh();  // an output may have moved
      throw;
    }
    runner->refresh();
  });
}

void kvant_runner_cancel(kvant_runner* runner) {
  if (runner != nullptr) runner->runner.cancel();
}

kvant_status kvant_runner_reset(kvant_runner* runner) {
  return guarded([&] { runner_in(runner).reset(); });
}
