#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// Moves channels into square blocks of pixels, or back. Input: [batch, height, width, channels].
struct DepthShuffle {
  static constexpr std::string_view name = "depth_shuffle";
  static constexpr Role role = Role::copies_first;
  static constexpr bool infers_partly = true;

  bool to_space = true;
  std::int64_t block = 1;
  // The deep tensor's channels are [channel, row, column] (CRD), not [row, column, channel] (DCR).
  bool channel_major = false;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Copies copies(const Operands& operands) const;
};

// Moves items of the batch into blocks along the axes after it, or back. The long batch is
// [place in the block..., item]. Optional input 1 gives `block`.
struct BatchShuffle {
  static constexpr std::string_view name = "batch_shuffle";
  static constexpr Role role = Role::copies_first;
  static constexpr bool infers_partly = true;

  bool to_space = true;
  Ints block;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Copies copies(const Operands& operands) const;
};

}  // namespace kvant::core
