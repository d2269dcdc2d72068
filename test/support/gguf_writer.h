#pragma once

#include <map>

#include "tensor/tensor.h"

namespace kvant::core::testing {

struct GgufWriter {
  std::map<std::string, std::string> values;  // each as in the file, with its type in front
  std::map<std::string, Tensor> tensors;

  void set_integer(const std::string& key, std::uint32_t number);
  void set_real(const std::string& key, float number);
  void set_string(const std::string& key, std::string_view string);
  void set_strings(const std::string& key, const std::vector<std::string>& strings);
  void set_integers(const std::string& key, const std::vector<std::int32_t>& numbers);
  std::string bytes() const;
};

struct LanguageModelPlan {
  std::string family = "llama";
  DType weights = DType::q4_0;
  std::int64_t width = 32;
  std::int64_t blocks = 2;
  std::int64_t vocabulary = 40;
  std::int64_t heads = 4;
  std::int64_t key_heads = 2;
  std::int64_t hidden_width = width;
};

// With random weights, and no tokenizer.
GgufWriter random_language_model(const LanguageModelPlan& plan = {});
// One with a token for each byte, a few merges, and a chat format.
GgufWriter random_chat_model();

}  // namespace kvant::core::testing
