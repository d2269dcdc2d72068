#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kvant::core {

// 4-bit values are packed over the whole tensor, low nibble first. A boolean is one byte, 0 or 1.
enum class DType : std::uint8_t {
  float32,
  float16,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  int64,
  int4,
  uint4,
  boolean,
  float64,
  bfloat16,
  uint32,
  uint64,
  // GGUF's block types, whose bytes hold scales as well as codes: see block_types.h.
  q4_0,
  q4_1,
  q5_0,
  q5_1,
  q8_0,
  q2_k,
  q3_k,
  q4_k,
  q5_k,
  q6_k,
  iq4_nl,
  iq4_xs,
};

std::string to_text(DType dtype);
std::optional<DType> dtype_named(std::string_view name);

int bits_of(DType dtype);  // of a block type, those of its codes
std::int64_t storage_bytes(DType dtype, std::int64_t count);
inline std::size_t bytes_of(DType dtype, std::int64_t count = 1) {
  return static_cast<std::size_t>(storage_bytes(dtype, count));
}

// The range of an integer or boolean type, as far as int64 reaches.
std::int64_t lowest_code(DType dtype);
std::int64_t highest_code(DType dtype);

[[gnu::always_inline]] constexpr bool is_float(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float16 || dtype == DType::float64 ||
         dtype == DType::bfloat16;
}
// Only constants have these, and only where a layer's `Traits::block_input` allows it.
constexpr bool is_block(DType dtype) { return dtype >= DType::q4_0; }
constexpr bool is_integer(DType dtype) {
  return !is_float(dtype) && dtype != DType::boolean && !is_block(dtype);
}
constexpr bool is_8_bit(DType dtype) { return dtype == DType::int8 || dtype == DType::uint8; }
constexpr bool is_16_bit(DType dtype) { return dtype == DType::int16 || dtype == DType::uint16; }
constexpr bool is_4_bit(DType dtype) { return dtype == DType::int4 || dtype == DType::uint4; }
// Never codes, and mostly left to the reference kernels.
constexpr bool is_rare(DType dtype) { return dtype >= DType::float64; }

}  // namespace kvant::core
