#pragma once

#include <kvant/kvant.h>

#include <array>
#include <functional>
#include <memory>

#include "test/support/scratch_folder.h"

// One good call of each function of the C API, with what it needs, and the ways to get it wrong.
namespace kvant::core::testing {

// Models in each format, and a kvant.ini that is in force while this lives.
struct AppFiles {
  AppFiles();
  ~AppFiles();

  ScratchFolder folder;
  ScratchFolder saves;
  std::string model, float_model, onnx, tflite, ini, tensors, nntrainer, labels, absent, saved;
  std::string entries;
  std::string model_bytes, tflite_bytes;
};

// An app's objects. Nothing that a call uses of it allocates.
struct App {
  explicit App(const AppFiles& app_files);
  ~App();
  App(const App&) = delete;
  App& operator=(const App&) = delete;

  // Uses every object, and describes all that a call could have changed.
  std::string state();

  // A call's arguments go through these. Of all their wrong values, number `mistake` is returned.
  template <class T>
  T pick(T good, std::initializer_list<std::type_identity_t<T>> wrong) {
    for (const T& value : wrong) {
      if (mistake-- == 0) good = value;
    }
    return good;
  }
  template <class T>
  T* given(T* pointer) {
    return pick(pointer, {nullptr});
  }
  kvant_tensor* operand(kvant_tensor* tensor) { return pick(tensor, {nullptr, description}); }
  std::int32_t choice(std::int32_t good) { return pick(good, {-1, 1000}); }
  template <class Struct>
  const Struct* sized(const Struct& good) {
    // Zeros follow the struct, and then a field that this version does not know.
    struct_room = {};
    struct_room.back() = 1;
    auto* copy = new (struct_room.data()) Struct(good);
    copy->struct_size =
        pick(sizeof good, {0, sizeof(std::size_t) + 1, sizeof struct_room, SIZE_MAX});
    return copy;
  }

  std::int64_t mistake = -1;  // negative once it is made
  std::array<std::uint64_t, 32> struct_room{};
  kvant_settings settings{};
  kvant_quantization quantization{};

  const AppFiles& files;
  kvant_model* model = nullptr;
  kvant_model* float_model = nullptr;
  kvant_model* entries_model = nullptr;
  kvant_runner* entries_runner = nullptr;
  kvant_runner* runner = nullptr;
  kvant_runner* unused_runner = nullptr;
  kvant_runner* picture_runner = nullptr;
  std::shared_ptr<const kvant_model> picture_model;
  kvant_recognizer* recognizer = nullptr;
  std::array<kvant_tensor*, 2> runner_tensors{};
  kvant_tensor* description = nullptr;
  kvant_tensor* reals = nullptr;          // [2, 2]
  kvant_tensor* codes = nullptr;          // [2, 2]
  kvant_tensor* picture = nullptr;        // [1, 3, 3, 3]
  kvant_tensor* sample = nullptr;         // for the float model
  std::array<kvant_tensor*, 2> scales{};  // of one element, and of two
  std::array<kvant_tensor*, 2> zero_points{};

  // Where results go.
  kvant_model* new_model = nullptr;
  kvant_runner* new_runner = nullptr;
  kvant_tensor_list* new_list = nullptr;
  kvant_labels* new_labels = nullptr;
  kvant_profile* new_profile = nullptr;
  kvant_recognizer* new_recognizer = nullptr;
  kvant_buffer* new_buffer = nullptr;
  kvant_comparison* new_comparison = nullptr;
  std::array<kvant_tensor*, 3> new_tensors{};
  kvant_tensor* lent = nullptr;
  const kvant_model* lent_model = nullptr;
  kvant_runner* lent_runner = nullptr;
  std::size_t index = 9;
  std::int32_t zero_point = 0;
  std::array<float, 4> floats{};
  std::array<std::int8_t, 128> buffer{};
};

struct ApiCall {
  const char* name;
  kvant_status (*make)(App&);
};

// Of each function that returns a status.
std::vector<ApiCall> api_calls();

}  // namespace kvant::core::testing
