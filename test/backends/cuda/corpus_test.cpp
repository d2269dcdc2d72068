#include <glob.h>

#include "runtime/load.h"
#include "serialization/enabled_formats.h"
#include "serialization/files.h"
#include "serialization/npy/npy.h"
#include "test/backends/cuda/cases.h"

namespace kvant::core::testing {
namespace {

constexpr std::string_view importable_models =
    "/model.{kvant"
#ifdef KVANT_WITH_TFLITE
    ",tflite"
#endif
#ifdef KVANT_WITH_ONNX
    ",onnx"
#endif
#ifdef KVANT_WITH_GGUF
    ",gguf"
#endif
    "}";

std::vector<std::string> paths_matching(const std::string& pattern) {
  glob_t found{};
  glob(pattern.c_str(), GLOB_BRACE, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

// The first frame of each input of a case.
std::vector<Tensor> first_frames(const std::string& folder, const Graph& graph) {
  std::vector<Tensor> frames;
  for (const Port& port : graph.inputs) {
    const Tensor all = load_npy(text(folder, "/set0/input_", frames.size(), ".npy"));
    const Shape shape = port.dims.empty() || port.dims[0] == dynamic_size
                            ? all.shape()
                            : all.shape().with(0, port.dims[0]);
    frames.emplace_back(all.dtype(), shape,
                        all.bytes().slice(0, bytes_of(all.dtype(), shape.count())));
  }
  return frames;
}

// The corpus lies in the folder that KVANT_CORPUS names, if anywhere.
class CudaCorpus : public CudaTest {
 protected:
  static void check_cases(std::string_view folders, bool wholly_on_device) {
    const char* corpus = secure_getenv("KVANT_CORPUS");
    const auto paths =
        paths_matching(text(corpus != nullptr ? corpus : "", "/", folders, importable_models));
    if (corpus == nullptr || paths.empty()) GTEST_SKIP() << "there is no corpus";
    int on_device = 0;
    for (const std::string& path : paths) {
      SCOPED_TRACE(path);
      EXPECT_NO_THROW(on_device += check_case(path) ? 1 : 0);
    }
    RecordProperty("cases", static_cast<int>(paths.size()));
    RecordProperty("wholly_on_device", on_device);
    EXPECT_GE(on_device, wholly_on_device ? std::ssize(paths) : 1);
  }

 private:
  // Returns whether it ran wholly on the device.
  static bool check_case(const std::string& path) {
    const auto model = load_model(path);
    const std::vector<Tensor> inputs = first_frames(folder_of(path), model->graph());
    Runner runner(model, {.backend = "cuda", .use_blas = false});
    EXPECT_TRUE(same_outputs(runner.run_on(inputs),
                             Runner(model, {.backend = "reference"}).run_on(inputs)));
    if (!path.ends_with(".gguf")) return placement(runner) == "cuda";
    // The host looks the tokens up.
    return placement(runner).ends_with("cpu cuda") &&
           placement(runner).find("cuda ") == std::string::npos;
  }
};

TEST_F(CudaCorpus, Operators) { check_cases("*_ops/*", false); }

TEST_F(CudaCorpus, NetworksRunWhollyOnTheDevice) {
  check_cases(
      "*_models/"
      "{mobilenet_v2_*,yolo_fastest_coco_int8,yolov8_shape_qdq_conv_only,fashion_vit_qdq_s8}",
      true);
}

TEST_F(CudaCorpus, LanguageModelsRunInOneTurn) { check_cases("gguf_models/*", true); }

// Slow through the stand-in; scripts/check-gpu runs it.
TEST_F(CudaCorpus, DISABLED_AllModels) { check_cases("*_models*/*", false); }

}  // namespace
}  // namespace kvant::core::testing
