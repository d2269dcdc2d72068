#pragma once

#include <map>

#include "serialization/files.h"
#include "serialization/json.h"
#include "serialization/kvant/json_tree.h"
#include "tensor/tensor.h"

// The safetensors container: eight bytes of length, a JSON header, and the entries' bytes.
namespace kvant::core {

using SafetensorsEntries = std::map<std::string, Tensor>;

inline constexpr std::string_view safetensors_metadata_key = "__metadata__";

class SafetensorsReader {
 public:
  explicit SafetensorsReader(const Bytes& file);

  std::string_view header_text() const { return header_text_; }
  const Bytes& data() const { return data_; }
  const std::map<std::string, std::string>& metadata() const { return metadata_; }
  // They must cover the data exactly, and share its bytes. One of a type that tensors lack is an
  // error, unless `left_out` is there to take its name and type.
  SafetensorsEntries entries(std::map<std::string, std::string>* left_out = nullptr) const;

 private:
  Bytes data_;  // keeps `header_text_` alive too
  std::string_view header_text_;
  JsonTree header_;
  std::map<std::string, std::string> metadata_;
};

// Orders entries so that each is aligned with no gaps. They must outlive it.
class SafetensorsLayout {
 public:
  explicit SafetensorsLayout(const SafetensorsEntries& entries);

  const ByteSpans& data() const { return data_; }
  // All that precedes the data, length included. The metadata comes first, in the given order.
  std::string header(const Json& metadata) const;

 private:
  Json descriptions_ = Json::object();
  ByteSpans data_;
};

}  // namespace kvant::core
