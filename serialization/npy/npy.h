#pragma once

#include "tensor/tensor.h"

// NumPy's file of one array.
namespace kvant::core {

struct NpyHeader {
  DType dtype = DType::float32;
  Shape shape;
  bool big_endian = false;
  bool fortran_order = false;
  std::size_t data_offset = 0;
};

bool looks_like_npy(const Bytes& bytes);
// Needs only the start of the file.
NpyHeader parse_npy_header(std::string_view start);
// Takes either byte order and either element order. The tensor may share `bytes`.
Tensor parse_npy(const Bytes& bytes);

Tensor load_npy(const std::string& path);

// A file is this header, and then the bytes of `as_npy_stores`. NumPy has no 4-bit types, so those
// are written as int8 or uint8.
std::string npy_header_for(DType dtype, const Ints& dims);
Tensor as_npy_stores(const Tensor& tensor);

}  // namespace kvant::core
