#include <cmath>

#include "serialization/enabled_formats.h"
#include "test/api/service/app.h"
#include "test/api/service/networks.h"

namespace kvant::core::testing {
namespace {

constexpr std::int64_t square[] = {2, 2};
constexpr std::int64_t negative[] = {1, -2, 2, 8};
constexpr std::int64_t overflowing[] = {1LL << 32, 1LL << 32, 1LL << 32, 8};
constexpr std::int64_t large_input[] = {1, shared_side, shared_side, 8};
constexpr float some_floats[] = {0.25F, 1e-40F, -1.7F, 0.35F};
constexpr float not_finite[] = {NAN, INFINITY};
constexpr std::int32_t too_large = 1000;
constexpr std::uint8_t pixels[] = {10, 200, 30, 41, 52, 63, 7, 80, 9, 100, 110, 255};

kvant_shape shape_of(App& s, kvant_shape good) {
  return s.pick(good,
                {{2, nullptr}, {9, square}, {SIZE_MAX, square}, {4, negative}, {4, overflowing}});
}

const char* path_of(App& s, const std::string& good) {
  return s.pick(good.c_str(), {nullptr, "", s.files.absent.c_str()});
}

const kvant_settings* settings_of(App& s) {
  s.settings = {s.pick(sizeof s.settings, {0, SIZE_MAX}), s.pick<const char*>("cpu", {"abacus"}),
                s.pick<const char*>(nullptr, {"abacus"}), s.pick(3, {-1, INT32_MAX}),
                s.choice(KVANT_OFF)};
  return &s.settings;
}

const kvant_quantization* quantization_of(App& s) {
  s.quantization = {s.choice(KVANT_PER_BLOCK), s.pick(1, {-1, 2, INT32_MAX}),
                    s.pick<std::int64_t>(2, {0, -1, INT64_MAX}),
                    s.pick<std::size_t>(2, {0, 1, SIZE_MAX}),
                    s.pick<const float*>(some_floats, {nullptr, not_finite})};
  return &s.quantization;
}

kvant_dtype code_type(App& s) { return s.pick<kvant_dtype>(KVANT_INT8, {-1, 1000, KVANT_FLOAT32}); }

const kvant_fake_ranges* ranges_of(App& s) {
  return s.given(s.sized(kvant_fake_ranges{0, s.pick<std::size_t>(1, {0, SIZE_MAX}),
                                           s.pick(&some_floats[2], {nullptr, not_finite}),
                                           s.pick(&some_floats[3], {nullptr, not_finite}), 0,
                                           s.pick(5, {1, 17, -1}), s.choice(KVANT_FULL_RANGE)}));
}

kvant_tensor** result_of(App& s, int index = 0) { return s.given(&s.new_tensors[index]); }

template <std::string AppFiles::* path>
kvant_status load_file(App& s) {
  return kvant_model_load(path_of(s, s.files.*path), s.sized(kvant_load_options{}),
                          s.given(&s.new_model));
}

kvant_status read_the_sample(void* app, std::size_t /*index*/, const kvant_tensor** inputs) {
  App& s = *static_cast<App*>(app);
  inputs[0] = s.pick(s.sample, {nullptr, s.description, s.codes, s.reals});
  return s.pick<kvant_status>(KVANT_OK, {KVANT_ERROR_IO});
}

kvant_status quantize_the_model(App& s) {
  const kvant_quantize_options options{.scheme = s.choice(KVANT_SCHEME_INT8),
                                       .ranges = s.choice(KVANT_MIN_MAX),
                                       .percentile = s.pick(99.5F, {NAN, -1, 101}),
                                       .bias_correction = s.choice(KVANT_OFF),
                                       .keep_float_count = s.pick<std::size_t>(0, {1}),
                                       .array_count = s.pick<std::size_t>(0, {1}),
                                       .read_sample = s.given(read_the_sample),
                                       .sample_count = s.pick<std::size_t>(1, {0}),
                                       .context = &s};
  return kvant_model_quantize(s.given(s.float_model), s.sized(options), settings_of(s),
                              s.given(&s.new_model));
}

kvant_status compare_the_models(App& s) {
  const kvant_samples samples{0, s.given(read_the_sample), s.pick<std::size_t>(1, {0}), &s};
  return kvant_model_compare(s.given(s.float_model),
                             s.pick(s.float_model, {nullptr, s.entries_model}),
                             s.given(s.sized(samples)), settings_of(s), s.given(&s.new_comparison));
}

#ifdef KVANT_WITH_TFLITE
kvant_status load_with_other_ports(App& s) {
  static constexpr std::int64_t rows[] = {KVANT_DYNAMIC, 2};
  const kvant_shape shape = shape_of(s, {2, rows});
  const kvant_shape shapes[] = {shape, shape};
  const kvant_load_options options{.input_shapes = s.given(&shapes[0]),
                                   .input_shape_count = s.pick<std::size_t>(1, {2}),
                                   .keep_inner_tensors = 1};
  return kvant_model_load(s.pick(s.files.tflite.c_str(), {s.files.model.c_str()}), s.sized(options),
                          &s.new_model);
}

kvant_status list_the_tensors(App& s) {
  const std::string& file = s.files.tflite_bytes;
  return kvant_tflite_tensors_load(s.pick(file.data(), {nullptr, file.data() + 1}),
                                   s.pick(file.size(), {0, 20, SIZE_MAX}),
                                   s.pick<std::size_t>(0, {1, SIZE_MAX}), s.given(&s.new_list));
}
#endif

enum class FrameTaker : std::uint8_t { tensor, runner, recognizer };

template <FrameTaker taker>
kvant_status write_a_frame(App& s) {
  kvant_frame frame{s.pick(sizeof frame, {0, SIZE_MAX}), s.choice(KVANT_RGB),
                    s.choice(KVANT_BT601_FULL), s.pick(2, {0, -1, INT32_MAX}),
                    s.pick(2, {0, -1, INT32_MAX})};
  frame.planes[0] = {s.given(&pixels[0]), s.pick(sizeof pixels, {0, 11}),
                     s.pick<std::size_t>(0, {1, SIZE_MAX, SIZE_MAX / 2 + 7})};
  const kvant_frame_options options{
      .fit = s.choice(KVANT_STRETCH),
      .layout = s.choice(KVANT_CHANNELS_LAST),
      .region = s.pick(kvant_rect{}, {{INT32_MAX, 0, 1, 1}, {0, 0, INT32_MIN, 1}}),
      .mean = {s.pick(0.1F, {NAN}), 0, 0},
      .deviation = {s.pick(3.0F, {0, INFINITY}), 7, 9},
      .padding = s.pick(0.0F, {NAN}),
      .batch_index = s.pick<std::int64_t>(0, {-1, INT64_MAX})};
  if (taker == FrameTaker::recognizer)
    return kvant_recognize(s.given(s.recognizer), s.given(&frame), s.sized(options));
  if (taker == FrameTaker::runner) {
    return kvant_runner_write_frame(s.given(s.picture_runner), s.pick<std::size_t>(0, {1}),
                                    s.pick<int>(KVANT_HOST_MEMORY, {KVANT_CUDA_MEMORY, 2}),
                                    s.given(&frame), s.sized(options), nullptr);
  }
  return kvant_tensor_write_frame(s.operand(s.picture), s.given(&frame), s.sized(options), nullptr);
}

template <auto bind>
kvant_status bind_the_buffer(App& s, std::size_t index) {
  return bind(s.given(s.runner), s.pick(index, {2, SIZE_MAX}), s.choice(KVANT_HOST_MEMORY),
              s.buffer.data(), s.pick(s.buffer.size(), {0, 31}));
}

template <kvant_runner* App::* runner>
kvant_status resize_the_runner(App& s) {
  const kvant_shape shape = shape_of(s, {4, large_input});
  return kvant_runner_resize(s.given(s.*runner), s.given(&shape),
                             s.pick<std::size_t>(1, {0, SIZE_MAX}));
}

template <kvant_runner* App::* runner>
kvant_status resize_one_input(App& s) {
  return kvant_runner_resize_input(s.given(s.*runner), s.pick<std::size_t>(0, {1, SIZE_MAX}),
                                   shape_of(s, {4, large_input}));
}

const char* entry_name(App& s) { return s.pick<const char*>("scale\xff", {nullptr, "", "train"}); }

std::vector<ApiCall> model_calls() {
  return {
      {"kvant_model_load", load_file<&AppFiles::model>},
      {"kvant_model_load", load_file<&AppFiles::entries>},
#ifdef KVANT_WITH_INI
      {"kvant_model_load", load_file<&AppFiles::ini>},
#endif
#ifdef KVANT_WITH_ONNX
      {"kvant_model_load", load_file<&AppFiles::onnx>},
#endif
#ifdef KVANT_WITH_TFLITE
      {"kvant_model_load", load_file<&AppFiles::tflite>},
      {"kvant_model_load", load_with_other_ports},
      {"kvant_tflite_tensors_load", list_the_tensors},
#endif
      {"kvant_model_load_memory",
       [](App& s) {
         return kvant_model_load_memory(
             s.given(s.files.model_bytes.data()),
             s.pick(s.files.model_bytes.size(), {0, SIZE_MAX, SIZE_MAX / 2}),
             s.sized(kvant_load_options{}), s.given(&s.new_model));
       }},
      {"kvant_model_save",
       [](App& s) { return kvant_model_save(s.given(s.model), path_of(s, s.files.saved)); }},
      {"kvant_model_quantize", quantize_the_model},
      {"kvant_model_compare", compare_the_models},
      {"kvant_runner_profile",
       [](App& s) {
         return kvant_runner_profile(s.given(s.runner), s.pick<std::size_t>(0, {1001}),
                                     s.given(&s.new_profile));
       }},
      {"kvant_runner_write_frame", write_a_frame<FrameTaker::runner>},
      {"kvant_recognize", write_a_frame<FrameTaker::recognizer>},
      {"kvant_recognizer_create",
       [](App& s) {
         const kvant_recognizer_options options{.decoder = s.pick<const char*>("raw", {"ssd", "?"}),
                                                .threshold = s.pick(0.5F, {NAN, 2})};
         const kvant_settings settings{sizeof settings, "cpu", nullptr, 1};
         return kvant_recognizer_create(s.pick(s.picture_model.get(), {nullptr, s.float_model}),
                                        s.sized(options), &settings, s.given(&s.new_recognizer));
       }},
      {"kvant_buffer_create",
       [](App& s) {
         return kvant_buffer_create(s.given(s.runner), s.pick<std::size_t>(100, {SIZE_MAX}),
                                    nullptr, s.given(&s.new_buffer));
       }},
      {"kvant_model_find_input",
       [](App& s) {
         return kvant_model_find_input(s.given(s.model), s.pick<const char*>("x", {nullptr, "X"}),
                                       s.given(&s.index));
       }},
      {"kvant_model_find_output",
       [](App& s) {
         return kvant_model_find_output(s.given(s.model), s.pick<const char*>("y", {nullptr, "x"}),
                                        s.given(&s.index));
       }},
      {"kvant_model_entry",
       [](App& s) {
         return kvant_model_entry(s.given(s.entries_model), entry_name(s), s.given(&s.lent_model));
       }},
      {"kvant_runner_entry",
       [](App& s) {
         return kvant_runner_entry(s.given(s.entries_runner), entry_name(s),
                                   s.given(&s.lent_runner));
       }},
      {"kvant_labels_load",
       [](App& s) {
         return kvant_labels_load(s.given(s.model), nullptr, s.pick<std::size_t>(2, {SIZE_MAX}),
                                  s.given(&s.new_labels));
       }},
      {"kvant_labels_load",
       [](App& s) {
         return kvant_labels_load(nullptr, path_of(s, s.files.labels),
                                  s.pick<std::size_t>(2, {0, SIZE_MAX}), &s.new_labels);
       }},
      {"kvant_runner_create",
       [](App& s) {
         return kvant_runner_create(s.given(s.model), settings_of(s), s.given(&s.new_runner));
       }},
      {"kvant_runner_input",
       [](App& s) {
         return kvant_runner_input(s.given(s.unused_runner), s.pick<std::size_t>(0, {1, SIZE_MAX}),
                                   s.given(&s.lent));
       }},
      {"kvant_runner_output",
       [](App& s) {
         return kvant_runner_output(s.given(s.runner), s.pick<std::size_t>(1, {2, SIZE_MAX}),
                                    s.given(&s.lent));
       }},
      {"kvant_runner_resize", resize_the_runner<&App::runner>},
      {"kvant_runner_resize", resize_the_runner<&App::unused_runner>},
      {"kvant_runner_resize_input", resize_one_input<&App::runner>},
      {"kvant_runner_resize_input", resize_one_input<&App::unused_runner>},
      {"kvant_runner_bind_input",
       [](App& s) { return bind_the_buffer<kvant_runner_bind_input>(s, 0); }},
      {"kvant_runner_bind_output",
       [](App& s) { return bind_the_buffer<kvant_runner_bind_output>(s, 1); }},
      {"kvant_runner_run", [](App& s) { return kvant_runner_run(s.given(s.runner)); }},
      {"kvant_runner_reset", [](App& s) { return kvant_runner_reset(s.given(s.runner)); }},
  };
}

std::vector<ApiCall> tensor_calls() {
  return {
      {"kvant_tensor_create",
       [](App& s) {
         return kvant_tensor_create(code_type(s), shape_of(s, {2, square}), pixels,
                                    s.pick<std::size_t>(4, {0, SIZE_MAX}), quantization_of(s),
                                    result_of(s));
       }},
      {"kvant_tensor_create",
       [](App& s) {
         return kvant_tensor_create(KVANT_BOOL, {}, s.pick<const char*>("\1", {"\2"}), 1, nullptr,
                                    result_of(s));
       }},
      {"kvant_tensor_read_floats",
       [](App& s) {
         return kvant_tensor_read_floats(s.operand(s.codes), s.given(s.floats.data()),
                                         s.pick<std::size_t>(4, {3, SIZE_MAX}));
       }},
      {"kvant_tensor_write_floats",
       [](App& s) {
         return kvant_tensor_write_floats(s.operand(s.codes), s.given(&some_floats[0]),
                                          s.pick<std::size_t>(4, {3, SIZE_MAX}));
       }},
      {"kvant_tensor_write_frame", write_a_frame<FrameTaker::tensor>},
      {"kvant_tensors_save",
       [](App& s) {
         const char* names[] = {"a", s.pick<const char*>("b", {nullptr, "a", "a_scale"})};
         const kvant_tensor* tensors[] = {s.codes, s.operand(s.reals)};
         return kvant_tensors_save(path_of(s, s.files.saved), s.given(&names[0]),
                                   s.given(&tensors[0]), 2);
       }},
      {"kvant_tensors_load",
       [](App& s) {
         return kvant_tensors_load(path_of(s, s.files.tensors), s.given(&s.new_list));
       }},
      {"kvant_nntrainer_tensor_load",
       [](App& s) {
         return kvant_nntrainer_tensor_load(path_of(s, s.files.nntrainer), code_type(s),
                                            shape_of(s, {2, square}), result_of(s));
       }},
      {"kvant_nntrainer_tensor_save",
       [](App& s) {
         return kvant_nntrainer_tensor_save(path_of(s, s.files.saved), s.operand(s.reals));
       }},
  };
}

std::vector<ApiCall> function_calls() {
  return {
      {"kvant_quantize_per_tensor",
       [](App& s) {
         return kvant_quantize_per_tensor(s.operand(s.reals), s.pick(0.1F, {0, -1, NAN, INFINITY}),
                                          s.pick(1, {too_large}), code_type(s), settings_of(s),
                                          result_of(s));
       }},
      {"kvant_quantize_per_tensor_by_tensors",
       [](App& s) {
         return kvant_quantize_per_tensor_by_tensors(s.operand(s.reals), s.operand(s.scales[0]),
                                                     s.operand(s.zero_points[0]), code_type(s),
                                                     settings_of(s), result_of(s));
       }},
      {"kvant_quantize_per_tensor_list",
       [](App& s) {
         const kvant_tensor* tensors[] = {s.reals, s.operand(s.reals)};
         return kvant_quantize_per_tensor_list(s.given(&tensors[0]), s.pick<std::size_t>(2, {0, 1}),
                                               s.operand(s.scales[1]), s.operand(s.zero_points[1]),
                                               code_type(s), settings_of(s), result_of(s));
       }},
      {"kvant_quantize_per_channel",
       [](App& s) {
         return kvant_quantize_per_channel(s.operand(s.reals), s.operand(s.scales[1]),
                                           s.operand(s.zero_points[1]), s.pick(0, {2, INT32_MIN}),
                                           code_type(s), settings_of(s), result_of(s));
       }},
      {"kvant_quantize_per_block",
       [](App& s) {
         return kvant_quantize_per_block(s.operand(s.reals), s.operand(s.scales[1]),
                                         s.operand(s.zero_points[1]), s.pick(1, {2, INT32_MIN}),
                                         s.pick<std::int64_t>(2, {0, 1, INT64_MAX}), code_type(s),
                                         settings_of(s), result_of(s));
       }},
      {"kvant_dequantize",
       [](App& s) { return kvant_dequantize(s.operand(s.codes), settings_of(s), result_of(s)); }},
      {"kvant_requantize",
       [](App& s) {
         return kvant_requantize(s.operand(s.codes), code_type(s), s.given(quantization_of(s)),
                                 settings_of(s), result_of(s));
       }},
      {"kvant_leaky_relu",
       [](App& s) {
         return kvant_leaky_relu(s.operand(s.reals), s.pick(0.1F, {NAN}), code_type(s),
                                 s.given(quantization_of(s)), settings_of(s), result_of(s));
       }},
      {"kvant_matmul",
       [](App& s) {
         return kvant_matmul(s.operand(s.codes),
                             s.pick(s.reals, {nullptr, s.description, s.picture}),
                             s.choice(KVANT_FLOAT32), nullptr, settings_of(s), result_of(s));
       }},
      {"kvant_choose_quantization",
       [](App& s) {
         return kvant_choose_quantization(s.pick(-0.3F, {NAN, 2}), s.pick(1.0F, {INFINITY}),
                                          code_type(s), 0, s.given(s.floats.data()),
                                          s.given(&s.zero_point));
       }},
      {"kvant_fake_quantize",
       [](App& s) {
         return kvant_fake_quantize(s.operand(s.reals), ranges_of(s), settings_of(s), result_of(s));
       }},
      {"kvant_fake_quantize_gradients",
       [](App& s) {
         return kvant_fake_quantize_gradients(
             s.operand(s.reals), s.pick(s.reals, {nullptr, s.picture}), ranges_of(s),
             settings_of(s), result_of(s, 0), result_of(s, 1), result_of(s, 2));
       }},
  };
}

}  // namespace

std::vector<ApiCall> api_calls() {
  std::vector<ApiCall> all;
  for (const auto& calls : {model_calls(), tensor_calls(), function_calls()}) {
    all.insert(all.end(), calls.begin(), calls.end());
  }
  return all;
}

}  // namespace kvant::core::testing
