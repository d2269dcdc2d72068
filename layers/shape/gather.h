#pragma once

#include "layers/core/layer.h"

// Inputs: a table, and plain integer indexes. A negative index counts from the end if the layer
// `wraps`; one outside its axis fails the run. The table and the output may differ in encoding:
// only the elements that are picked are converted, so an embedding table can stay quantized in any
// scheme.
namespace kvant::core {

// Replaces `axis` of the table by the indexes' axes. The first `batch_dims` axes are shared.
struct Gather {
  static constexpr std::string_view name = "gather";
  static constexpr Role role = Role::computes;
  static constexpr bool infers_partly = true;

  std::int64_t axis = 0;
  std::int64_t batch_dims = 0;
  bool wraps = true;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  static Traits traits() { return {.keeps_range = true, .looks_up = true, .block_input = 0}; }
};

// Each row of the indexes is a place along the table's first axes after `batch_dims`.
struct GatherNd {
  static constexpr std::string_view name = "gather_nd";
  static constexpr Role role = Role::computes;
  static constexpr bool infers_partly = true;

  std::int64_t batch_dims = 0;
  bool wraps = true;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  static Traits traits() { return {.looks_up = true}; }
};

// The output has the indexes' shape; each index replaces its own place along `axis`.
struct GatherElements {
  static constexpr std::string_view name = "gather_elements";
  static constexpr Role role = Role::computes;
  static constexpr bool infers_partly = true;

  std::int64_t axis = 0;

  void fields(Fields& fields) { fields("axis", axis); }
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  static Traits traits() { return {.looks_up = true}; }
};

// Element `element` of input 1, as a place along an axis of `length`.
std::int64_t checked_index(DType dtype, const Buffers& buffers, std::int64_t element,
                           std::int64_t length, bool wraps);

}  // namespace kvant::core
