/* A program for TensorFlow Lite's C interface. Its models are those of models.py. */
#include <kvant/tflite.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check(condition, #condition)

static void check(bool holds, const char* condition) {
  if (holds) return;
  fprintf(stderr, "not true: %s\n", condition);
  exit(1);
}

static void count_error(void* count, const char* format, va_list arguments) {
  char message[512];
  *(int*)count += vsnprintf(message, sizeof message, format, arguments) > 0;
}

static void read_the_structs(const TfLiteTensor* input) {
  const TfLiteAffineQuantization* affine = input->quantization.params;
  CHECK(input->type == kTfLiteInt8 && input->bytes == 4 && strcmp(input->name, "x:0") == 0);
  CHECK(input->dims->size == 2 && input->dims->data[1] == 4);
  CHECK(input->params.scale == 0.5F && input->params.zero_point == 1);
  CHECK(input->allocation_type == kTfLiteArenaRw && !input->is_variable);
  CHECK(input->quantization.type == kTfLiteAffineQuantization);
  CHECK(affine->scale->data[0] == 0.5F && affine->zero_point->size == 1);
  CHECK(strcmp(TfLiteTypeGetName(TfLiteTensorType(input)), "INT8") == 0);
}

static void run_and_resize(bool is_original) {
  int errors = 0;
  TfLiteModel* model = TfLiteModelCreateFromFile("dense.tflite");
  TfLiteInterpreterOptions* options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsSetNumThreads(options, 2);
  TfLiteInterpreterOptionsSetErrorReporter(options, count_error, &errors);
  TfLiteInterpreter* interpreter = TfLiteInterpreterCreate(model, options);
  TfLiteInterpreterOptionsDelete(options);
  TfLiteModelDelete(model);
  CHECK(remove("dense.tflite") == 0);

  CHECK(TfLiteInterpreterGetInputTensorCount(interpreter) == 1);
  CHECK(TfLiteInterpreterGetOutputTensorCount(interpreter) == 2);
  CHECK(TfLiteInterpreterInputTensorIndices(interpreter)[0] == 2);
  CHECK(TfLiteInterpreterGetOutputTensorIndex(interpreter, 1) == 1);
  CHECK(TfLiteInterpreterInvoke(interpreter) == kTfLiteError && errors == 1);
  CHECK(TfLiteInterpreterAllocateTensors(interpreter) == kTfLiteOk);
  CHECK(TfLiteInterpreterCancel(interpreter) == kTfLiteError);

  TfLiteTensor* input = TfLiteInterpreterGetInputTensor(interpreter, 0);
  CHECK(TfLiteInterpreterGetTensor(interpreter, 2) == input);
  read_the_structs(input);
  const int8_t rows[] = {3, 0, 5, 1, 1, 1, 1, 3};
  float reals[6];
  CHECK(TfLiteTensorCopyFromBuffer(input, rows, sizeof rows) == kTfLiteError);
  memcpy(input->data.int8, rows, 4);
  CHECK(TfLiteInterpreterInvoke(interpreter) == kTfLiteOk);
  CHECK(TfLiteInterpreterGetOutputTensor(interpreter, 1)->data.f[2] == 8.5F);

  const int two_rows[] = {2, 4};
  CHECK(TfLiteInterpreterResizeInputTensor(interpreter, 0, two_rows, 2) == kTfLiteOk);
  CHECK(TfLiteInterpreterAllocateTensors(interpreter) == kTfLiteOk);
  input = TfLiteInterpreterGetInputTensor(interpreter, 0);
  CHECK(TfLiteTensorCopyFromBuffer(input, rows, sizeof rows) == kTfLiteOk);
  CHECK(TfLiteInterpreterInvoke(interpreter) == kTfLiteOk);
  const TfLiteTensor* output = TfLiteInterpreterGetOutputTensor(interpreter, 1);
  CHECK(TfLiteTensorNumDims(output) == 2 && TfLiteTensorDim(output, 0) == 2);
  CHECK(TfLiteTensorCopyToBuffer(output, reals, sizeof reals) == kTfLiteOk);
  CHECK(reals[2] == 8.5F && reals[3] == 0 && reals[4] == 2 && reals[5] == 5);

  /* XNNPACK runs even on rows of the wrong length. */
  const int misfit[] = {1, 5};
  CHECK(TfLiteInterpreterResizeInputTensor(interpreter, 0, misfit, 2) == kTfLiteOk);
  CHECK(is_original || (TfLiteInterpreterAllocateTensors(interpreter) != kTfLiteOk && errors == 2));
  TfLiteInterpreterDelete(interpreter);
}

static float call(TfLiteSignatureRunner* runner, float x) {
  CHECK(TfLiteSignatureRunnerAllocateTensors(runner) == kTfLiteOk);
  TfLiteTensor* input =
      TfLiteSignatureRunnerGetInputTensor(runner, TfLiteSignatureRunnerGetInputName(runner, 0));
  const size_t last = TfLiteTensorByteSize(input) / sizeof x - 1;
  ((float*)TfLiteTensorData(input))[last] = x;
  CHECK(TfLiteSignatureRunnerInvoke(runner) == kTfLiteOk);
  return TfLiteSignatureRunnerGetOutputTensor(runner, "result")->data.f[last];
}

static void call_signatures(void) {
  static uint64_t content[1024];
  FILE* file = fopen("totals.tflite", "rb");
  const size_t size = fread(content, 1, sizeof content, file);
  fclose(file);
  int errors = 0;
  CHECK(TfLiteModelCreateWithErrorReporter(content, size / 2, count_error, &errors) == NULL &&
        errors > 0);
  TfLiteModel* model = TfLiteModelCreate(content, size);
  TfLiteInterpreter* interpreter = TfLiteInterpreterCreate(model, NULL);
  CHECK(TfLiteInterpreterGetSignatureCount(interpreter) == 2);
  CHECK(strcmp(TfLiteInterpreterGetSignatureKey(interpreter, 1), "scale") == 0);
  CHECK(TfLiteInterpreterGetSignatureRunner(interpreter, "train") == NULL);
  TfLiteSignatureRunner* add = TfLiteInterpreterGetSignatureRunner(interpreter, "add");
  TfLiteSignatureRunner* scale = TfLiteInterpreterGetSignatureRunner(interpreter, "scale");
  CHECK(TfLiteSignatureRunnerGetInputCount(add) == 1 &&
        TfLiteSignatureRunnerGetOutputCount(add) == 1);
  CHECK(call(add, 2) == 3);
  const int length = 5;
  CHECK(TfLiteSignatureRunnerResizeInputTensor(scale, "list", &length, 1) == kTfLiteOk);
  CHECK(call(scale, 4) == 12 && call(add, 1) == 4);
  CHECK(TfLiteInterpreterResetVariableTensors(interpreter) == kTfLiteOk && call(add, 1) == 5);
  TfLiteSignatureRunnerDelete(add);
  TfLiteSignatureRunnerDelete(scale);
  TfLiteInterpreterDelete(interpreter);
  TfLiteModelDelete(model);
}

int main(void) {
  CHECK(TfLiteModelCreateFromFile("absent.tflite") == NULL);
  run_and_resize(getenv("KVANT_TEST_TFLITE_C") != NULL);
  call_signatures();
  return 0;
}
