#include "layers/shape/concat.h"

#include <algorithm>

namespace kvant::core {

void Concat::infer(Operands& operands) {
  operands.expect(std::max<std::size_t>(operands.inputs.size(), 1), operands.inputs.size());
  // As in ONNX Runtime, a part that adds nothing need not fit: a list may start as [0, 0].
  const auto filled =
      std::ranges::find_if(operands.inputs, [](const auto& input) { return input->count() != 0; });
  const bool has_filled = filled != operands.inputs.end();
  const Shape& first = has_filled ? (*filled)->shape : operands.input(0).shape;
  axis = first.resolve_axis(axis);
  Ints dims = first.dims();
  dims[axis] = 0;
  for (std::size_t i = 0; i < operands.inputs.size(); ++i) {
    const Shape& part = operands.input(i).shape;
    bool fits = part.rank() == first.rank();
    if (fits && has_filled && part[axis] == 0) continue;
    for (int other = 0; fits && other < part.rank(); ++other) {
      if (other == axis || part[other] == dims[other]) continue;
      fits = may_be_equal(part[other], dims[other]);
      if (!is_known(dims[other])) dims[other] = is_known(part[other]) ? part[other] : unknown_size;
    }
    require(fits, "the shapes ", first, " and ", part, " cannot be joined along axis ", axis);
    dims[axis] =
        is_known(dims[axis]) && is_known(part[axis]) ? dims[axis] + part[axis] : unknown_size;
  }
  operands.outputs[0].shape = Shape::partial(dims);
}

Copies Concat::copies(const Operands& operands) const {
  const Ints strides = operands.output().shape.strides();
  Copies copies;
  std::int64_t place = 0;
  for (int i = 0; i < std::ssize(operands.inputs); ++i) {
    const Shape& part = operands.input(i).shape;
    if (part.count() > 0)
      copies.list.push_back(
          {i, 0, {part.dims(), part.strides(), strides, 0, place * strides[axis]}});
    place += part[axis];
  }
  return copies;
}

bool Concat::permute(const Ints& order) {
  axis = order[axis];
  return true;
}

void Split::fields(Fields& fields) {
  fields("axis", axis);
  fields("sizes", sizes);
}

void Split::infer(Operands& operands) {
  const std::int64_t parts = std::max<std::int64_t>(std::ssize(operands.outputs), 1);
  operands.expect(1, 3, parts);
  const Ints asked = operands.absorb_partly(1, "its list of sizes", sizes);
  operands.absorb(2, "its axis", axis);
  const Shape& input = operands.input(0).shape;
  axis = input.resolve_axis(axis);
  const std::int64_t length = input[axis];
  if (operands.lacks_value(1) || !is_known(length)) {
    for (int i = 0; i < parts; ++i) {
      const bool is_given = std::ssize(asked) == parts && asked[i] != -1;
      operands.outputs[i].shape = input.with(axis, is_given ? asked[i] : unknown_size);
    }
    return;
  }
  if (sizes.empty()) {
    sizes.assign(parts, divide_up(length, parts));
    sizes.back() = -1;
  }
  require(std::ssize(sizes) == parts, "it has ", parts, " outputs but ", sizes.size(), " sizes");
  const auto rest = std::find(sizes.begin(), sizes.end(), -1);
  std::int64_t remaining = length;
  for (auto size = sizes.begin(); size != sizes.end() && remaining >= 0; ++size) {
    if (size != rest) remaining = *size < 0 ? -1 : remaining - *size;
  }
  if (rest == sizes.end() ? remaining != 0 : remaining < 0) {
    fail(Fault::invalid_argument, "axis ", axis, " of ", input, " cannot be split into ",
         to_text(sizes));
  }
  if (rest != sizes.end()) *rest = remaining;
  for (int i = 0; i < parts; ++i) operands.outputs[i].shape = input.with(axis, sizes[i]);
}

Copies Split::copies(const Operands& operands) const {
  const Ints strides = operands.input(0).shape.strides();
  Copies copies;
  std::int64_t place = 0;
  for (int i = 0; i < std::ssize(operands.outputs); ++i) {
    const Shape& part = operands.output(i).shape;
    copies.list.push_back({0, i, {part.dims(), strides, part.strides(), place * strides[axis]}});
    place += part[axis];
  }
  return copies;
}

bool Split::permute(const Ints& order) {
  axis = order[axis];
  return true;
}

}  // namespace kvant::core
