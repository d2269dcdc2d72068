#include "test/support/gguf_writer.h"

#include "base/error.h"
#include "tensor/scalar.h"
#include "test/support/random.h"

namespace kvant::core::testing {
namespace {

template <class T>
std::string stored(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string stored_string(std::string_view string) {
  return stored<std::uint64_t>(string.size()).append(string);
}

std::uint32_t type_number(DType dtype) {
  using enum DType;
  const std::map<DType, std::uint32_t> numbers = {
      {float32, 0}, {float16, 1}, {q4_0, 2},   {q4_1, 3},     {q5_0, 6},  {q5_1, 7},
      {q8_0, 8},    {q2_k, 10},   {q3_k, 11},  {q4_k, 12},    {q5_k, 13}, {q6_k, 14},
      {iq4_nl, 20}, {iq4_xs, 23}, {int32, 26}, {bfloat16, 30}};
  return numbers.at(dtype);
}

void align(std::string& bytes) { bytes.resize(round_up(std::ssize(bytes), 32)); }

}  // namespace

void GgufWriter::set_integer(const std::string& key, std::uint32_t number) {
  values[key] = stored(4) + stored(number);
}

void GgufWriter::set_real(const std::string& key, float number) {
  values[key] = stored(6) + stored(number);
}

void GgufWriter::set_string(const std::string& key, std::string_view string) {
  values[key] = stored(8) + stored_string(string);
}

void GgufWriter::set_strings(const std::string& key, const std::vector<std::string>& strings) {
  std::string& value = values[key] = stored(9) + stored(8) + stored<std::uint64_t>(strings.size());
  for (const std::string& string : strings) value += stored_string(string);
}

void GgufWriter::set_integers(const std::string& key, const std::vector<std::int32_t>& numbers) {
  std::string& value = values[key] = stored(9) + stored(5) + stored<std::uint64_t>(numbers.size());
  for (const std::int32_t number : numbers) value += stored(number);
}

std::string GgufWriter::bytes() const {
  std::string header = "GGUF" + stored(3) + stored<std::uint64_t>(tensors.size()) +
                       stored<std::uint64_t>(values.size());
  for (const auto& [key, value] : values) header += stored_string(key) + value;
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    header += stored_string(name) + stored(tensor.shape().rank());
    for (int axis = tensor.shape().rank(); axis-- > 0;) header += stored(tensor.shape()[axis]);
    align(data);
    header += stored(type_number(tensor.dtype())) + stored<std::uint64_t>(data.size());
    data.append(tensor.data<char>(), tensor.bytes().size());
  }
  align(header);
  return header + data;
}

GgufWriter random_language_model(const LanguageModelPlan& plan) {
  GgufWriter file;
  Random random(1);
  const std::int64_t width = plan.width;
  const std::int64_t head = width / plan.heads;
  file.set_string("general.architecture", plan.family);
  for (const auto& [key, number] :
       std::map<std::string, std::int64_t>{{"block_count", plan.blocks},
                                           {"context_length", 2048},
                                           {"embedding_length", width},
                                           {"feed_forward_length", plan.hidden_width},
                                           {"attention.head_count", plan.heads},
                                           {"attention.head_count_kv", plan.key_heads}})
    file.set_integer(plan.family + "." + key, static_cast<std::uint32_t>(number));
  file.set_real(plan.family + ".attention.layer_norm_rms_epsilon", 1e-5F);
  const auto matrix = [&](const std::string& name, std::int64_t rows, std::int64_t terms) {
    file.tensors[name + ".weight"] = random.tensor(plan.weights, {rows, terms}, 1);
  };
  const auto vector = [&](const std::string& name, std::int64_t length) {
    file.tensors[name] = random.tensor(DType::float32, {length});
  };
  matrix("token_embd", plan.vocabulary, width);
  vector("output_norm.weight", width);
  const bool is_gemma = plan.family == "gemma3";
  for (int block = 0; block < plan.blocks; ++block) {
    const std::string start = text("blk.", block, ".");
    for (const char* name : {"attn_q", "attn_output"}) matrix(start + name, width, width);
    for (const char* name : {"ffn_gate", "ffn_up"}) matrix(start + name, plan.hidden_width, width);
    matrix(start + "ffn_down", width, plan.hidden_width);
    for (const char* name : {"attn_k", "attn_v"})
      matrix(start + name, plan.key_heads * head, width);
    for (const char* name : {"attn_norm", "ffn_norm"}) vector(start + name + ".weight", width);
    if (plan.family == "qwen2") vector(start + "attn_q.bias", width);
    if (!is_gemma && plan.family != "qwen3") continue;
    for (const char* name : {"attn_q_norm", "attn_k_norm"}) vector(start + name + ".weight", head);
    if (!is_gemma) continue;
    for (const char* name : {"post_attention_norm", "post_ffw_norm"})
      vector(start + name + ".weight", width);
  }
  if (is_gemma) {
    file.set_integer("gemma3.attention.sliding_window", 20);
    file.set_integer("gemma3.attention.sliding_window_pattern", 2);
  }
  return file;
}

GgufWriter random_chat_model() {
  std::vector<std::string> tokens;
  for (int byte = 0, spare = 256; byte < 256; ++byte) {
    const int point =
        (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad) ? byte : spare++;
    tokens.push_back(point < 0x80 ? std::string{static_cast<char>(point)}
                                  : std::string{static_cast<char>(0xc0 | point >> 6),
                                                static_cast<char>(0x80 | (point & 63))});
  }
  tokens.insert(tokens.end(), {"he", "the", "\u0120the", "<think>", "<|im_start|>", "<|im_end|>"});
  std::vector<std::int32_t> types(tokens.size() - 3, 1);
  types.insert(types.end(), {4, 3, 3});
  GgufWriter file = random_language_model({.blocks = 1, .vocabulary = std::ssize(tokens)});
  file.set_string("tokenizer.ggml.model", "gpt2");
  file.set_string("tokenizer.ggml.pre", "qwen2");
  file.set_strings("tokenizer.ggml.tokens", tokens);
  file.set_integers("tokenizer.ggml.token_type", types);
  file.set_strings("tokenizer.ggml.merges", {"h e", "t he", "\u0120 the"});
  file.set_string("tokenizer.chat_template",
                  "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
                  "{% endfor %}<|im_start|>assistant\n\n");
  return file;
}

}  // namespace kvant::core::testing
