#include "layers/shape/concat.h"

#include <algorithm>

namespace kvant::core {

void Concat::infer(Operands& operands) {
  operands.expect(std::max<std::size_t>(operands.inputs.size(), 1), operands.inputs.size());
  // As in ONNX Runtime, an empty tensor that does not fit is passed over: a list may start as [0,
  // 0].
  const auto filled =
      std::ranges::find_if(operands.inputs, [](const auto& input) { return input->count() > 0; });
  const bool has_filled = filled != operands.inputs.end();
  const Shape& first = has_filled ? (*filled)->shape : operands.input(0).shape;
  axis = first.resolve_axis(axis);
  std::int64_t total = 0;
  for (std::size_t i = 0; i < operands.inputs.size(); ++i) {
    const Shape& part = operands.input(i).shape;
    if (has_filled && part.count() == 0 && part.rank() == first.rank() && part[axis] == 0) continue;
    require(part.rank() == first.rank() && part.with(axis, 0) == first.with(axis, 0), "the shapes ",
            first, " and ", part, " cannot be joined along axis ", axis);
    total += part[axis];
  }
  operands.outputs[0].shape = first.with(axis, total);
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
  operands.absorb(1, "its list of sizes", sizes);
  operands.absorb(2, "its axis", axis);
  const Shape& input = operands.input(0).shape;
  axis = input.resolve_axis(axis);
  const std::int64_t length = input[axis];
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
