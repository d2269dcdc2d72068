#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// The input's sizes from axis `start` up to `end`, as plain integers. Negative axes count from the
// end, and both are clamped.
struct ShapeOf {
  static constexpr std::string_view name = "shape_of";
  static constexpr Role role = Role::measures;
  static constexpr bool infers_partly = true;
  // The list itself, or as a scalar its product or its length.
  enum class Result : std::uint8_t { sizes, count, rank };

  Result result = Result::sizes;
  std::int64_t start = 0;
  std::int64_t end = INT32_MAX;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
};

// start + i * step, short of the limit. Inputs: start, limit and step, each one constant element.
struct Range {
  static constexpr std::string_view name = "range";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;

  void fields(Fields& /*fields*/) {}
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
};

}  // namespace kvant::core
