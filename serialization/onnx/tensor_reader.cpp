#include "serialization/onnx/tensor_reader.h"

#include <sys/stat.h>

#include <charconv>
#include <cstdlib>

#include "base/error.h"
#include "serialization/files.h"
#include "tensor/elements.h"
#include "tensor/quantized_tensor.h"
#include "tensor/two_bit_codes.h"

namespace kvant::core::onnx {
namespace {

// By ONNX's number. Kvant's own names are the same where it has the type.
constexpr std::string_view element_type_names[] = {
    "undefined", "float32",    "uint8",    "int8",    "uint16",  "int16",  "int32",
    "int64",     "string",     "bool",     "float16", "float64", "uint32", "uint64",
    "complex64", "complex128", "bfloat16", "float8",  "float8",  "float8", "float8",
    "uint4",     "int4",       "float4",   "float8",  "uint2",   "int2"};
constexpr std::int64_t int2_number = 26;
constexpr std::pair<std::int64_t, FloatType> float_types[] = {
    {10, FloatType::float16},          {11, FloatType::float64},  {16, FloatType::bfloat16},
    {17, FloatType::e4m3fn},           {18, FloatType::e4m3fnuz}, {19, FloatType::e5m2},
    {20, FloatType::e5m2fnuz},         {23, FloatType::e2m1},     {25, FloatType::two_bits},
    {int2_number, FloatType::two_bits}};

std::uint64_t parse_byte_count(std::string_view key, std::string_view digits) {
  std::uint64_t number = 0;
  const auto result = std::from_chars(digits.begin(), digits.end(), number);
  if (result.ec != std::errc() || result.ptr != digits.end()) {
    fail(Fault::bad_file, "its external ", key, " is ", quote(digits), "; expected a byte count");
  }
  return number;
}

std::string resolved_path(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> real(realpath(path.c_str(), nullptr), std::free);
  if (!real) fail(Fault::io, "its external data ", quote(path), " cannot be found");
  return real.get();
}

// Hugging Face's cache has a model in CACHE/models--NAME/snapshots/REVISION, as links into
// CACHE/models--NAME/blobs, whose files may be links into CACHE/blobs. Both paths are resolved.
bool is_blob_of_same_cache(const std::string& path, const std::string& folder) {
  const std::size_t name = folder.rfind("/models--");
  if (name == std::string::npos) return false;
  const std::size_t end = folder.find('/', name + 1);
  return std::string_view(folder).substr(end).starts_with("/snapshots/") &&
         (path.starts_with(folder.substr(0, end) + "/blobs/") ||
          path.starts_with(folder.substr(0, name) + "/blobs/"));
}

void check_listed(std::size_t listed, std::int64_t expected, const std::string& type) {
  if (static_cast<std::int64_t>(listed) != expected) {
    fail(Fault::bad_file, "it lists ", listed, " values; ", type, " needs ", expected);
  }
}

Tensor from_lists(const TensorMessage& message, DType dtype, const Shape& shape) {
  const std::int64_t expected = is_4_bit(dtype) ? divide_up(shape.count(), 2) : shape.count();
  const auto whole = [&](const auto& list) {
    check_listed(list.size(), expected, text(dtype, shape));
    return Tensor(dtype, shape, Bytes::copy_of(list.data(), list.size() * sizeof list[0]));
  };
  if (dtype == DType::float32) return whole(message.floats);
  if (dtype == DType::float64) return whole(message.doubles);
  if (bits_of(dtype) == 64) return whole(message.integers);
  check_listed(message.integers.size(), expected, text(dtype, shape));
  // Halves are listed by their bits, and 4-bit values in pairs.
  DType unit = is_float(dtype) ? DType::uint16 : dtype;
  if (is_4_bit(dtype)) unit = DType::uint8;
  return {dtype, shape, Tensor::of_ints(unit, {expected}, message.integers).bytes()};
}

// `shape` is the file's, where `tensor` may be the bytes of 2-bit codes.
StoredTensor normalized(const Tensor& tensor, std::int64_t number, const Shape& shape) {
  const FloatType type = float_type(number);
  if (const auto format = small_format(type)) return {widen_small_floats(*format, tensor), type};
  if (type == FloatType::two_bits)
    return {from_2_bit_codes(computed_type(number), shape, tensor.bytes()), type};
  if (tensor.dtype() != computed_type(number)) return {dequantize(tensor), type};
  if (tensor.dtype() != DType::boolean) return {tensor};
  return {Tensor::of_ints(DType::boolean, tensor.shape(), tensor.to_ints())};
}

}  // namespace

DType stored_type(std::int64_t number) {
  if (number < 0 || number >= std::ssize(element_type_names)) {
    fail(Fault::unsupported, "the element type number ", number, " is not supported");
  }
  if (const auto dtype = dtype_named(element_type_names[number])) return *dtype;
  fail(Fault::unsupported, "the element type ", element_type_names[number], " is not supported");
}

DType computed_type(std::int64_t number) {
  if (small_format(float_type(number))) return DType::float32;
  if (float_type(number) == FloatType::two_bits)
    return number == int2_number ? DType::int4 : DType::uint4;
  const DType stored = stored_type(number);
  return is_float(stored) && stored != DType::float64 ? DType::float32 : stored;
}

FloatType float_type(std::int64_t number) {
  for (const auto& [known, type] : float_types) {
    if (known == number) return type;
  }
  return FloatType::float32;
}

std::optional<RoundFloat::Format> small_format(FloatType type) {
  if (type < FloatType::e4m3fn) return std::nullopt;
  return static_cast<RoundFloat::Format>(static_cast<int>(type) -
                                         static_cast<int>(FloatType::e4m3fn));
}

StoredTensor TensorReader::read(std::string_view message) {
  const TensorMessage tensor = parse_tensor(message);
  // Types that tensors lack are read as their bits.
  const FloatType type = float_type(tensor.type);
  const bool has_2_bits = type == FloatType::two_bits;
  const DType bits = type == FloatType::e2m1 ? DType::uint4 : DType::uint8;
  const DType dtype = has_2_bits || small_format(type) ? bits : stored_type(tensor.type);
  const Shape whole = tensor.dims;
  const Shape shape = has_2_bits ? Shape{divide_up(whole.count(), 4)} : whole;
  if (!tensor.is_external && !tensor.raw_data)
    return normalized(from_lists(tensor, dtype, shape), tensor.type, whole);

  const std::uint64_t length = divide_up(shape.count() * bits_of(dtype), 8);
  const Bytes bytes = tensor.is_external ? external_bytes(tensor.external_data, length)
                                         : file_.slice(tensor.raw_data->data() - file_.as<char>(),
                                                       tensor.raw_data->size());
  if (bytes.size() != length) {
    fail(Fault::bad_file, "it has ", bytes.size(), " bytes; the shape ", shape, " needs ", length);
  }
  return normalized({dtype, shape, bytes}, tensor.type, whole);
}

Bytes TensorReader::external_bytes(const Entries& entries, std::uint64_t usual_length) {
  std::string_view location;
  std::uint64_t offset = 0;
  std::uint64_t length = usual_length;
  for (const auto& [key, value] : entries) {
    if (key == "location") location = value;
    if (key == "offset") offset = parse_byte_count(key, value);
    if (key == "length") length = parse_byte_count(key, value);
  }
  const Bytes& file = external_file(location);
  return within([&] { return file.slice(offset, length); }, "its external data ", quote(location));
}

const Bytes& TensorReader::external_file(std::string_view location) {
  if (folder_.empty()) {
    fail(Fault::unsupported, "its data lies in the file ", quote(location),
         "; load the model by its path, not from memory");
  }
  const auto refuse_outside = [&] {
    fail(Fault::bad_file, "its external data ", quote(location),
         " is not a file inside the model's folder; copy it there instead of linking to it");
  };
  // Checked before the file system is asked, so that errors tell nothing about other folders.
  if (location.empty() || location.starts_with('/') ||
      location.find('\0') != std::string_view::npos ||
      text("/", location, "/").find("/../") != std::string::npos) {
    refuse_outside();
  }
  std::string root = resolved_path(folder_);
  if (!root.ends_with('/')) root += '/';
  const std::string path = resolved_path(text(folder_, "/", location));
  if (const auto found = external_files_.find(path); found != external_files_.end()) {
    return found->second;
  }
  struct stat facts = {};
  const bool is_inside = path.starts_with(root) || is_blob_of_same_cache(path, root);
  if (!is_inside || stat(path.c_str(), &facts) != 0 || !S_ISREG(facts.st_mode)) {
    refuse_outside();
  }
  return external_files_[path] = read_file(path);
}

}  // namespace kvant::core::onnx
