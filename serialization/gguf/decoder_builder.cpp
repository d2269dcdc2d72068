#include "serialization/gguf/decoder_builder.h"

#include <utility>

#include "layers/math/binary.h"
#include "layers/math/unary.h"
#include "layers/nn/block_matmul.h"
#include "layers/nn/matmul.h"
#include "layers/nn/normalization.h"
#include "layers/nn/paged_attention.h"
#include "layers/nn/rotary_embedding.h"
#include "layers/quant/convert.h"
#include "layers/shape/gather.h"
#include "layers/shape/reshape.h"
#include "layers/shape/shape_of.h"
#include "layers/shape/slice.h"

namespace kvant::core::gguf {
namespace {

constexpr std::int64_t largest_setting = 1 << 20;

template <class Number>
Number given_or(std::optional<Number> given, std::optional<Number> otherwise,
                const std::string& key) {
  if (given) return *given;
  if (!otherwise) fail(Fault::bad_file, "the key ", quote(key), " is missing");
  return *otherwise;
}

}  // namespace

DecoderBuilder::DecoderBuilder(Graph& target, const GgufFile& source, std::string family,
                               Entry entry)
    : GraphBuilder(target, {}),
      file_(source),
      prefix_(std::move(family) + "."),
      blocks(size("block_count")),
      width(size("embedding_length")),
      heads(size("attention.head_count")),
      head_width(size("attention.key_length", max<std::int64_t>(width / heads, 1))),
      attention_scale(1 / math::sqrt(static_cast<float>(head_width))),
      entry_(entry),
      key_heads_(size("attention.head_count_kv", heads)) {
  if (size("expert_count", 0, 0) > 0) fail(Fault::unsupported, "it is a mixture of experts");
  if (size("attention.causal", 1, 0) == 0) fail(Fault::unsupported, "its attention is not causal");
  if (size("attention.value_length", head_width) != head_width)
    fail(Fault::unsupported, "its keys and values differ in length");
  tokens_ = graph.add_input("tokens", DType::int64, {1, dynamic_size});
  graph.inputs.back().dim_names = {"", "tokens"};
  if (entry == Entry::step) position_ = graph.add_input("position", DType::int64, {1});
  graph.add_output("logits", no_value);
}

std::int64_t DecoderBuilder::size(const char* name, std::optional<std::int64_t> otherwise,
                                  std::int64_t lowest) const {
  return given_or(file_.integer(prefix_ + name, lowest, largest_setting), otherwise,
                  prefix_ + name);
}

float DecoderBuilder::real(const char* name, std::optional<float> otherwise, float lowest) const {
  return given_or(file_.real(prefix_ + name, lowest, 1e30F), otherwise, prefix_ + name);
}

const Tensor& DecoderBuilder::take(const std::string& name, const Shape& shape) {
  const auto found = file_.tensors.find(block_prefix_ + name);
  if (found == file_.tensors.end())
    fail(Fault::bad_file, "the tensor ", quote(block_prefix_ + name), " is missing");
  const Tensor& tensor = found->second;
  if (!may_be_equal(tensor.shape(), shape) || tensor.count() == 0 || is_integer(tensor.dtype())) {
    fail(Fault::bad_file, "the tensor ", quote(found->first), " is ", tensor.dtype(),
         tensor.shape(), "; by the file's settings it is floats or blocks of ", shape);
  }
  taken_.insert(found->first);
  return tensor;
}

ValueId DecoderBuilder::matrix(const std::string& name, std::int64_t rows, std::int64_t depth) {
  return constant(take(name, Shape::partial({rows, depth})), block_prefix_ + name);
}

ValueId DecoderBuilder::vector(const std::string& name, std::int64_t length) {
  const Tensor& stored = take(name, {length});
  return constant(stored.dtype() == DType::float32 ? stored : dequantize(stored),
                  block_prefix_ + name);
}

ValueId DecoderBuilder::embed() {
  layer_name_ = "token_embd";
  embedding_ = matrix("token_embd.weight", unknown_size, width);
  vocabulary_ = graph[embedding_].shape[0];
  const ValueId ids = add(Reshape{Reshape::Mode::squeeze, {0}}, {tokens_});
  return add(Gather{.wraps = false}, {embedding_, ids}, DType::float32);
}

DecoderBuilder::Rotation DecoderBuilder::rotation(Pairs pairs, std::optional<float> own_base) {
  layer_name_ = "rope";
  const std::int64_t turned = size("rope.dimension_count", head_width);
  if (turned % 2 != 0 || turned > head_width)
    fail(Fault::bad_file, "it turns ", turned, " elements of heads of ", head_width);
  RotaryTable table(turned, own_base ? *own_base : real("rope.freq_base", 10000.0F, 1.001F));
  if (!own_base) table.apply_scaling(file_, prefix_);
  // Llama 3 slows each pair by a factor of its own.
  if (has("rope_freqs.weight")) {
    const std::vector<float> factors = take("rope_freqs.weight", {turned / 2}).to_floats();
    for (std::size_t i = 0; i < factors.size(); ++i) table.frequencies[i] /= factors[i];
  }
  const auto number = [&](std::int64_t value) {
    return constant(Tensor::of_ints(DType::int64, {}, {value}));
  };
  const ValueId count = add(ShapeOf{ShapeOf::Result::count}, {tokens_});
  ValueId places = add(Range{}, {number(0), count, number(1)});
  if (position_ != no_value) places = add(Binary{BinaryOp::add}, {places, position_});
  places = add(Reshape{Reshape::Mode::unsqueeze, {1, 2}}, {add(Cast{}, {places}, DType::float32)});
  const ValueId angles =
      add(Binary{BinaryOp::multiply},
          {places, constant(Tensor::of_floats({turned / 2}, table.frequencies))});
  return {pairs, times(add(Unary{{UnaryOp::cos}}, {angles}), table.gain),
          times(add(Unary{{UnaryOp::sin}}, {angles}), table.gain)};
}

void DecoderBuilder::enter_block(std::int64_t block) {
  block_ = block;
  block_prefix_ = text("blk.", block, ".");
}

ValueId DecoderBuilder::rms_norm(ValueId x, const char* name) {
  layer_name_ = name;
  const Normalization norm{.kind = Normalization::Kind::rms,
                           .epsilon = real("attention.layer_norm_rms_epsilon", {}, 0)};
  return add(norm, {x, vector(layer_name_ + ".weight", heads_.contains(x) ? head_width : width)});
}

ValueId DecoderBuilder::multiply(ValueId x, ValueId weights, ValueId bias) {
  return is_block(graph[weights].dtype) ? add(BlockMatMul{}, {x, weights, bias})
                                        : add(MatMul{.transpose_right = true}, {x, weights, bias});
}

ValueId DecoderBuilder::linear(ValueId x, const std::string& name, std::int64_t depth,
                               std::int64_t columns) {
  layer_name_ = name;
  const ValueId weights = matrix(name + ".weight", columns, depth);
  return multiply(x, weights, has(name + ".bias") ? vector(name + ".bias", columns) : no_value);
}

DecoderBuilder::Heads DecoderBuilder::project_heads(ValueId x) {
  const auto project = [&](const char* name, std::int64_t count) {
    const ValueId flat = linear(x, name, width, count * head_width);
    return *heads_
                .insert(add(Reshape{Reshape::Mode::sizes_or_same, {0, count, head_width}}, {flat}))
                .first;
  };
  return {project("attn_q", heads), project("attn_k", key_heads_), project("attn_v", key_heads_)};
}

ValueId DecoderBuilder::attend(const Heads& projected, const Rotation& turn, std::int64_t window) {
  layer_name_ = "attn";
  const RotaryEmbedding rotary{.interleaved = turn.pairs == Pairs::neighbours};
  const ValueId queries = add(rotary, {projected.queries, turn.cosines, turn.sines});
  const ValueId keys = add(rotary, {projected.keys, turn.cosines, turn.sines});
  ValueId cache = no_value;
  if (entry_ == Entry::step) {
    const PageLayout layout{key_heads_, head_width};
    const ValueId past =
        graph.add_input(text("past.", block_), DType::float16,
                        {dynamic_size, key_heads_, layout.rows(), PageLayout::tokens});
    graph.inputs.back().dim_names = {"pages", "", "", ""};
    cache = add(AppendPages{}, {past, keys, projected.values, position_});
    graph.add_output(text("present.", block_), cache);
  } else {
    cache = add(AppendPages{.starts_empty = true}, {keys, projected.values}, DType::float16);
  }
  ValueId mixed = add(PagedAttention{attention_scale, window}, {queries, cache, position_});
  mixed = add(Reshape{Reshape::Mode::sizes_or_same, {0, heads * head_width}}, {mixed});
  return linear(needs_only_last_row() ? last_row(mixed) : mixed, "attn_output", heads * head_width,
                width);
}

ValueId DecoderBuilder::gated_feed_forward(ValueId x, UnaryOp gate) {
  const std::int64_t inner = size("feed_forward_length");
  const ValueId opening = add(Unary{{gate}}, {linear(x, "ffn_gate", width, inner)});
  const ValueId gated =
      add(Binary{BinaryOp::multiply}, {opening, linear(x, "ffn_up", width, inner)});
  return linear(gated, "ffn_down", inner, width);
}

ValueId DecoderBuilder::last_row(ValueId x) {
  return add(Slice{.starts = {-1}, .ends = {INT32_MAX}}, {x});
}

ValueId DecoderBuilder::add_residual(ValueId x, ValueId update) {
  layer_name_ += ".residual";
  if (needs_only_last_row() && !std::exchange(has_dropped_rows_, true)) x = last_row(x);
  return add(Binary{BinaryOp::add}, {x, update});
}

ValueId DecoderBuilder::times(ValueId x, float factor) {
  return factor == 1 ? x : add(Binary{BinaryOp::multiply}, {x, scalar(factor)});
}

ValueId DecoderBuilder::soft_capped(ValueId x, float cap) {
  if (cap == 0) return x;
  // A quotient, since lowering would fold a factor into the weights.
  return times(add(Unary{{UnaryOp::tanh}}, {add(Binary{BinaryOp::divide}, {x, scalar(cap)})}), cap);
}

ValueId DecoderBuilder::logits_of(ValueId x) {
  block_prefix_.clear();
  x = rms_norm(x, "output_norm");
  if (has("output.weight")) return linear(x, "output", width, vocabulary_);
  layer_name_ = "output";
  return multiply(x, embedding_, no_value);
}

void DecoderBuilder::finish(ValueId logits) {
  for (const auto& [name, tensor] : file_.tensors) {
    if (!taken_.contains(name))
      fail(Fault::unsupported, "the tensor ", quote(name),
           " has no place in a model of its family");
  }
  Port& port = graph.outputs[0];
  port.value = add(Reshape{Reshape::Mode::unsqueeze, {0}}, {logits});
  port.dims = {1, entry_ == Entry::step ? 1 : dynamic_size, vocabulary_};
  port.dim_names = {"", entry_ == Entry::step ? "" : "tokens", ""};
}

}  // namespace kvant::core::gguf
