#include "layers/shape/sequence.h"

#include "layers/shape/reshape.h"

namespace kvant::core {
namespace {

// From the parts of `whole` along `axis` to their places in a sequence.
Copies part_copies(const Shape& whole, std::int64_t axis, const Ints& sizes) {
  const std::int64_t outer = whole.count(0, axis);
  const std::int64_t inner = whole.count(axis + 1, whole.rank());
  Copies copies;
  std::int64_t place = 0;
  for (const std::int64_t size : sizes) {
    const std::int64_t run = size * inner;
    if (run > 0)
      copies.list.push_back({.copy = {{outer, run},
                                      {whole[axis] * inner, 1},
                                      {run, 1},
                                      place * inner,
                                      outer * place * inner}});
    place += size;
  }
  return copies;
}

Ints sequence_numbers(const Operand& operand, std::string_view what) {
  require(!operand.is_real(), what, " is ", operand, "; expected plain integers");
  if (operand.count() > max_layers * sequence_layout_width)
    fail(Fault::limit, what, " has ", operand.count(), " elements");
  return operand.require_constant(what).to_ints();
}

struct JoinedSequence {
  Shape whole;
  std::int64_t axis = 0;
  Ints sizes;  // along the axis

  JoinedSequence(const ConcatFromSequence& layer, const Operand& layout) {
    require(layout.shape.rank() == 2 && layout.shape[1] == sequence_layout_width, "its layout is ",
            layout);
    require(layout.shape[0] > 0, "its sequence is empty");
    const Ints rows = sequence_numbers(layout, "its layout");
    for (auto row = rows.begin(); row != rows.end(); row += sequence_layout_width) {
      require(*row >= 0 && *row <= max_rank, "a tensor of its sequence has the rank ", *row);
      Shape part = Ints(row + 1, row + 1 + *row);
      if (layer.new_axis) part = unsqueezed(part, {layer.axis});
      axis = part.resolve_axis(layer.axis);
      require(sizes.empty() ||
                  (part.rank() == whole.rank() && part.with(axis, 0) == whole.with(axis, 0)),
              "it cannot join ", part, " to ", whole, " along axis ", axis);
      whole = sizes.empty() ? part : whole.with(axis, whole[axis] + part[axis]);
      sizes.push_back(part[axis]);
    }
  }
};

}  // namespace

void SplitToSequence::infer(Operands& operands) {
  operands.expect(2, 2);
  const Shape& shape = operands.input(0).shape;
  axis = shape.resolve_axis(axis);
  std::int64_t left = shape[axis];
  for (const std::int64_t size : sequence_numbers(operands.input(1), "its list of sizes")) {
    require(size >= 0 && size <= left, "its sizes do not add up to axis ", axis, " of ", shape);
    left -= size;
  }
  require(left == 0, "its sizes do not add up to axis ", axis, " of ", shape);
  operands.outputs[0].shape = {shape.count()};
}

Copies SplitToSequence::copies(const Operands& operands) const {
  return part_copies(operands.input(0).shape, axis,
                     sequence_numbers(operands.input(1), "its list of sizes"));
}

void ConcatFromSequence::fields(Fields& fields) {
  fields("axis", axis);
  fields("new_axis", new_axis);
}

void ConcatFromSequence::infer(Operands& operands) {
  operands.expect(2, 2);
  const JoinedSequence joined(*this, operands.input(1));
  require(operands.input(0).count() == joined.whole.count(), "its sequence has ",
          operands.input(0).count(), " elements; its layout needs ", joined.whole.count());
  operands.outputs[0].shape = joined.whole;
}

Copies ConcatFromSequence::copies(const Operands& operands) const {
  const JoinedSequence joined(*this, operands.input(1));
  Copies copies = part_copies(joined.whole, joined.axis, joined.sizes);
  for (Copy& move : copies.list) {
    std::swap(move.copy.from_strides, move.copy.to_strides);
    std::swap(move.copy.from_offset, move.copy.to_offset);
  }
  return copies;
}

}  // namespace kvant::core
