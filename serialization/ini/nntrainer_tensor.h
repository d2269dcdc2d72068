#pragma once

#include <string_view>

#include "tensor/quantized_tensor.h"

// One tensor as NNTrainer saves it, with no mark of its type or shape:
//
//   float32:  the data
//   codes:    u16 scheme | codes | f32 scales | u32 zero points (unsigned types only)
namespace kvant::core::ini {

// The type that NNTrainer calls `name`, such as QINT8.
DType nntrainer_type_named(std::string_view name);

// Reads the tensor at `offset` and moves that past it. A shape is N:C:H:W, aligned to the right.
QuantizedTensor read_nntrainer_tensor(const Bytes& file, std::size_t& offset, DType dtype,
                                      const Shape& shape);
// The same for a file that holds nothing else.
QuantizedTensor read_nntrainer_tensor(const Bytes& file, DType dtype, const Shape& shape);

Bytes write_nntrainer_tensor(const QuantizedTensor& tensor);

// For messages about a length that does not add up.
inline constexpr std::string_view nntrainer_variants =
    "Two variants of NNTrainer's files have no mark and cannot be read: before September 2025 "
    "fully connected biases were quantized, and since then QINT4 scales take two bytes";

}  // namespace kvant::core::ini
