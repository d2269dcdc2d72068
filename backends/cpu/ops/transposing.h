#pragma once

#include <cstdint>

namespace kvant::core::cpu {

// Element j of line i of `to` becomes element i of line j of `from`. Strides count bytes.
struct MatrixTranspose {
  const void* from = nullptr;
  std::int64_t from_stride = 0;
  void* to = nullptr;
  std::int64_t to_stride = 0;
  std::int64_t lines = 0;  // of `to`
  std::int64_t length = 0;
  std::int64_t element_bytes = 1;
};

void transpose_matrix(const MatrixTranspose& task);

}  // namespace kvant::core::cpu
