#pragma once

#include "base/error.h"
#include "serialization/kvant/kvant_file.h"
#include "tensor/elements.h"

// What the committed files hold. A model NAME.kvant comes with NAME.runs: the inputs and outputs of
// a few runs in a row.
namespace kvant::core::testing {

inline std::string input_key(std::size_t run, std::size_t index) { return text(run, ".in", index); }
inline std::string output_key(std::size_t run, std::size_t index) {
  return text(run, ".out", index);
}

// The content of tensors.kvant: each type in each scheme, with an odd count and a short last block.
inline NamedTensors fixture_tensors() {
  NamedTensors tensors;
  for (const DType dtype : {DType::float32, DType::float16}) {
    const Tensor reals(dtype, {3});
    for (int i = 0; i < 3; ++i) store_float(dtype, reals.data(), i, 1.5F - static_cast<float>(i));
    tensors[to_text(dtype)] = reals;
  }
  tensors["bool"] = Tensor::of_ints(DType::boolean, {2}, {1, 0});
  for (const DType dtype : {DType::int8, DType::uint8, DType::int16, DType::uint16, DType::int32,
                            DType::int64, DType::int4, DType::uint4}) {
    const Tensor codes =
        Tensor::of_ints(dtype, {1, 3}, {lowest_code(dtype), 5, highest_code(dtype)});
    tensors[to_text(dtype)] = codes;
    tensors[text(dtype, "t")] = {codes, QuantParams::per_tensor(0.1F, 7)};
    tensors[text(dtype, "a")] = {codes, QuantParams::per_axis(1, {1e-42F, -0.0F, -3}, {1, 2, 3})};
    tensors[text(dtype, "b")] = {codes, QuantParams::per_block(1, 2, {0.5F, 1e30F}, {4, 0})};
  }
  tensors["empty"] = Tensor(DType::int8, {0, 2});
  tensors["\xff\"\n\\x41\xc3\xa9"] = Tensor::of_floats({}, {2});
  return tensors;
}

}  // namespace kvant::core::testing
