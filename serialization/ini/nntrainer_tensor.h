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

// How many scales a tensor has if it has one for each channel.
std::int64_t nntrainer_channels(DType dtype, const Shape& shape);

// Reads the tensor at `offset` and moves that past it. A shape is N:C:H:W, aligned to the right.
// Once the whole file is read, it must pass `refuse_nntrainer_variants`.
QuantizedTensor read_nntrainer_tensor(const Bytes& file, std::size_t& offset, DType dtype,
                                      const Shape& shape);
// The same for a file that holds nothing else, with that check.
QuantizedTensor read_nntrainer_tensor(const Bytes& file, DType dtype, const Shape& shape);

Bytes write_nntrainer_tensor(const QuantizedTensor& tensor);

}  // namespace kvant::core::ini
