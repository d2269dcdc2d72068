// Usage: run_onnxruntime RUNS MODEL INPUT.npy...
// Runs a model in ONNX Runtime on one thread, and prints where its library lies from this program.
#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { most_ports = 64, most_axes = 16, npy_prefix = 10 };

static const OrtApi* ort;

static void insist(int holds, const char* problem) {
  if (holds) return;
  fprintf(stderr, "run_onnxruntime: %s\n", problem);
  exit(1);
}

static void check(const OrtStatus* status) {
  if (status != NULL) insist(0, ort->GetErrorMessage(status));
}

static ONNXTensorElementDataType input_type(const OrtSession* session, size_t index) {
  OrtTypeInfo* port = NULL;
  const OrtTensorTypeAndShapeInfo* tensor = NULL;
  ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  check(ort->SessionGetInputTypeInfo(session, index, &port));
  check(ort->CastTypeInfoToTensorInfo(port, &tensor));
  check(ort->GetTensorElementType(tensor, &type));
  ort->ReleaseTypeInfo(port);
  return type;
}

// The file is one that scripts/arm-instructions wrote.
static OrtValue* read_input(const char* path, ONNXTensorElementDataType type,
                            OrtAllocator* allocator) {
  char header[256];
  FILE* file = fopen(path, "rb");
  insist(file != NULL && fseek(file, npy_prefix, SEEK_SET) == 0 &&
             fgets(header, sizeof header, file) != NULL && strchr(header, '(') != NULL,
         "an input is no .npy file");
  int64_t shape[most_axes];
  size_t axes = 0;
  for (char* size = strtok(strchr(header, '('), "(), }\n"); size != NULL && axes < most_axes;
       size = strtok(NULL, "(), }\n"))
    shape[axes++] = strtoll(size, NULL, 10);
  OrtValue* value = NULL;
  void* data = NULL;
  size_t bytes = 0;
  check(ort->CreateTensorAsOrtValue(allocator, shape, axes, type, &value));
  check(ort->GetTensorMutableData(value, &data));
  check(ort->GetTensorSizeInBytes(value, &bytes));
  insist(fread(data, 1, bytes, file) == bytes && fgetc(file) == EOF, "an input has another size");
  fclose(file);
  return value;
}

static OrtSession* open_session(const char* model) {
  OrtEnv* environment = NULL;
  OrtSessionOptions* options = NULL;
  OrtSession* session = NULL;
  // Telemetry would send reports, from threads whose instructions would be counted.
  setenv("ORT_DISABLE_TELEMETRY", "1", 1);
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "count", &environment));
  check(ort->DisableTelemetryEvents(environment));
  check(ort->CreateSessionOptions(&options));
  check(ort->SetIntraOpNumThreads(options, 1));
  check(ort->SetSessionGraphOptimizationLevel(options, ORT_ENABLE_ALL));
  check(ort->CreateSession(environment, model, options, &session));
  return session;
}

static intptr_t start_of_file_with(const void* address) {
  Dl_info file;
  insist(dladdr(address, &file) != 0, "an address is in no file");
  return (intptr_t)file.dli_fbase;
}

int main(int count, char** arguments) {
  insist(count >= 3, "usage: run_onnxruntime RUNS MODEL INPUT.npy...");
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  insist(ort != NULL, "the header is newer than the library");
  OrtSession* session = open_session(arguments[2]);
  OrtAllocator* allocator = NULL;
  size_t input_count = 0;
  size_t output_count = 0;
  check(ort->GetAllocatorWithDefaultOptions(&allocator));
  check(ort->SessionGetInputCount(session, &input_count));
  check(ort->SessionGetOutputCount(session, &output_count));
  insist(input_count == (size_t)count - 3, "the model has another number of inputs");
  insist(input_count <= most_ports && output_count <= most_ports, "too many inputs or outputs");

  char* input_names[most_ports];
  char* output_names[most_ports];
  const OrtValue* inputs[most_ports];
  OrtValue* outputs[most_ports] = {NULL};  // the first run makes them, and later ones reuse them
  for (size_t i = 0; i < input_count; ++i) {
    check(ort->SessionGetInputName(session, i, allocator, &input_names[i]));
    inputs[i] = read_input(arguments[3 + i], input_type(session, i), allocator);
  }
  for (size_t i = 0; i < output_count; ++i)
    check(ort->SessionGetOutputName(session, i, allocator, &output_names[i]));
  for (long runs = strtol(arguments[1], NULL, 10); runs > 0; --runs) {
    check(ort->Run(session, NULL, (const char* const*)input_names, inputs, input_count,
                   (const char* const*)output_names, output_count, outputs));
  }
  printf("%jd\n", (intmax_t)(start_of_file_with(ort) - start_of_file_with(&ort)));
  return 0;
}
