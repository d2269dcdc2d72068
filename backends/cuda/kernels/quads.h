#pragma once

#include "backends/cuda/kernels/coding.h"
#include "backends/cuda/kernels/indexing.h"
#include "backends/cuda/kernels/threads.h"
#include "tensor/elements.h"

// Reads and writes elements of any type: bytes and floats four at a time, the rest one by one.
namespace kvant::core::cuda {

template <class T>
struct alignas(4 * sizeof(T)) Quad {
  T at[4];

  // Returns the first element and appends `last`. A rolled loop can so go through the elements
  // with no variable index, which would take them out of registers.
  KVANT_DEVICE T rotate(T last = T{}) {
    const T first = at[0];
    at[0] = at[1];
    at[1] = at[2];
    at[2] = at[3];
    at[3] = last;
    return first;
  }
};

template <class Make>
KVANT_DEVICE auto quad_of(const Make& make) {
  return Quad<decltype(make(0))>{{make(0), make(1), make(2), make(3)}};
}

KVANT_DEVICE std::int32_t signed_byte(std::uint32_t word, int index) {
  return static_cast<std::int8_t>(word >> 8 * index);
}

// Places past the run's length hold zeros.
KVANT_DEVICE std::uint32_t load_bytes(const void* data, const Run& run) {
  const auto* bytes = static_cast<const std::uint8_t*>(data) + run.first;
  if (run.is_vector()) return load_aligned<std::uint32_t>(bytes);
  std::uint32_t word = 0;
  KVANT_UNROLLED
  for (int i = 0; i < 4; ++i) {
    if (i < run.length) word |= std::uint32_t{bytes[std::size_t{run.step} * i]} << 8 * i;
  }
  return word;
}

KVANT_DEVICE std::uint32_t low_bytes(const Quad<std::int32_t>& codes) {
  const auto pair = [&](int i) { return pick_bytes(codes.at[i], codes.at[i + 1], 0x40); };
  return pick_bytes(pair(0), pair(2), 0x5410);
}

KVANT_DEVICE void store_bytes(void* data, const Run& run, std::uint32_t word) {
  auto* bytes = static_cast<std::uint8_t*>(data) + run.first;
  if (run.is_vector()) return store_aligned(bytes, word);
  KVANT_UNROLLED
  for (int i = 0; i < 4; ++i) {
    if (i < run.length) bytes[i] = static_cast<std::uint8_t>(word >> 8 * i);
  }
}

KVANT_DEVICE void store_bytes(void* data, const Run& run, const Quad<std::int32_t>& codes) {
  store_bytes(data, run, low_bytes(codes));
}

template <class Load>
KVANT_DEVICE auto load_each(const Run& run, const Load& load) {
  using Element = decltype(load(0U));
  Quad<Element> quad{};
  KVANT_ROLLED
  for (int i = 0; i < 4; ++i)
    quad.rotate(i < run.length ? load(run.first + i * run.step) : Element{});
  return quad;
}

template <class T, class Store>
KVANT_DEVICE void store_each(const Run& run, Quad<T> quad, const Store& store) {
  KVANT_ROLLED
  for (int i = 0; i < run.length; ++i) store(run.first + i, quad.rotate());
}

// For codes of 8 or 16 bits.
KVANT_DEVICE std::int32_t load_code(DType dtype, const void* data, std::uint32_t index) {
  return static_cast<std::int32_t>(load_integer(dtype, data, index));
}

KVANT_DEVICE Quad<std::int32_t> load_codes(const Coding& coding, const void* data, const Run& run) {
  if (!coding.is_bytes()) {
    return load_each(run, [&](std::uint32_t i) { return load_code(coding.dtype, data, i); });
  }
  const std::uint32_t word = load_bytes(data, run);
  const std::int32_t mask = coding.dtype == DType::uint8 ? 255 : -1;
  return quad_of([&](int i) { return signed_byte(word, i) & mask; });
}

KVANT_DEVICE float load_real(const Coding& coding, const void* data, std::uint32_t index) {
  if (coding.dtype == DType::float32) return static_cast<const float*>(data)[index];
  if (coding.is_bytes()) return coding.dequantizer()(load_code(coding.dtype, data, index));
  return coding.is_float ? load_float(DType::float16, data, index)
                         : coding.dequantizer()(load_integer(coding.dtype, data, index));
}

KVANT_DEVICE Quad<float> load_floats(const Coding& coding, const void* data, const Run& run) {
  if (coding.is_bytes()) {
    const Quad<std::int32_t> codes = load_codes(coding, data, run);
    return quad_of([&](int i) { return coding.dequantizer()(codes.at[i]); });
  }
  if (coding.dtype == DType::float32 && run.is_vector()) {
    return load_aligned<Quad<float>>(static_cast<const float*>(data) + run.first);
  }
  return load_each(run, [&](std::uint32_t i) { return load_real(coding, data, i); });
}

// Steps of the scale are rounded to codes; a float output takes them as they are.
KVANT_DEVICE void store_step(const Coding& coding, void* data, std::uint32_t index, float steps) {
  if (coding.is_float) return store_float(coding.dtype, data, index, steps);
  store_integer(coding.dtype, data, index,
                coding.is_narrow ? coding.narrow(steps) : coding.quantize.rounding(steps));
}

KVANT_DEVICE void store_steps(const Coding& coding, void* data, const Run& run,
                              const Quad<float>& steps) {
  if (coding.is_bytes()) {
    store_bytes(data, run, quad_of([&](int i) { return coding.narrow(steps.at[i]); }));
  } else if (coding.dtype == DType::float32 && run.is_vector()) {
    store_aligned(static_cast<float*>(data) + run.first, steps);
  } else {
    store_each(run, steps, [&](std::uint32_t i, float x) { store_step(coding, data, i, x); });
  }
}

KVANT_DEVICE void store_real(const Coding& coding, void* data, std::uint32_t index, float real) {
  store_step(coding, data, index, coding.is_float ? real : real / coding.quantize.scale);
}

KVANT_DEVICE void store_floats(const Coding& coding, void* data, const Run& run,
                               Quad<float> floats) {
  if (!coding.is_float)
    floats = quad_of([&](int i) { return floats.at[i] / coding.quantize.scale; });
  store_steps(coding, data, run, floats);
}

}  // namespace kvant::core::cuda
