#include "test/api/service/app.h"

#include <unistd.h>

#include <cstring>

#include "api/handles.h"
#include "serialization/enabled_formats.h"
#include "serialization/files.h"
#include "serialization/ini/nntrainer_tensor.h"
#include "serialization/kvant/kvant_file.h"
#include "serialization/kvant/model_file.h"
#include "test/api/service/networks.h"
#include "test/support/values.h"

#ifdef KVANT_WITH_ONNX
#include "test/serialization/onnx/onnx_writer.h"
#endif
#ifdef KVANT_WITH_TFLITE
#include "test/serialization/tflite/tflite_writer.h"
#endif

namespace kvant::core::testing {
namespace {

void must(kvant_status status) { require(status == KVANT_OK, "unusable: ", kvant_last_error()); }

std::string described(const kvant_tensor* tensor) {
  if (tensor == nullptr) return "-";
  return text(tensor->name, tensor->type,
              as_text(std::as_bytes(std::span(tensor->type.quant.scales()))),
              std::string_view(static_cast<const char*>(tensor->data), tensor->type.bytes()));
}

std::string outputs_of(kvant_runner* runner) {
  if (runner == nullptr) return "-";
  kvant_tensor* tensor = nullptr;
  must(kvant_runner_input(runner, 0, &tensor));
  const Tensor input = Random(3).tensor(tensor->type.dtype, tensor->type.shape);
  std::memcpy(tensor->data, input.data(), input.bytes().size());
  must(kvant_runner_run(runner));
  std::string outputs;
  for (std::size_t i = 0; kvant_runner_output(runner, i, &tensor) == KVANT_OK; ++i) {
    outputs += described(tensor);
  }
  return outputs;
}

}  // namespace

AppFiles::AppFiles()
    : model(folder.path("model")),
      float_model(folder.path("float_model")),
      tensors(folder.path("tensors")),
      labels(folder.write("labels", "{0: 'IRIS', 1: 'lily'}")),
      absent(folder.path("absent/file")),
      saved(saves.path("saved")),
      entries(KVANT_SOURCE_FOLDER "/test/serialization/format/fixtures/version_2/entries.kvant") {
  setenv("KVANT_CONFIG", folder.write("kvant.ini", "[KVANT]\nISA = auto\nBLAS = OFF\n").c_str(), 1);
  Random random(4);
  save_model(model, small_network(DType::int8));
  save_model(float_model, small_network(DType::float32));
  model_bytes = folder.read("model");
  const QuantizedTensor w(random.tensor(DType::int8, {2, 2}), QuantParams::per_tensor(0.1F));
  // Large enough to be mapped.
  save_tensors(tensors, {{"w", w}, {"large", Tensor(DType::int8, {200'000})}});
  nntrainer = folder.write("nntrainer", as_text(ini::write_nntrainer_tensor(w).span()));
  folder.write("weights", as_text(random.tensor(DType::float32, {6}).bytes().span()));
  ini = folder.write("ini",
                     "[Model]\nsave_path = weights\n[in]\nTYPE = INPUT\nINPUT_SHAPE = 1:1:2\n"
                     "[out]\ntype = fully_connected\nUNIT = 2\nACTIVATION = leaky_relu\n"
                     "negative_slope = 0.1\n");
#ifdef KVANT_WITH_ONNX
  OnnxWriter network;
  const std::string scale = network.scalar(0.1F);
  const std::string x =
      network.node("QuantizeLinear", {network.input("x", DType::float32, {1, 2, 2, 2}), scale});
  const std::string filters = network.constant(random.tensor(DType::int8, {2, 2, 1, 1}));
  network.output(network.node("Conv", {network.node("DequantizeLinear", {x, scale}),
                                       network.node("DequantizeLinear", {filters, scale})}));
  onnx = folder.write("onnx", as_text(network.file().span()));
#endif
#ifdef KVANT_WITH_TFLITE
  TfliteWriter writer;
  const int input = writer.input({DType::int8, {1, 2}, {0.3F}, {0}});
  const int output = writer.apply(tflite::Builtin::FULLY_CONNECTED, {input, writer.constant(w), -1},
                                  {DType::int8, {1, 2}, {7}, {0}});
  tflite = folder.write("tflite", as_text(writer.finish({output}).span()));
  tflite_bytes = folder.read("tflite");
#endif
}

AppFiles::~AppFiles() { unsetenv("KVANT_CONFIG"); }

App::App(const AppFiles& app_files) : files(app_files) {
  unlink(files.saved.c_str());
  const kvant_settings two_threads{sizeof two_threads, "cpu", nullptr, 2};
  must(kvant_model_load(files.model.c_str(), nullptr, &model));
  must(kvant_model_load(files.float_model.c_str(), nullptr, &float_model));
  must(kvant_model_load(files.entries.c_str(), nullptr, &entries_model));
  const kvant_settings one_thread{sizeof one_thread, "cpu", nullptr, 1};
  must(kvant_runner_create(entries_model, &one_thread, &entries_runner));
  must(kvant_runner_create(model, &two_threads, &runner));
  must(kvant_runner_create(float_model, &two_threads, &unused_runner));
  Graph passing;
  passing.add_output("y", passing.add_input("x", DType::float32, {1, 3, 3, 3}));
  picture_model = std::make_shared<const kvant_model>(std::make_shared<const Model>(passing));
  must(kvant_runner_create(picture_model.get(), &one_thread, &picture_runner));
  must(kvant_recognizer_create(picture_model.get(), nullptr, &one_thread, &recognizer));
  must(kvant_runner_input(runner, 0, runner_tensors.data()));
  must(kvant_runner_output(runner, 1, &runner_tensors[1]));
  outputs_of(runner);  // so that `state` leaves its tensors as they are
  description = model->inputs.data();
  reals = api::new_tensor(testing::floats({2, 2}, {0.25F, -1.7F, 1e-40F, 3.1F}));
  codes = api::new_tensor({Tensor::of_ints(DType::int8, {2, 2}, {3, -7, 1, 99}),
                           QuantParams::per_axis(0, {0.1F, 1e-41F}, {})});
  picture = api::new_tensor(Tensor(DType::float32, {1, 3, 3, 3}));
  sample = api::new_tensor(Random(5).tensor(DType::float32, {1, 1, 1, 8}));
  scales = {api::new_tensor(testing::floats({1}, {0.1F})),
            api::new_tensor(testing::floats({2}, {0.1F, 3e-41F}))};
  zero_points = {api::new_tensor(int32_list({1})), api::new_tensor(int32_list({1, 2}))};
}

App::~App() {
  for (kvant_model* each : {model, float_model, entries_model, new_model}) kvant_model_free(each);
  for (kvant_runner* each : {runner, unused_runner, entries_runner, new_runner})
    kvant_runner_free(each);
  for (kvant_tensor* each : {reals, codes, picture, sample, scales[0], scales[1], zero_points[0],
                             zero_points[1], new_tensors[0], new_tensors[1], new_tensors[2]}) {
    kvant_tensor_free(each);
  }
  kvant_tensor_list_free(new_list);
  kvant_labels_free(new_labels);
  kvant_profile_free(new_profile);
  for (kvant_recognizer* each : {recognizer, new_recognizer}) kvant_recognizer_free(each);
  kvant_runner_free(picture_runner);
  kvant_buffer_free(new_buffer);
  kvant_comparison_free(new_comparison);
}

std::string App::state() {
  std::string all = text(index, zero_point, as_text(std::as_bytes(std::span(floats))),
                         as_text(std::as_bytes(std::span(buffer))));
  for (const kvant_tensor* tensor : {runner_tensors[0], runner_tensors[1], reals, codes, picture,
                                     new_tensors[0], new_tensors[1], new_tensors[2]}) {
    all += described(tensor);
  }
  if (new_model != nullptr && new_runner == nullptr) {
    must(kvant_runner_create(new_model, nullptr, &new_runner));
  }
  for (kvant_runner* each : {runner, unused_runner, new_runner}) all += outputs_of(each);
  all += described(lent) + described(kvant_model_input(lent_model, 0)) + outputs_of(lent_runner);
  for (std::size_t i = 0; i < kvant_tensor_list_count(new_list); ++i) {
    all += described(kvant_tensor_list_at(new_list, i));
  }
  if (new_labels != nullptr) all += kvant_labels_name(new_labels, 0);
  if (new_buffer != nullptr) all += text(new_buffer->bytes);
  if (new_profile != nullptr) all += text(new_profile->arena_bytes);
  if (new_comparison != nullptr) all += text(new_comparison->outputs[0]->snr_db);
  for (const std::string& name : files.saves.names()) all += name + files.saves.read(name);
  return all;
}

}  // namespace kvant::core::testing
