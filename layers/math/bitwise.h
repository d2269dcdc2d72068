#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// On the bits of plain integers of one type, with broadcasting.
struct Bitwise {
  static constexpr std::string_view name = "bitwise";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;
  // A shift by less than 0, or by the type's width or more, shifts all bits out.
  enum class Op : std::uint8_t {
    both,
    either,
    differ,
    shift_left,
    shift_right,  // keeps the sign of a signed type
    invert,       // has one input
  };

  Op op = Op::both;

  void fields(Fields& fields);
  void infer(Operands& operands) const;
  Kernel reference(const Operands& operands) const;
};

}  // namespace kvant::core
