#include <algorithm>
#include <cstdio>
#include <cstring>

#include "bindings/tflite/interpreter.h"

using kvant::lite::ModelSource;
using kvant::lite::Port;
using kvant::lite::Subgraph;

namespace kvant::lite {

struct Reporter {
  void (*report)(void*, const char*, va_list) = nullptr;
  void* user_data = nullptr;

  void say(const char* format, ...) const {
    va_list arguments;
    va_start(arguments, format);
    if (report != nullptr) {
      report(user_data, format, arguments);
    } else {
      std::fprintf(stderr, "ERROR: Kvant: %s\n", va_arg(arguments, const char*));
    }
    va_end(arguments);
  }

  template <class Action>
  TfLiteStatus attempt(const Action& action) const {
    try {
      action();
      return kTfLiteOk;
    } catch (const kvant::Error& error) {
      say("%s", error.what());
      return error.status() == KVANT_ERROR_CANCELLED ? kTfLiteCancelled : kTfLiteError;
    } catch (const std::exception& error) {
      say("%s", error.what());
      return kTfLiteError;
    }
  }
};

}  // namespace kvant::lite

using kvant::lite::Reporter;

struct TfLiteModel {
  std::shared_ptr<const ModelSource> source;
};

struct TfLiteDelegate {};

struct TfLiteInterpreterOptions {
  int threads = -1;
  Reporter reporter;
  bool can_cancel = false;
};

struct TfLiteInterpreter {
  TfLiteInterpreter(const TfLiteModel& model, const TfLiteInterpreterOptions& given)
      : options(given),
        state(model.source, {"", given.threads < 0 ? 0 : std::max(given.threads, 1)}) {
    for (const Port& port : state.main().inputs) input_indexes.push_back(port.index);
    for (const Port& port : state.main().outputs) output_indexes.push_back(port.index);
  }

  TfLiteInterpreterOptions options;
  mutable kvant::lite::Interpreter state;  // the interface calls it const where it is not
  std::vector<int> input_indexes;
  std::vector<int> output_indexes;
};

struct TfLiteSignatureRunner {
  const TfLiteInterpreter* interpreter;
  Subgraph* subgraph;
};

namespace {

template <class... Arguments>
TfLiteModel* new_model(const Reporter& reporter, Arguments... arguments) {
  TfLiteModel* model = nullptr;
  reporter.attempt(
      [&] { model = new TfLiteModel{std::make_shared<const ModelSource>(arguments...)}; });
  return model;
}

template <class Action>
TfLiteStatus with_main(const TfLiteInterpreter* interpreter, const Action& action) {
  if (interpreter == nullptr) return kTfLiteError;
  return interpreter->options.reporter.attempt([&] { action(interpreter->state.main()); });
}

template <class Action>
TfLiteStatus with_signature(const TfLiteSignatureRunner* runner, const Action& action) {
  if (runner == nullptr) return kTfLiteError;
  return runner->interpreter->options.reporter.attempt([&] { action(*runner->subgraph); });
}

using Ports = std::deque<Port> Subgraph::*;

Port* port_at(const TfLiteInterpreter* interpreter, Ports ports, std::int32_t place) {
  if (interpreter == nullptr) return nullptr;
  std::deque<Port>& list = interpreter->state.main().*ports;
  return place >= 0 && place < std::ssize(list) ? &list[place] : nullptr;
}

Port* port_named(const TfLiteSignatureRunner* runner, Ports ports, const char* name) {
  if (runner == nullptr || name == nullptr) return nullptr;
  for (Port& port : runner->subgraph->*ports) {
    if (port.name == name) return &port;
  }
  return nullptr;
}

const char* name_at(const TfLiteSignatureRunner* runner, Ports ports, std::int32_t place) {
  if (runner == nullptr) return nullptr;
  const std::deque<Port>& list = runner->subgraph->*ports;
  for (const Port& port : list) {
    const auto earlier =
        std::ranges::count_if(list, [&](const Port& other) { return other.name < port.name; });
    if (earlier == place) return port.name.c_str();
  }
  return nullptr;
}

TfLiteTensor* tensor_of(Port* port) { return port != nullptr ? &port->tensor : nullptr; }

void resize_port(Subgraph& subgraph, Port* input, const int* dims, std::int32_t rank) {
  kvant::detail::require(input != nullptr, "the model has no such input");
  subgraph.resize(*input, dims, rank);
}

bool can_copy(const TfLiteTensor* tensor, const void* data, size_t bytes) {
  return tensor != nullptr && bytes == tensor->bytes &&
         (bytes == 0 || (data != nullptr && tensor->data.data != nullptr));
}

}  // namespace

const char* kvant_tflite_version() { return kvant_version(); }
const char* TfLiteVersion() { return "2.19.0"; }
int TfLiteSchemaVersion() { return 3; }

const char* TfLiteTypeGetName(TfLiteType type) {
  static constexpr const char* names[] = {
      "NOTYPE",    "FLOAT32", "INT32",   "UINT8",    "INT64",      "STRING", "BOOL",     "INT16",
      "COMPLEX64", "INT8",    "FLOAT16", "FLOAT64",  "COMPLEX128", "UINT64", "RESOURCE", "VARIANT",
      "UINT32",    "UINT16",  "INT4",    "BFLOAT16", "INT2",       "UINT4"};
  return static_cast<std::size_t>(type) < std::size(names) ? names[type] : "Unknown type";
}

TfLiteModel* TfLiteModelCreate(const void* data, size_t bytes) {
  return new_model({}, data, bytes);
}

TfLiteModel* TfLiteModelCreateWithErrorReporter(const void* data, size_t bytes,
                                                void (*reporter)(void*, const char*, va_list),
                                                void* user_data) {
  return new_model({reporter, user_data}, data, bytes);
}

TfLiteModel* TfLiteModelCreateFromFile(const char* path) { return new_model({}, path); }

TfLiteModel* TfLiteModelCreateFromFileWithErrorReporter(
    const char* path, void (*reporter)(void*, const char*, va_list), void* user_data) {
  return new_model({reporter, user_data}, path);
}

void TfLiteModelDelete(TfLiteModel* model) { delete model; }

TfLiteInterpreterOptions* TfLiteInterpreterOptionsCreate() {
  return new (std::nothrow) TfLiteInterpreterOptions;
}

TfLiteInterpreterOptions* TfLiteInterpreterOptionsCopy(const TfLiteInterpreterOptions* options) {
  return options != nullptr ? new (std::nothrow) TfLiteInterpreterOptions(*options) : nullptr;
}

void TfLiteInterpreterOptionsDelete(TfLiteInterpreterOptions* options) { delete options; }

void TfLiteInterpreterOptionsSetNumThreads(TfLiteInterpreterOptions* options, int32_t threads) {
  if (options != nullptr) options->threads = threads;
}

void TfLiteInterpreterOptionsSetErrorReporter(TfLiteInterpreterOptions* options,
                                              void (*reporter)(void*, const char*, va_list),
                                              void* user_data) {
  if (options != nullptr) options->reporter = {reporter, user_data};
}

TfLiteStatus TfLiteInterpreterOptionsEnableCancellation(TfLiteInterpreterOptions* options,
                                                        bool enable) {
  if (options == nullptr) return kTfLiteError;
  options->can_cancel = enable;
  return kTfLiteOk;
}

void TfLiteInterpreterOptionsAddDelegate(TfLiteInterpreterOptions* /*options*/,
                                         TfLiteDelegate* /*delegate*/) {}
void TfLiteInterpreterOptionsSetEnableDelegateFallback(TfLiteInterpreterOptions* /*options*/,
                                                       bool /*enable*/) {}
void TfLiteInterpreterOptionsSetUseNNAPI(TfLiteInterpreterOptions* /*options*/, bool /*enable*/) {}

TfLiteXNNPackDelegateOptions TfLiteXNNPackDelegateOptionsDefault() { return {}; }

TfLiteDelegate* TfLiteXNNPackDelegateCreate(const TfLiteXNNPackDelegateOptions* /*options*/) {
  return new (std::nothrow) TfLiteDelegate;
}

void TfLiteXNNPackDelegateDelete(TfLiteDelegate* delegate) { delete delegate; }

TfLiteInterpreter* TfLiteInterpreterCreate(const TfLiteModel* model,
                                           const TfLiteInterpreterOptions* options) {
  if (model == nullptr) return nullptr;
  const TfLiteInterpreterOptions given = options != nullptr ? *options : TfLiteInterpreterOptions{};
  TfLiteInterpreter* interpreter = nullptr;
  given.reporter.attempt([&] { interpreter = new TfLiteInterpreter(*model, given); });
  return interpreter;
}

void TfLiteInterpreterDelete(TfLiteInterpreter* interpreter) { delete interpreter; }

TfLiteStatus TfLiteInterpreterModifyGraphWithDelegate(const TfLiteInterpreter* interpreter,
                                                      TfLiteDelegate* /*delegate*/) {
  return interpreter != nullptr ? kTfLiteOk : kTfLiteError;
}

int32_t TfLiteInterpreterGetInputTensorCount(const TfLiteInterpreter* interpreter) {
  return interpreter != nullptr ? static_cast<int32_t>(interpreter->input_indexes.size()) : 0;
}

int32_t TfLiteInterpreterGetOutputTensorCount(const TfLiteInterpreter* interpreter) {
  return interpreter != nullptr ? static_cast<int32_t>(interpreter->output_indexes.size()) : 0;
}

TfLiteTensor* TfLiteInterpreterGetInputTensor(const TfLiteInterpreter* interpreter, int32_t input) {
  return tensor_of(port_at(interpreter, &Subgraph::inputs, input));
}

const TfLiteTensor* TfLiteInterpreterGetOutputTensor(const TfLiteInterpreter* interpreter,
                                                     int32_t output) {
  return tensor_of(port_at(interpreter, &Subgraph::outputs, output));
}

TfLiteTensor* TfLiteInterpreterGetTensor(const TfLiteInterpreter* interpreter, int index) {
  for (const Ports ports : {&Subgraph::inputs, &Subgraph::outputs}) {
    for (int32_t place = 0; Port* port = port_at(interpreter, ports, place); ++place) {
      if (port->index == index) return &port->tensor;
    }
  }
  return nullptr;
}

const int* TfLiteInterpreterInputTensorIndices(const TfLiteInterpreter* interpreter) {
  return interpreter != nullptr ? interpreter->input_indexes.data() : nullptr;
}

const int* TfLiteInterpreterOutputTensorIndices(const TfLiteInterpreter* interpreter) {
  return interpreter != nullptr ? interpreter->output_indexes.data() : nullptr;
}

int32_t TfLiteInterpreterGetInputTensorIndex(const TfLiteInterpreter* interpreter, int32_t input) {
  const Port* port = port_at(interpreter, &Subgraph::inputs, input);
  return port != nullptr ? port->index : -1;
}

int32_t TfLiteInterpreterGetOutputTensorIndex(const TfLiteInterpreter* interpreter,
                                              int32_t output) {
  const Port* port = port_at(interpreter, &Subgraph::outputs, output);
  return port != nullptr ? port->index : -1;
}

TfLiteStatus TfLiteInterpreterResizeInputTensor(TfLiteInterpreter* interpreter, int32_t input,
                                                const int* dims, int32_t rank) {
  return with_main(interpreter, [&](Subgraph& main) {
    resize_port(main, port_at(interpreter, &Subgraph::inputs, input), dims, rank);
  });
}

TfLiteStatus TfLiteInterpreterAllocateTensors(TfLiteInterpreter* interpreter) {
  return with_main(interpreter, [](Subgraph& main) { main.allocate(); });
}

TfLiteStatus TfLiteInterpreterInvoke(TfLiteInterpreter* interpreter) {
  return with_main(interpreter, [](Subgraph& main) { main.invoke(); });
}

TfLiteStatus TfLiteInterpreterCancel(const TfLiteInterpreter* interpreter) {
  if (interpreter == nullptr || !interpreter->options.can_cancel) return kTfLiteError;
  interpreter->state.cancel();
  return kTfLiteOk;
}

TfLiteStatus TfLiteInterpreterResetVariableTensors(TfLiteInterpreter* interpreter) {
  return with_main(interpreter, [](Subgraph& main) { main.owner.reset(); });
}

int32_t TfLiteInterpreterGetSignatureCount(const TfLiteInterpreter* interpreter) {
  return interpreter != nullptr ? static_cast<int32_t>(interpreter->state.signature_keys().size())
                                : 0;
}

const char* TfLiteInterpreterGetSignatureKey(const TfLiteInterpreter* interpreter,
                                             int32_t signature) {
  const bool exists = signature >= 0 && signature < TfLiteInterpreterGetSignatureCount(interpreter);
  return exists ? interpreter->state.signature_keys()[signature].c_str() : nullptr;
}

TfLiteSignatureRunner* TfLiteInterpreterGetSignatureRunner(const TfLiteInterpreter* interpreter,
                                                           const char* key) {
  TfLiteSignatureRunner* runner = nullptr;
  with_main(interpreter, [&](Subgraph& main) {
    runner =
        new TfLiteSignatureRunner{interpreter, key != nullptr ? &main.owner.signature(key) : &main};
  });
  return runner;
}

void TfLiteSignatureRunnerDelete(TfLiteSignatureRunner* runner) { delete runner; }

size_t TfLiteSignatureRunnerGetInputCount(const TfLiteSignatureRunner* runner) {
  return runner != nullptr ? runner->subgraph->inputs.size() : 0;
}

size_t TfLiteSignatureRunnerGetOutputCount(const TfLiteSignatureRunner* runner) {
  return runner != nullptr ? runner->subgraph->outputs.size() : 0;
}

const char* TfLiteSignatureRunnerGetInputName(const TfLiteSignatureRunner* runner, int32_t input) {
  return name_at(runner, &Subgraph::inputs, input);
}

const char* TfLiteSignatureRunnerGetOutputName(const TfLiteSignatureRunner* runner,
                                               int32_t output) {
  return name_at(runner, &Subgraph::outputs, output);
}

TfLiteTensor* TfLiteSignatureRunnerGetInputTensor(TfLiteSignatureRunner* runner, const char* name) {
  return tensor_of(port_named(runner, &Subgraph::inputs, name));
}

const TfLiteTensor* TfLiteSignatureRunnerGetOutputTensor(const TfLiteSignatureRunner* runner,
                                                         const char* name) {
  return tensor_of(port_named(runner, &Subgraph::outputs, name));
}

TfLiteStatus TfLiteSignatureRunnerResizeInputTensor(TfLiteSignatureRunner* runner, const char* name,
                                                    const int* dims, int32_t rank) {
  return with_signature(runner, [&](Subgraph& subgraph) {
    resize_port(subgraph, port_named(runner, &Subgraph::inputs, name), dims, rank);
  });
}

TfLiteStatus TfLiteSignatureRunnerAllocateTensors(TfLiteSignatureRunner* runner) {
  return with_signature(runner, [](Subgraph& subgraph) { subgraph.allocate(); });
}

TfLiteStatus TfLiteSignatureRunnerInvoke(TfLiteSignatureRunner* runner) {
  return with_signature(runner, [](Subgraph& subgraph) { subgraph.invoke(); });
}

TfLiteStatus TfLiteSignatureRunnerCancel(TfLiteSignatureRunner* runner) {
  return TfLiteInterpreterCancel(runner != nullptr ? runner->interpreter : nullptr);
}

TfLiteType TfLiteTensorType(const TfLiteTensor* tensor) {
  return tensor != nullptr ? tensor->type : kTfLiteNoType;
}

int32_t TfLiteTensorNumDims(const TfLiteTensor* tensor) {
  return tensor != nullptr ? tensor->dims->size : -1;
}

int32_t TfLiteTensorDim(const TfLiteTensor* tensor, int32_t axis) {
  return axis >= 0 && axis < TfLiteTensorNumDims(tensor) ? tensor->dims->data[axis] : -1;
}

size_t TfLiteTensorByteSize(const TfLiteTensor* tensor) {
  return tensor != nullptr ? tensor->bytes : 0;
}

void* TfLiteTensorData(const TfLiteTensor* tensor) {
  return tensor != nullptr ? tensor->data.data : nullptr;
}

const char* TfLiteTensorName(const TfLiteTensor* tensor) {
  return tensor != nullptr ? tensor->name : nullptr;
}

TfLiteQuantizationParams TfLiteTensorQuantizationParams(const TfLiteTensor* tensor) {
  return tensor != nullptr ? tensor->params : TfLiteQuantizationParams{};
}

TfLiteStatus TfLiteTensorCopyFromBuffer(TfLiteTensor* tensor, const void* data, size_t bytes) {
  if (!can_copy(tensor, data, bytes)) return kTfLiteError;
  if (bytes > 0) std::memmove(tensor->data.data, data, bytes);
  return kTfLiteOk;
}

TfLiteStatus TfLiteTensorCopyToBuffer(const TfLiteTensor* tensor, void* data, size_t bytes) {
  if (!can_copy(tensor, data, bytes)) return kTfLiteError;
  if (bytes > 0) std::memmove(data, tensor->data.data, bytes);
  return kTfLiteOk;
}
