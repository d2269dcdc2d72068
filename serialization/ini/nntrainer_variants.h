#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "tensor/dtype.h"
#include "tensor/shape.h"

// NNTrainer has changed its files twice and left no mark in them. Mostly the length of such a file
// does not add up. Where it does, only the values can tell.
namespace kvant::core::ini {

// For messages about a length that does not add up.
inline constexpr std::string_view nntrainer_variants =
    "Two variants of NNTrainer's files have no mark and cannot be read: before September 2025 "
    "fully connected biases were quantized, and since then QINT4 scales take two bytes";

struct SavedTensor {
  DType dtype;
  Shape shape;
  DType earlier_dtype;  // before September 2025
};

// `file` holds `tensors` in the layout that Kvant reads. Fails if it fits a variant too, and its
// values speak for that. `may_follow` says whether some bytes may come after the tensors.
void refuse_nntrainer_variants(std::string_view file, const std::vector<SavedTensor>& tensors,
                               const std::function<bool(std::string_view)>& may_follow);

}  // namespace kvant::core::ini
