// Kvant for C++17: kvant.h with RAII and exceptions. That header states lifetimes and thread rules.
#ifndef KVANT_KVANT_HPP
#define KVANT_KVANT_HPP

#include <kvant/kvant.h>

#include <cstddef>
#include <cstdint>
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
            detail::c_text(options.weights)};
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

}  // namespace kvant

#endif
