#pragma once

#include <map>
#include <optional>

#include "tensor/tensor.h"

namespace kvant::core::gguf {

// Stated in docs/limits.md.
inline constexpr std::uint64_t most_keys = 1 << 16;
inline constexpr std::uint64_t most_tensors = 1 << 16;
inline constexpr std::uint64_t most_header_bytes = std::uint64_t{1} << 27;

bool looks_like_gguf(const Bytes& bytes);

// A checked GGUF file of version 2 or 3. Its large tensors share the file's bytes.
struct GgufFile {
  explicit GgufFile(const Bytes& bytes);

  // Each value as text. Numbers are decimal, with a space between those of a list, and false and
  // true are 0 and 1. A list of strings gives each as its length in bytes, a colon and its bytes.
  std::map<std::string, std::string> metadata;
  std::map<std::string, Tensor> tensors;

  // Nothing if the key is absent. A value that is not one such number is an error.
  std::optional<std::int64_t> integer(const std::string& key, std::int64_t lowest,
                                      std::int64_t highest) const;
  std::optional<float> real(const std::string& key, float lowest, float highest) const;
  std::string_view word(const std::string& key) const;  // empty if it is absent
};

}  // namespace kvant::core::gguf
