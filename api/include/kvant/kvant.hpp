// Kvant for C++17: kvant.h with RAII and exceptions. That header states lifetimes and thread rules.
#ifndef KVANT_KVANT_HPP
#define KVANT_KVANT_HPP

#include <kvant/kvant.h>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace kvant {

// ---- Errors ----

class Error : public std::runtime_error {
 public:
  Error(kvant_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  kvant_status status() const { return status_; }

 private:
  kvant_status status_;
};

inline std::string version() { return kvant_version(); }

// ---- Tensors ----

enum class DType : kvant_dtype {  // NOLINT(performance-enum-size)
  float32 = KVANT_FLOAT32,
  float16 = KVANT_FLOAT16,
  int8 = KVANT_INT8,
  uint8 = KVANT_UINT8,
  int16 = KVANT_INT16,
  uint16 = KVANT_UINT16,
  int32 = KVANT_INT32,
  int64 = KVANT_INT64,
  int4 = KVANT_INT4,
  uint4 = KVANT_UINT4,
  boolean = KVANT_BOOL,
};

inline std::string to_string(DType dtype) {
  const char* name = kvant_dtype_name(static_cast<kvant_dtype>(dtype));
  return name != nullptr ? name : "unknown";
}

using Shape = std::vector<std::int64_t>;

// real = scale * (code - zero_point). No zero points stand for zeros.
struct Quantization {
  kvant_scheme scheme = KVANT_NOT_QUANTIZED;
  int axis = 0;
  std::int64_t block_size = 0;
  std::vector<float> scales;
  std::vector<std::int32_t> zero_points;

  static Quantization per_tensor(float scale, std::int32_t zero_point = 0) {
    return {KVANT_PER_TENSOR, 0, 0, {scale}, {zero_point}};
  }
  static Quantization per_axis(int axis, std::vector<float> scales,
                               std::vector<std::int32_t> zero_points = {}) {
    return {KVANT_PER_AXIS, axis, 0, std::move(scales), std::move(zero_points)};
  }
  static Quantization per_block(int axis, std::int64_t block_size, std::vector<float> scales,
                                std::vector<std::int32_t> zero_points = {}) {
    return {KVANT_PER_BLOCK, axis, block_size, std::move(scales), std::move(zero_points)};
  }
};

// What is left empty comes from the environment, then kvant.ini, then the machine.
struct Settings {
  Settings(std::string backend_name = {}, int thread_count = 0)
      : backend(std::move(backend_name)), threads(thread_count) {}

  std::string backend;  // "auto", "cpu", "cuda" or "reference"
  int threads;
  std::string isa;
  std::optional<bool> blas;
};

// Not for apps to use.
namespace detail {

inline void check(kvant_status status) {
  if (status != KVANT_OK) throw Error(status, kvant_last_error());
}

inline void require(bool holds, const char* message) {
  if (!holds) throw Error(KVANT_ERROR_INVALID_ARGUMENT, message);
}

// Calls a C function whose last argument receives a new object, and takes ownership of that.
template <class T, class Function, class... Arguments>
std::shared_ptr<T> make(void (*release)(T*), Function function, Arguments... arguments) {
  T* object = nullptr;
  check(function(arguments..., &object));
  return {object, release};
}

// The results of these point into their arguments.
inline const char* c_text(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }
inline kvant_shape to_c(const Shape& shape) { return {shape.size(), shape.data()}; }
inline kvant_quantization to_c(const Quantization& q) {
  require(q.zero_points.empty() || q.zero_points.size() == q.scales.size(),
          "expected as many zero points as scales, or none");
  return {q.scheme,        q.axis,          q.block_size,
          q.scales.size(), q.scales.data(), q.zero_points.empty() ? nullptr : q.zero_points.data()};
}
inline kvant_settings to_c(const Settings& settings) {
  const kvant_switch on_or_off = settings.blas.value_or(false) ? KVANT_ON : KVANT_OFF;
  return {sizeof(kvant_settings), c_text(settings.backend), c_text(settings.isa), settings.threads,
          settings.blas ? on_or_off : kvant_switch{KVANT_DEFAULT}};
}

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>)
    return DType::float32;
  else if constexpr (std::is_same_v<T, bool>)
    return DType::boolean;
  else {
    static_assert(std::is_integral_v<T> && (std::is_signed_v<T> || sizeof(T) <= 2),
                  "tensors have no such element type");
    constexpr bool is_signed = std::is_signed_v<T>;
    if (sizeof(T) == 1) return is_signed ? DType::int8 : DType::uint8;
    if (sizeof(T) == 2) return is_signed ? DType::int16 : DType::uint16;
    return sizeof(T) == 4 ? DType::int32 : DType::int64;
  }
}

}  // namespace detail

// ---- Camera frames ----

// The C structs, with their sizes set and their fields at the defaults.
struct Frame : kvant_frame {
  // For one buffer that holds all the planes. Otherwise fill `planes` afterwards.
  Frame(kvant_pixel_format pixel_format, int frame_width, int frame_height,
        const void* data = nullptr, std::size_t bytes = 0, std::size_t stride = 0)
      : kvant_frame{sizeof(kvant_frame), pixel_format, KVANT_BT601_LIMITED,
                    frame_width,         frame_height, {{data, bytes, stride}, {}, {}}} {}
};

struct FrameOptions : kvant_frame_options {
  FrameOptions(kvant_fit how = KVANT_STRETCH) : kvant_frame_options() {
    struct_size = sizeof(kvant_frame_options);
    fit = how;
  }
};

// From the model's pixels to the frame's.
struct FrameMapping : kvant_frame_mapping {
  float x(float model_x) const { return model_x * scale_x + offset_x; }
  float y(float model_y) const { return model_y * scale_y + offset_y; }
};

// Elements, with their quantization if they are codes. Copies share them. One that a model or
// runner lends keeps the lender alive, and follows it.
class Tensor {
 public:
  // Copies `data`; null gives zeros.
  Tensor(DType dtype, const Shape& shape, const void* data = nullptr, std::size_t bytes = 0,
         const Quantization& quantization = {}) {
    const kvant_quantization plain = detail::to_c(quantization);
    handle_ = detail::make(kvant_tensor_free, kvant_tensor_create, static_cast<kvant_dtype>(dtype),
                           detail::to_c(shape), data, bytes, &plain);
  }
  template <class T = float>
  Tensor(const Shape& shape, const std::vector<T>& values, const Quantization& quantization = {})
      : Tensor(detail::dtype_of<T>(), shape,
               values.empty() ? static_cast<const void*>("") : values.data(),
               values.size() * sizeof(T), quantization) {}
  explicit Tensor(std::shared_ptr<kvant_tensor> handle) : handle_(std::move(handle)) {}

  std::string name() const { return kvant_tensor_name(get()); }
  DType dtype() const { return static_cast<DType>(kvant_tensor_dtype(get())); }
  Shape shape() const {
    const kvant_shape plain = kvant_tensor_shape(get());
    return {plain.dims, plain.dims + plain.rank};
  }
  std::size_t count() const { return kvant_tensor_count(get()); }
  std::size_t bytes() const { return kvant_tensor_bytes(get()); }

  bool is_quantized() const {
    return kvant_tensor_quantization(get()).scheme != KVANT_NOT_QUANTIZED;
  }
  Quantization quantization() const {
    const kvant_quantization q = kvant_tensor_quantization(get());
    return {q.scheme,
            q.axis,
            q.block_size,
            {q.scales, q.scales + q.count},
            {q.zero_points, q.zero_points + q.count}};
  }
  // These throw unless the tensor has one scale.
  float scale() const { return *one_scale().scales; }
  std::int32_t zero_point() const { return *one_scale().zero_points; }

  // Throws unless T is the element type. `void` and `std::byte` go with any.
  template <class T = void>
  T* data() const {
    using Element = std::remove_const_t<T>;
    if constexpr (!std::is_void_v<Element> && !std::is_same_v<Element, std::byte>) {
      if (dtype() != detail::dtype_of<Element>()) {
        throw Error(KVANT_ERROR_INVALID_ARGUMENT, "the tensor holds " + to_string(dtype()) +
                                                      ", not " +
                                                      to_string(detail::dtype_of<Element>()));
      }
    }
    return static_cast<T*>(kvant_tensor_data(get()));
  }

  // The elements as real numbers, whatever the type.
  void read_floats(float* values, std::size_t size) const {
    detail::check(kvant_tensor_read_floats(get(), values, size));
  }
  void write_floats(const float* values, std::size_t size) const {
    detail::check(kvant_tensor_write_floats(get(), values, size));
  }
  std::vector<float> to_floats() const {
    std::vector<float> values(count());
    read_floats(values.data(), values.size());
    return values;
  }
  // A new float32 tensor.
  Tensor dequantize() const {
    Tensor reals(DType::float32, shape());
    read_floats(reals.data<float>(), reals.count());
    return reals;
  }
  // A copy with elements of its own.
  Tensor clone() const { return {dtype(), shape(), data(), bytes(), quantization()}; }

  FrameMapping write_frame(const Frame& frame, const FrameOptions& options = {}) const {
    FrameMapping mapping{};
    detail::check(kvant_tensor_write_frame(get(), &frame, &options, &mapping));
    return mapping;
  }

  kvant_tensor* get() const { return handle_.get(); }

 private:
  kvant_quantization one_scale() const {
    const kvant_quantization q = kvant_tensor_quantization(get());
    detail::require(q.scheme == KVANT_PER_TENSOR, "the tensor is not quantized with one scale");
    return q;
  }

  std::shared_ptr<kvant_tensor> handle_;
};

// A tensor that is known to hold codes.
class QuantizedTensor : public Tensor {
 public:
  QuantizedTensor(Tensor tensor) : Tensor(std::move(tensor)) {
    detail::require(is_quantized(), "the tensor is not quantized");
  }
  // Copies the codes.
  QuantizedTensor(const Tensor& codes, const Quantization& parameters)
      : QuantizedTensor(
            Tensor(codes.dtype(), codes.shape(), codes.data(), codes.bytes(), parameters)) {}
};

// ---- Files of tensors ----

// Writes a .kvant file.
inline void save(const std::string& path, const std::map<std::string, Tensor>& tensors) {
  std::vector<const char*> names;
  std::vector<const kvant_tensor*> handles;
  for (const auto& [name, tensor] : tensors) {
    names.push_back(name.c_str());
    handles.push_back(tensor.get());
  }
  detail::check(kvant_tensors_save(path.c_str(), names.data(), handles.data(), names.size()));
}

// Reads a .kvant or safetensors file.
inline std::map<std::string, Tensor> load(const std::string& path) {
  const auto list = detail::make(kvant_tensor_list_free, kvant_tensors_load, path.c_str());
  std::map<std::string, Tensor> tensors;
  for (std::size_t i = 0; i < kvant_tensor_list_count(list.get()); ++i) {
    const Tensor tensor(std::shared_ptr<kvant_tensor>(list, kvant_tensor_list_at(list.get(), i)));
    tensors.emplace(tensor.name(), tensor);
  }
  return tensors;
}

// ---- Models ----

struct LoadOptions {
  std::string folder;   // where the files that the model refers to lie
  std::string weights;  // for an INI model
  // The most bytes that the model and all its runners may hold together; 0 for no limit.
  std::size_t memory_limit = 0;
};

// Immutable, so copies share it and any thread may use it.
class Model {
 public:
  static Model load(const std::string& path, const LoadOptions& options = {}) {
    const kvant_load_options plain = to_c(options);
    return Model(detail::make(kvant_model_free, kvant_model_load, path.c_str(), &plain));
  }
  static Model load(const void* data, std::size_t bytes, const LoadOptions& options = {}) {
    const kvant_load_options plain = to_c(options);
    return Model(detail::make(kvant_model_free, kvant_model_load_memory, data, bytes, &plain));
  }
  explicit Model(std::shared_ptr<kvant_model> handle) : handle_(std::move(handle)) {}

  void save(const std::string& path) const { detail::check(kvant_model_save(get(), path.c_str())); }

  std::size_t input_count() const { return kvant_model_input_count(get()); }
  std::size_t output_count() const { return kvant_model_output_count(get()); }
  // Descriptions with no data. Their shapes may hold KVANT_DYNAMIC.
  Tensor input(std::size_t index) const { return lend(kvant_model_input(get(), index)); }
  Tensor output(std::size_t index) const { return lend(kvant_model_output(get(), index)); }
  std::size_t find_input(const std::string& name) const {
    std::size_t index = 0;
    detail::check(kvant_model_find_input(get(), name.c_str(), &index));
    return index;
  }
  std::size_t find_output(const std::string& name) const {
    std::size_t index = 0;
    detail::check(kvant_model_find_output(get(), name.c_str(), &index));
    return index;
  }

  std::map<std::string, std::string> metadata() const {
    std::map<std::string, std::string> entries;
    for (std::size_t i = 0; i < kvant_model_metadata_count(get()); ++i) {
      const char* key = kvant_model_metadata_key(get(), i);
      std::size_t size = 0;
      const char* value = kvant_model_metadata(get(), key, &size);
      if (value != nullptr) entries[key].assign(value, size);
    }
    return entries;
  }

  // Class names from a label file or, with no path, from the model.
  std::vector<std::string> labels(std::size_t class_count, const std::string& path = {}) const {
    const auto list = detail::make(kvant_labels_free, kvant_labels_load, get(),
                                   detail::c_text(path), class_count);
    std::vector<std::string> names(class_count);
    for (std::size_t i = 0; i < class_count; ++i) names[i] = kvant_labels_name(list.get(), i);
    return names;
  }

  kvant_model* get() const { return handle_.get(); }

 private:
  static kvant_load_options to_c(const LoadOptions& options) {
    return {sizeof(kvant_load_options), detail::c_text(options.folder),
            detail::c_text(options.weights), options.memory_limit};
  }
  Tensor lend(const kvant_tensor* tensor) const {
    detail::require(tensor != nullptr, "the model has no input or output with that index");
    return Tensor(std::shared_ptr<kvant_tensor>(handle_, const_cast<kvant_tensor*>(tensor)));
  }

  std::shared_ptr<kvant_model> handle_;
};

// ---- Runners ----

// Belongs to one thread at a time. It can be moved, not copied.
class Runner {
 public:
  explicit Runner(Model model, const Settings& settings = {}) : model_(std::move(model)) {
    const kvant_settings plain = detail::to_c(settings);
    handle_ = detail::make(kvant_runner_free, kvant_runner_create, model_.get(), &plain);
  }
  Runner(Runner&&) = default;
  Runner& operator=(Runner&&) = default;

  const Model& model() const { return model_; }
  std::string backend() const { return kvant_runner_backend(get()); }

  Tensor input(std::size_t index) { return lend(kvant_runner_input, index); }
  Tensor output(std::size_t index) { return lend(kvant_runner_output, index); }
  Tensor input(const std::string& name) { return input(model_.find_input(name)); }
  Tensor output(const std::string& name) { return output(model_.find_output(name)); }

  // One shape for each input.
  void resize(const std::vector<Shape>& shapes) {
    std::vector<kvant_shape> plain;
    plain.reserve(shapes.size());
    for (const Shape& shape : shapes) plain.push_back(detail::to_c(shape));
    detail::check(kvant_runner_resize(get(), plain.data(), plain.size()));
  }
  void bind_input(std::size_t index, void* memory, std::size_t bytes,
                  kvant_memory_kind kind = KVANT_HOST_MEMORY) {
    detail::check(kvant_runner_bind_input(get(), index, kind, memory, bytes));
  }
  void bind_output(std::size_t index, void* memory, std::size_t bytes,
                   kvant_memory_kind kind = KVANT_HOST_MEMORY) {
    detail::check(kvant_runner_bind_output(get(), index, kind, memory, bytes));
  }

  void run() { detail::check(kvant_runner_run(get())); }
  void reset() { detail::check(kvant_runner_reset(get())); }

  kvant_runner* get() const { return handle_.get(); }

 private:
  Tensor lend(decltype(&kvant_runner_input) function, std::size_t index) {
    kvant_tensor* tensor = nullptr;
    detail::check(function(get(), index, &tensor));
    return Tensor(std::shared_ptr<kvant_tensor>(handle_, tensor));
  }

  Model model_;
  std::shared_ptr<kvant_runner> handle_;
};

// ---- Tensor functions ----

namespace detail {

// Calls a C function whose last arguments are the settings and a new tensor.
template <class Function, class... Arguments>
Tensor compute(const Settings& settings, Function function, Arguments... arguments) {
  const kvant_settings plain = to_c(settings);
  return Tensor(make(kvant_tensor_free, function, arguments..., &plain));
}

inline kvant_dtype to_c(DType dtype) { return static_cast<kvant_dtype>(dtype); }
inline Tensor own(kvant_tensor* tensor) { return Tensor({tensor, kvant_tensor_free}); }

inline std::vector<const kvant_tensor*> to_c(const std::vector<Tensor>& tensors) {
  std::vector<const kvant_tensor*> handles(tensors.size());
  for (std::size_t i = 0; i < handles.size(); ++i) handles[i] = tensors[i].get();
  return handles;
}

}  // namespace detail

// The parameters as numbers, as tensors of one element, or with one element for each of a list.
inline QuantizedTensor quantize_per_tensor(const Tensor& x, float scale, std::int32_t zero_point,
                                           DType dtype, const Settings& settings = {}) {
  return detail::compute(settings, kvant_quantize_per_tensor, x.get(), scale, zero_point,
                         detail::to_c(dtype));
}
inline QuantizedTensor quantize_per_tensor(const Tensor& x, const Tensor& scale,
                                           const Tensor& zero_point, DType dtype,
                                           const Settings& settings = {}) {
  return detail::compute(settings, kvant_quantize_per_tensor_by_tensors, x.get(), scale.get(),
                         zero_point.get(), detail::to_c(dtype));
}
inline std::vector<QuantizedTensor> quantize_per_tensor(const std::vector<Tensor>& tensors,
                                                        const Tensor& scales,
                                                        const Tensor& zero_points, DType dtype,
                                                        const Settings& settings = {}) {
  const kvant_settings plain = detail::to_c(settings);
  std::vector<kvant_tensor*> made(tensors.size());
  detail::check(kvant_quantize_per_tensor_list(detail::to_c(tensors).data(), tensors.size(),
                                               scales.get(), zero_points.get(), detail::to_c(dtype),
                                               &plain, made.data()));
  std::vector<QuantizedTensor> results;
  results.reserve(made.size());
  for (kvant_tensor* tensor : made) results.emplace_back(detail::own(tensor));
  return results;
}

inline QuantizedTensor quantize_per_channel(const Tensor& x, const Tensor& scales,
                                            const Tensor& zero_points, int axis, DType dtype,
                                            const Settings& settings = {}) {
  return detail::compute(settings, kvant_quantize_per_channel, x.get(), scales.get(),
                         zero_points.get(), axis, detail::to_c(dtype));
}
inline QuantizedTensor quantize_per_block(const Tensor& x, const Tensor& scales,
                                          const Tensor& zero_points, int axis,
                                          std::int64_t block_size, DType dtype,
                                          const Settings& settings = {}) {
  return detail::compute(settings, kvant_quantize_per_block, x.get(), scales.get(),
                         zero_points.get(), axis, block_size, detail::to_c(dtype));
}
inline Tensor dequantize(const Tensor& x, const Settings& settings = {}) {
  return detail::compute(settings, kvant_dequantize, x.get());
}
inline QuantizedTensor requantize(const Tensor& x, const Quantization& output, DType dtype,
                                  const Settings& settings = {}) {
  const kvant_quantization plain = detail::to_c(output);
  return detail::compute(settings, kvant_requantize, x.get(), detail::to_c(dtype), &plain);
}

inline Quantization choose_quantization(float min, float max, DType dtype, bool symmetric = false) {
  Quantization chosen = Quantization::per_tensor(1);
  detail::check(kvant_choose_quantization(min, max, detail::to_c(dtype), symmetric ? 1 : 0,
                                          chosen.scales.data(), chosen.zero_points.data()));
  return chosen;
}

inline QuantizedTensor leaky_relu(const Tensor& x, float alpha, const Quantization& output,
                                  DType dtype, const Settings& settings = {}) {
  const kvant_quantization plain = detail::to_c(output);
  return detail::compute(settings, kvant_leaky_relu, x.get(), alpha, detail::to_c(dtype), &plain);
}
inline QuantizedTensor matmul(const Tensor& left, const Tensor& right, const Quantization& output,
                              DType dtype, const Settings& settings = {}) {
  const kvant_quantization plain = detail::to_c(output);
  return detail::compute(settings, kvant_matmul, left.get(), right.get(), detail::to_c(dtype),
                         &plain);
}
// With a float32 result.
inline Tensor matmul(const Tensor& left, const Tensor& right, const Settings& settings = {}) {
  return detail::compute(settings, kvant_matmul, left.get(), right.get(), KVANT_FLOAT32, nullptr);
}

// One range for the whole tensor, or one for each channel along `axis`.
struct FakeRanges {
  std::vector<float> min;
  std::vector<float> max;
  int bits = 8;
  bool narrow_range = false;
  int axis = -1;

  // The form with f(-x) = -f(x), ties apart.
  static FakeRanges symmetric(const std::vector<float>& limits, int bit_count = 8,
                              int channel_axis = -1) {
    FakeRanges ranges{limits, limits, bit_count, true, channel_axis};
    for (float& value : ranges.min) value = -value;
    return ranges;
  }
};

struct FakeGradients {
  Tensor dx;
  Tensor dmin;
  Tensor dmax;
};

namespace detail {

inline kvant_fake_ranges to_c(const FakeRanges& ranges) {
  require(ranges.min.size() == ranges.max.size(), "expected as many values of min as of max");
  require(ranges.bits != 0, "expected 2 to 16 bits");
  return {sizeof(kvant_fake_ranges),
          ranges.min.size(),
          ranges.min.data(),
          ranges.max.data(),
          ranges.axis,
          ranges.bits,
          ranges.narrow_range ? KVANT_NARROW_RANGE : KVANT_FULL_RANGE};
}

}  // namespace detail

inline Tensor fake_quantize(const Tensor& x, const FakeRanges& ranges,
                            const Settings& settings = {}) {
  const kvant_fake_ranges plain = detail::to_c(ranges);
  return detail::compute(settings, kvant_fake_quantize, x.get(), &plain);
}
inline FakeGradients fake_quantize_gradients(const Tensor& x, const Tensor& dy,
                                             const FakeRanges& ranges,
                                             const Settings& settings = {}) {
  const kvant_fake_ranges plain_ranges = detail::to_c(ranges);
  const kvant_settings plain = detail::to_c(settings);
  kvant_tensor* dx = nullptr;
  kvant_tensor* dmin = nullptr;
  kvant_tensor* dmax = nullptr;
  detail::check(
      kvant_fake_quantize_gradients(x.get(), dy.get(), &plain_ranges, &plain, &dx, &dmin, &dmax));
  return {detail::own(dx), detail::own(dmin), detail::own(dmax)};
}

// ---- NNTrainer's tensors ----

inline Tensor load_nntrainer_tensor(const std::string& path, DType dtype, const Shape& shape) {
  return Tensor(detail::make(kvant_tensor_free, kvant_nntrainer_tensor_load, path.c_str(),
                             detail::to_c(dtype), detail::to_c(shape)));
}
inline void save_nntrainer_tensor(const std::string& path, const Tensor& tensor) {
  detail::check(kvant_nntrainer_tensor_save(path.c_str(), tensor.get()));
}

// ---- Quantizing a model ----

struct QuantizeOptions {
  kvant_model_scheme scheme = KVANT_SCHEME_INT8;
  kvant_range_method ranges = KVANT_MIN_MAX;
  float percentile = 99.99F;
  bool bias_correction = true;
  bool quantize_inputs = false;
  bool quantize_outputs = false;
  std::vector<std::string> keep_float;  // names of layers; `*` stands for any text
  Settings settings;
};

// Gives a tensor for each input of the model.
using SampleReader = std::function<std::vector<Tensor>(std::size_t index)>;

namespace detail {

// `plain` has the samples.
inline Model quantize(const Model& model, const QuantizeOptions& options,
                      kvant_quantize_options plain) {
  std::vector<const char*> names(options.keep_float.size());
  for (std::size_t i = 0; i < names.size(); ++i) names[i] = options.keep_float[i].c_str();
  plain.struct_size = sizeof plain;
  plain.scheme = options.scheme;
  plain.ranges = options.ranges;
  plain.percentile = options.percentile;
  plain.bias_correction = options.bias_correction ? KVANT_ON : KVANT_OFF;
  plain.quantize_inputs = options.quantize_inputs ? 1 : 0;
  plain.quantize_outputs = options.quantize_outputs ? 1 : 0;
  plain.keep_float = names.data();
  plain.keep_float_count = names.size();
  const kvant_settings settings = to_c(options.settings);
  return Model(make(kvant_model_free, kvant_model_quantize, model.get(), &plain, &settings));
}

// Carries a reader's tensors and exceptions across the C interface.
struct SampleRelay {
  const SampleReader& read;
  std::size_t input_count;
  std::vector<Tensor> sample;
  std::exception_ptr failure;

  static kvant_status call(void* context, std::size_t index, const kvant_tensor** inputs) {
    SampleRelay& relay = *static_cast<SampleRelay*>(context);
    try {
      relay.sample = relay.read(index);
      require(relay.sample.size() == relay.input_count, "a sample needs a tensor for each input");
      for (const Tensor& tensor : relay.sample) *inputs++ = tensor.get();
      return KVANT_OK;
    } catch (...) {
      relay.failure = std::current_exception();
      return KVANT_ERROR_INVALID_ARGUMENT;
    }
  }
};

}  // namespace detail

// `arrays` has the samples of each input, stacked along the first axis; or it is empty.
inline Model quantize(const Model& model, const std::vector<Tensor>& arrays,
                      const QuantizeOptions& options = {}) {
  const std::vector<const kvant_tensor*> handles = detail::to_c(arrays);
  kvant_quantize_options plain{};
  plain.arrays = handles.data();
  plain.array_count = handles.size();
  return detail::quantize(model, options, plain);
}

// For samples that are not all in memory. Each may be read twice.
inline Model quantize(const Model& model, std::size_t sample_count, const SampleReader& read,
                      const QuantizeOptions& options = {}) {
  detail::SampleRelay relay{read, model.input_count(), {}, {}};
  kvant_quantize_options plain{};
  plain.read_sample = detail::SampleRelay::call;
  plain.sample_count = sample_count;
  plain.context = &relay;
  try {
    return detail::quantize(model, options, plain);
  } catch (const Error&) {
    if (relay.failure) std::rethrow_exception(relay.failure);
    throw;
  }
}

}  // namespace kvant

#endif
