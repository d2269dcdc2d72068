#include "tensor/dtype.h"

#include <array>

#include "tensor/block_types.h"

namespace kvant::core {
namespace {

struct DTypeFacts {
  std::string_view name;
  int bits;
  std::int64_t lowest;
  std::int64_t highest;
};

constexpr std::array<DTypeFacts, 27> dtype_facts = {{
    {"float32", 32, 0, 0},
    {"float16", 16, 0, 0},
    {"int8", 8, INT8_MIN, INT8_MAX},
    {"uint8", 8, 0, UINT8_MAX},
    {"int16", 16, INT16_MIN, INT16_MAX},
    {"uint16", 16, 0, UINT16_MAX},
    {"int32", 32, INT32_MIN, INT32_MAX},
    {"int64", 64, INT64_MIN, INT64_MAX},
    {"int4", 4, -8, 7},
    {"uint4", 4, 0, 15},
    {"bool", 8, 0, 1},
    {"float64", 64, 0, 0},
    {"bfloat16", 16, 0, 0},
    {"uint32", 32, 0, UINT32_MAX},
    {"uint64", 64, 0, INT64_MAX},
    {"q4_0", 4, 0, 0},
    {"q4_1", 4, 0, 0},
    {"q5_0", 5, 0, 0},
    {"q5_1", 5, 0, 0},
    {"q8_0", 8, 0, 0},
    {"q2_k", 2, 0, 0},
    {"q3_k", 3, 0, 0},
    {"q4_k", 4, 0, 0},
    {"q5_k", 5, 0, 0},
    {"q6_k", 6, 0, 0},
    {"iq4_nl", 4, 0, 0},
    {"iq4_xs", 4, 0, 0},
}};

const DTypeFacts& facts_of(DType dtype) { return dtype_facts[static_cast<std::size_t>(dtype)]; }

}  // namespace

std::string to_text(DType dtype) { return std::string(facts_of(dtype).name); }

std::optional<DType> dtype_named(std::string_view name) {
  for (std::size_t i = 0; i < dtype_facts.size(); ++i) {
    if (dtype_facts[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

int bits_of(DType dtype) { return facts_of(dtype).bits; }

std::int64_t storage_bytes(DType dtype, std::int64_t count) {
  if (!is_block(dtype)) return (count * bits_of(dtype) + 7) / 8;
  const BlockType& type = block_type(dtype);
  return divide_up(count, type.form.terms) * type.bytes;
}

std::int64_t lowest_code(DType dtype) { return facts_of(dtype).lowest; }
std::int64_t highest_code(DType dtype) { return facts_of(dtype).highest; }

}  // namespace kvant::core
