#include "serialization/ini/nntrainer_tensor.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "serialization/files.h"
#include "serialization/ini/nntrainer_variants.h"
#include "serialization/ini/words.h"

namespace kvant::core::ini {
namespace {

struct NntrainerType {
  std::string_view name;
  DType dtype;
  int channel_axis;  // -1 is W, -2 is H
};

constexpr std::array<NntrainerType, 7> nntrainer_types = {{
    {"FP32", DType::float32, -1},
    {"QINT8", DType::int8, -1},
    {"UINT8", DType::uint8, -1},
    {"UINT16", DType::uint16, -1},
    {"QINT16", DType::int16, -2},
    {"QINT4", DType::int4, -2},
    {"UINT4", DType::uint4, -2},
}};

const NntrainerType& nntrainer_type_of(DType dtype, const Shape& shape) {
  require(shape.rank() <= 4, "the shape ", shape, " has more axes than NNTrainer's N:C:H:W");
  for (const NntrainerType& type : nntrainer_types) {
    if (type.dtype == dtype) return type;
  }
  fail(Fault::unsupported, "NNTrainer tensors of ", dtype,
       " are not supported; expected float32, or codes of 4, 8 or 16 bits");
}

// Negative if the shape is too short to have that axis, whose size is then 1.
int channel_axis_of(const NntrainerType& type, const Shape& shape) {
  return shape.rank() + type.channel_axis;
}

bool has_zero_points(DType dtype) { return lowest_code(dtype) == 0; }

// NNTrainer puts the even index in the high nibble.
Bytes with_nibbles_swapped(const Bytes& codes, std::int64_t count, bool to_file) {
  Bytes swapped = Bytes::copy_of(codes.data(), codes.size());
  auto* pairs = swapped.as<std::uint8_t>();
  for (std::size_t i = 0; i < swapped.size(); ++i) {
    pairs[i] = static_cast<std::uint8_t>(pairs[i] << 4 | pairs[i] >> 4);
  }
  if (count % 2 != 0) pairs[swapped.size() - 1] &= to_file ? 0xf0 : 0x0f;
  return swapped;
}

Bytes take_bytes(const Bytes& file, std::size_t& offset, std::int64_t size) {
  if (static_cast<std::uint64_t>(size) > file.size() - offset) {
    fail(Fault::bad_file, "the file is too short: ", size, " bytes are needed at offset ", offset,
         ", but it has ", file.size(), " in all");
  }
  const Bytes part = file.slice(offset, size);
  offset += part.size();
  return part;
}

template <class Number>
std::vector<Number> take_numbers(const Bytes& file, std::size_t& offset, std::int64_t count) {
  const Bytes bytes = take_bytes(file, offset, count * std::int64_t{sizeof(Number)});
  std::vector<Number> numbers(count);
  std::copy_n(bytes.data(), bytes.size(), reinterpret_cast<std::byte*>(numbers.data()));
  return numbers;
}

template <class Number>
void append_numbers(std::string& file, const Number* numbers, std::size_t count) {
  file.append(reinterpret_cast<const char*>(numbers), count * sizeof(Number));
}

void refuse_variants_of_one(std::string_view file, DType dtype, const Shape& shape) {
  refuse_nntrainer_variants(file, {{dtype, shape, dtype}},
                            [](std::string_view rest) { return rest.empty(); });
}

}  // namespace

std::int64_t nntrainer_channels(DType dtype, const Shape& shape) {
  const int axis = channel_axis_of(nntrainer_type_of(dtype, shape), shape);
  return axis >= 0 ? shape[axis] : 1;
}

DType nntrainer_type_named(std::string_view name) {
  Words names;
  for (const NntrainerType& type : nntrainer_types) names.push_back(type.name);
  const std::string lower = lowercase(name);
  if (lower == "fp16" || lower == "uint32") {
    fail(Fault::unsupported, "NNTrainer's type ", lower == "fp16" ? "FP16" : "UINT32",
         " is not supported; save the model as FP32, or with codes of 4, 8 or 16 bits");
  }
  return nntrainer_types[choose("type", name, names)].dtype;
}

QuantizedTensor read_nntrainer_tensor(const Bytes& file, std::size_t& offset, DType dtype,
                                      const Shape& shape) {
  const int axis = channel_axis_of(nntrainer_type_of(dtype, shape), shape);
  const std::int64_t size = divide_up(shape.count() * bits_of(dtype), 8);
  if (dtype == DType::float32) return Tensor(dtype, shape, take_bytes(file, offset, size));

  const std::uint16_t scheme = take_numbers<std::uint16_t>(file, offset, 1)[0];
  if (scheme > 1) {
    fail(Fault::unsupported, "the quantization scheme at offset ", offset - 2, " is ", scheme,
         "; expected 0 (per tensor) or 1 (per channel)");
  }
  Bytes codes = take_bytes(file, offset, size);
  if (is_4_bit(dtype)) codes = with_nibbles_swapped(codes, shape.count(), false);
  const bool per_channel = scheme == 1 && axis >= 0;
  const std::int64_t channels = per_channel ? shape[axis] : 1;
  auto scales = take_numbers<float>(file, offset, channels);
  auto zero_points = has_zero_points(dtype) ? take_numbers<std::int32_t>(file, offset, channels)
                                            : QuantParams::ZeroPoints(channels);
  return {Tensor(dtype, shape, codes),
          per_channel ? QuantParams::per_axis(axis, std::move(scales), std::move(zero_points))
                      : QuantParams::per_tensor(scales[0], zero_points[0])};
}

QuantizedTensor read_nntrainer_tensor(const Bytes& file, DType dtype, const Shape& shape) {
  const std::string_view variant =
      dtype == DType::int4 ? " (QINT4 scales of two bytes, as NNTrainer has saved them since "
                             "September 2025, cannot be read)"
                           : "";
  QuantizedTensor tensor = [&] {
    try {
      std::size_t offset = 0;
      QuantizedTensor found = read_nntrainer_tensor(file, offset, dtype, shape);
      if (offset == file.size()) return found;
      fail(Fault::bad_file, "the tensor takes ", offset, " bytes, but the file has ", file.size());
    } catch (const Error& error) {
      fail(error.fault(), "reading ", dtype, shape, ": ", error.what(), variant);
    }
  }();
  refuse_variants_of_one(as_text(file.span()), dtype, shape);
  return tensor;
}

Bytes write_nntrainer_tensor(const QuantizedTensor& tensor) {
  const Tensor& codes = tensor.codes();
  const QuantParams& params = tensor.params();
  const NntrainerType& type = nntrainer_type_of(codes.dtype(), codes.shape());
  if (codes.dtype() == DType::float32) return codes.bytes();

  const bool per_channel = params.scheme() == QuantParams::Scheme::per_axis &&
                           params.axis() == channel_axis_of(type, codes.shape());
  require(per_channel || params.is_per_tensor(), "NNTrainer's ", type.name,
          " has one scale, or one for each place along ", type.channel_axis == -1 ? "W" : "H",
          "; this tensor is ", tensor.type());
  const auto& zero_points = params.zero_points();
  require(has_zero_points(type.dtype) ||
              std::count(zero_points.begin(), zero_points.end(), 0) == std::ssize(zero_points),
          "NNTrainer's ", type.name, " has no zero points, and this tensor's are not all 0");

  const std::uint16_t scheme = per_channel ? 1 : 0;
  const Bytes data = is_4_bit(type.dtype) ? with_nibbles_swapped(codes.bytes(), codes.count(), true)
                                          : codes.bytes();
  std::string file;
  append_numbers(file, &scheme, 1);
  append_numbers(file, data.data(), data.size());
  append_numbers(file, params.scales().data(), params.scales().size());
  if (has_zero_points(type.dtype)) append_numbers(file, zero_points.data(), zero_points.size());
  try {
    refuse_variants_of_one(file, type.dtype, codes.shape());
  } catch (const Error&) {
    fail(Fault::unsupported, "in NNTrainer's format, the scales of this ", type.name,
         " tensor could not be told from the newer ones of two bytes; save it in a .kvant file");
  }
  return Bytes::copy_of(file.data(), file.size());
}

}  // namespace kvant::core::ini
