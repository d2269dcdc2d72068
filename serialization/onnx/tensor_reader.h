#pragma once

#include <map>
#include <string>

#include "layers/quant/round_float.h"
#include "serialization/onnx/messages.h"
#include "tensor/tensor.h"

namespace kvant::core::onnx {

// The type that ONNX numbers so. Fails as unsupported for one that Kvant lacks.
DType stored_type(std::int64_t number);
// The same, but narrower floats are computed as float32, and 2-bit integers in 4 bits.
DType computed_type(std::int64_t number);

// Which of ONNX's types a float32 stands for; or that an int4 or uint4 stands for one of two bits.
enum class FloatType : std::uint8_t {
  float32,
  float16,
  bfloat16,
  float64,
  two_bits,
  e4m3fn,  // from here on, as in `RoundFloat::Format`
  e4m3fnuz,
  e5m2,
  e5m2fnuz,
  e2m1
};
// Nothing for a type that is no float of 8 bits or fewer.
std::optional<RoundFloat::Format> small_format(FloatType type);
FloatType float_type(std::int64_t number);

struct StoredTensor {
  Tensor values;  // of its computed type
  FloatType type = FloatType::float32;
};

// Makes tensors from their messages, sharing the file's bytes where it can.
class TensorReader {
 public:
  TensorReader(Bytes file, std::string folder)
      : file_(std::move(file)), folder_(std::move(folder)) {}

  StoredTensor read(std::string_view message);

 private:
  Bytes external_bytes(const Entries& entries, std::uint64_t usual_length);
  const Bytes& external_file(std::string_view location);

  Bytes file_;
  std::string folder_;
  std::map<std::string, Bytes> external_files_;
};

}  // namespace kvant::core::onnx
