#include <algorithm>

#include "serialization/gguf/decoder_builder.h"
#include "serialization/gguf/gguf_importer.h"
#include "tensor/math.h"

namespace kvant::core::gguf {
namespace {

using Pairs = DecoderBuilder::Pairs;

// Biases, as Qwen 2 has, are taken wherever the file has them.
ValueId pre_norm_decoder(DecoderBuilder& b, Pairs pairs, bool norms_heads) {
  ValueId x = b.embed();
  const auto rotation = b.rotation(pairs);
  for (std::int64_t block = 0; block < b.blocks; ++block) {
    b.enter_block(block);
    auto heads = b.project_heads(b.rms_norm(x, "attn_norm"));
    if (norms_heads) {
      heads.queries = b.rms_norm(heads.queries, "attn_q_norm");
      heads.keys = b.rms_norm(heads.keys, "attn_k_norm");
    }
    x = b.add_residual(x, b.attend(heads, rotation));
    x = b.add_residual(x, b.gated_feed_forward(b.rms_norm(x, "ffn_norm"), UnaryOp::silu));
  }
  return b.logits_of(x);
}

ValueId llama(DecoderBuilder& b) { return pre_norm_decoder(b, Pairs::neighbours, false); }
ValueId qwen2(DecoderBuilder& b) { return pre_norm_decoder(b, Pairs::halves, false); }
ValueId qwen3(DecoderBuilder& b) { return pre_norm_decoder(b, Pairs::halves, true); }

// The pattern is a flag for each block, or how often a block sees all keys.
bool slides(const DecoderBuilder& b, std::int64_t block) {
  constexpr const char* key = "attention.sliding_window_pattern";
  const std::string_view flags = b.word(key);
  if (b.blocks > 1 && std::ssize(flags) == 2 * b.blocks - 1 && flags[1] == ' ')
    return flags[2 * block] != '0';
  const std::int64_t period = b.size(key, 6, 0);
  return period == 0 || block % period < period - 1;
}

ValueId gemma3(DecoderBuilder& b) {
  // No key says so, but the 27B model, which alone has 62 blocks, was trained with this scale.
  if (b.blocks == 62)
    b.attention_scale = 1 / math::sqrt(static_cast<float>(b.width) / static_cast<float>(b.heads));
  const std::int64_t window = b.size("attention.sliding_window", 0, 0);
  ValueId x = b.times(b.embed(), math::sqrt(static_cast<float>(b.width)));
  const auto global = b.rotation(Pairs::halves);
  const auto local = b.rotation(Pairs::halves, b.real("rope.freq_base_swa", 10000.0F, 1.001F));
  for (std::int64_t block = 0; block < b.blocks; ++block) {
    b.enter_block(block);
    auto heads = b.project_heads(b.rms_norm(x, "attn_norm"));
    heads.queries = b.rms_norm(heads.queries, "attn_q_norm");
    heads.keys = b.rms_norm(heads.keys, "attn_k_norm");
    const ValueId attended =
        window > 0 && slides(b, block) ? b.attend(heads, local, window) : b.attend(heads, global);
    x = b.add_residual(x, b.rms_norm(attended, "post_attention_norm"));
    const ValueId fed = b.gated_feed_forward(b.rms_norm(x, "ffn_norm"), UnaryOp::gelu_tanh);
    x = b.add_residual(x, b.rms_norm(fed, "post_ffw_norm"));
  }
  return b.soft_capped(b.logits_of(x), b.real("final_logit_softcapping", 0.0F, 0));
}

struct Family {
  std::string_view name;
  ValueId (*build)(DecoderBuilder&);
};
constexpr Family families[] = {
    {"llama", llama}, {"qwen2", qwen2}, {"qwen3", qwen3}, {"gemma3", gemma3}};

}  // namespace
}  // namespace kvant::core::gguf

kvant::core::EntryGraphs kvant::core::import_gguf(const Bytes& bytes) {
  using Entry = gguf::DecoderBuilder::Entry;
  gguf::GgufFile file(bytes);
  const std::string name(file.word("general.architecture"));
  const auto* family = std::ranges::find(gguf::families, name, &gguf::Family::name);
  if (family == std::end(gguf::families)) {
    fail(Fault::unsupported, "its family (general.architecture) is ", quote(name),
         " (supported: llama, qwen2, qwen3, gemma3)");
  }
  EntryGraphs entries(2);
  for (const Entry entry : {Entry::logits, Entry::step}) {
    EntryGraph& made = entries[static_cast<std::size_t>(entry)];
    made.name = entry == Entry::logits ? "logits" : "step";
    gguf::DecoderBuilder builder(made.graph, file, name, entry);
    builder.finish(family->build(builder));
  }
  entries[0].graph.metadata = std::move(file.metadata);
  return entries;
}
