#pragma once

#include <set>

#include "graph/builder.h"
#include "serialization/gguf/rotary_table.h"
#include "tensor/unary_function.h"

namespace kvant::core::gguf {

// Builds one entry of a decoder-only transformer. Hidden states are [tokens, width], and heads
// [tokens, heads, head width]. Tensors are named as within the present block, without `.weight`.
class DecoderBuilder : public GraphBuilder {
 public:
  enum class Entry : std::uint8_t {
    logits,  // of every token, from the start
    step,    // of the last token, going on from a cache
  };
  // How a head's elements pair up to be turned.
  enum class Pairs : std::uint8_t { neighbours, halves };
  struct Rotation {
    Pairs pairs;
    ValueId cosines;
    ValueId sines;
  };
  struct Heads {
    ValueId queries;
    ValueId keys;
    ValueId values;
  };

  DecoderBuilder(Graph& target, const GgufFile& source, std::string family, Entry entry);

  // Settings are named as after the family.
  std::int64_t size(const char* name, std::optional<std::int64_t> otherwise = {},
                    std::int64_t lowest = 1) const;
  float real(const char* name, std::optional<float> otherwise, float lowest) const;
  std::string_view word(const char* name) const { return file_.word(prefix_ + name); }

  ValueId embed();
  // With the file's base and scaling, or else with `own_base` and none.
  Rotation rotation(Pairs pairs, std::optional<float> own_base = {});

  void enter_block(std::int64_t block);
  ValueId rms_norm(ValueId x, const char* name);
  Heads project_heads(ValueId x);
  // Turns the queries and keys, keeps the keys and values, and gives the projected result.
  ValueId attend(const Heads& projected, const Rotation& turn, std::int64_t window = 0);
  ValueId gated_feed_forward(ValueId x, UnaryOp gate);
  // Rows that no later layer needs are dropped from `x`, as `attend` drops them from its result.
  ValueId add_residual(ValueId x, ValueId update);
  ValueId times(ValueId x, float factor);
  ValueId soft_capped(ValueId x, float cap);

  // The last norm, and the output weights or else the embedding's.
  ValueId logits_of(ValueId x);
  // Fails if the file has a tensor that nothing took.
  void finish(ValueId logits);

 private:
  const GgufFile& file_;
  std::string prefix_;

 public:
  const std::int64_t blocks;
  const std::int64_t width;
  const std::int64_t heads;
  const std::int64_t head_width;
  float attention_scale;

 private:
  void on_added(Node& node) override { node.name = block_prefix_ + layer_name_; }
  bool has(const std::string& name) const { return file_.tensors.contains(block_prefix_ + name); }
  const Tensor& take(const std::string& name, const Shape& shape);
  ValueId matrix(const std::string& name, std::int64_t rows, std::int64_t depth);
  ValueId vector(const std::string& name, std::int64_t length);
  ValueId multiply(ValueId x, ValueId weights, ValueId bias);
  ValueId linear(ValueId x, const std::string& name, std::int64_t depth, std::int64_t columns);
  ValueId last_row(ValueId x);
  bool needs_only_last_row() const { return entry_ == Entry::step && block_ == blocks - 1; }

  Entry entry_;
  std::int64_t key_heads_;
  std::int64_t vocabulary_ = 0;
  std::int64_t block_ = -1;
  std::string block_prefix_;
  std::string layer_name_;
  std::set<std::string> taken_;
  ValueId tokens_ = no_value;
  ValueId position_ = no_value;
  ValueId embedding_ = no_value;
  std::set<ValueId> heads_;  // the values that are
  bool has_dropped_rows_ = false;
};

}  // namespace kvant::core::gguf
