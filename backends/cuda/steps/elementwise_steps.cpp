#include <algorithm>

#include "backends/cuda/kernels/elementwise.h"
#include "backends/cuda/steps/describe.h"
#include "backends/cuda/steps/steps.h"
#include "layers/math/unary.h"

namespace kvant::core::cuda {
namespace {

void launch_map(StepBuilder& step, const std::optional<UnaryFunction>& function) {
  const Operand& output = step.operands().output();
  const auto input = step.real_input(0);
  const MapFloats kernel{.elements = Rows::of(output.count()),
                         .input = input.coding,
                         .output = coding_of(output),
                         .has_function = function.has_value(),
                         .function = function.value_or(UnaryFunction{})};
  step.launch(kernel, kernel.elements.runs.value(), {input.place, StepBuilder::output()});
}

void launch_lookup(StepBuilder& step) {
  const Operand& output = step.operands().output();
  LookUp kernel{.elements = Rows::of(output.count())};
  for (const DType bits : {DType::uint16, DType::int32, DType::int64}) {
    if (bits_of(bits) == bits_of(output.dtype)) kernel.bits = bits;
  }
  step.launch(kernel, kernel.elements.runs.value(),
              {step.input(0), step.input(1), StepBuilder::output()});
}

ParameterGrid grid_of(StepBuilder& step, const TensorType& type) {
  if (is_float(type.dtype)) return {.dtype = type.dtype};
  const QuantParams& quant = type.quant;
  ParameterGrid grid{.dtype = type.dtype,
                     .is_float = false,
                     .lowest = lowest_code(type.dtype),
                     .highest = highest_code(type.dtype),
                     .scales = step.upload(quant.scales()),
                     .zero_points = step.upload(quant.zero_points())};
  if (type.quant.has_one_scale()) return grid;
  const AxisRows lines(type.shape, quant.axis());
  grid.inner = Divisor(lines.inner);
  grid.size = Divisor(lines.length);
  if (quant.block_size() > 0) {
    grid.block_size = Divisor(std::min(quant.block_size(), lines.length));
    grid.blocks = static_cast<std::uint32_t>(divide_up(lines.length, grid.block_size.value()));
  }
  return grid;
}

void launch_code_conversion(StepBuilder& step) {
  const Operand& output = step.operands().output();
  const ConvertCodes kernel{.elements = Rows::of(output.count()),
                            .input = grid_of(step, step.operands().input(0)),
                            .output = grid_of(step, output)};
  step.launch(kernel, kernel.elements.runs.value(), {step.input(0), StepBuilder::output()});
}

template <class Combine>
void launch_broadcast(StepBuilder& step, Combine kernel, const Place& a, const Place& b) {
  const Operands& operands = step.operands();
  const Shape& shape = operands.output().shape;
  StridedCopy box = StridedCopy{shape.dims(), broadcast_strides(operands.input(0).shape, shape),
                                broadcast_strides(operands.input(1).shape, shape)}
                        .simplified();
  kernel.rows = Rows::of(box.sizes.back());
  kernel.steps = {static_cast<std::uint32_t>(box.from_strides.back()),
                  static_cast<std::uint32_t>(box.to_strides.back())};
  box.sizes.back() = 1;
  kernel.row_starts = walk_of(box.sizes, box.from_strides, box.to_strides);
  step.launch(kernel, runs_in(kernel.rows, shape.count()), {a, b, StepBuilder::output()});
}

void launch_binary(StepBuilder& step, const Binary& layer) {
  const Operands& operands = step.operands();
  const auto a = step.real_input(0);
  const auto b = step.real_input(1);
  Broadcast pair{.a = a.coding, .b = b.coding};
  if (const auto arithmetic = layer.code_arithmetic(operands)) {
    pair.output = coding_of(operands.output(), layer.clamp);
    launch_broadcast(step, CombineCodes{pair, *arithmetic}, a.place, b.place);
  } else {
    pair.output = coding_of(operands.output());
    launch_broadcast(step, CombineFloats{pair, layer.op, limits_of(layer.clamp)}, a.place, b.place);
  }
}

// Copies in the widest units that the box's last axis and all its strides allow.
void launch_copy(StepBuilder& step, const StridedCopy& copy, std::int64_t element_bytes,
                 const Place& from, const Place& to) {
  StridedCopy box = copy.simplified();
  std::int64_t unit = 1;
  if (box.from_strides.back() == 1 && box.to_strides.back() == 1) {
    std::int64_t multiples =
        box.sizes.back() | box.from_offset | box.to_offset | operand_alignment / element_bytes;
    const std::size_t last = box.sizes.size() - 1;
    for (std::size_t axis = 0; axis < last; ++axis)
      multiples |= box.from_strides[axis] | box.to_strides[axis];
    unit = multiples & -multiples;
    box.sizes.back() /= unit;
    for (std::size_t axis = 0; axis < last; ++axis) {
      box.from_strides[axis] /= unit;
      box.to_strides[axis] /= unit;
    }
  }
  const CopyBox kernel{.unit_bytes = static_cast<int>(unit * element_bytes),
                       .walk = walk_of(box.sizes, box.from_strides, box.to_strides),
                       .start = {static_cast<std::uint32_t>(box.from_offset / unit),
                                 static_cast<std::uint32_t>(box.to_offset / unit)}};
  step.launch(kernel, Shape(box.sizes).count(), {from, to});
}

}  // namespace

StepPlan plan_whole_copy(const Operands& operands) {
  const auto size = static_cast<std::int64_t>(operands.output().bytes());
  if (size > max_elements) return {};
  return [size](StepBuilder& step) {
    launch_copy(step, {{size}, {1}, {1}}, 1, step.input(0), StepBuilder::output());
  };
}

StepPlan plan_conversion(const Operands& operands) {
  const Operand& input = operands.input(0);
  const Operand& output = operands.output();
  if (input.same_encoding(output)) return plan_whole_copy(operands);
  if (!input.quant.has_one_scale() || !output.quant.has_one_scale()) return launch_code_conversion;
  return [](StepBuilder& step) { launch_map(step, std::nullopt); };
}

StepPlan plan_elementwise(const Layer& layer, const Operands& operands) {
  if (layer.as<Lookup>() != nullptr) return launch_lookup;
  if (!operands.output().is_real()) return {};
  if (const auto* unary = layer.as<Unary>()) {
    return [function = unary->function](StepBuilder& step) { launch_map(step, function); };
  }
  if (const auto* binary = layer.as<Binary>()) {
    return [binary = *binary](StepBuilder& step) { launch_binary(step, binary); };
  }
  return {};
}

StepPlan plan_copies(const Layer& layer, const Operands& operands) {
  // A reflection that is much wider than its tensor, say, is very many small moves.
  constexpr std::size_t most_copies = 256;
  std::optional<Copies> copies = layer.copies(operands);
  const auto fits = [](const Copy& move) {
    return std::ssize(move.copy.simplified().sizes) <= max_rank;
  };
  if (!copies || copies->list.size() > most_copies ||
      !std::all_of(copies->list.begin(), copies->list.end(), fits)) {
    return {};
  }
  return [copies = std::move(*copies)](StepBuilder& step) {
    const std::size_t element_bytes = bytes_of(step.operands().output().dtype);
    Place fill;
    for (const Copy& move : copies.list) {
      if (move.input == Copy::fill && fill.address == nullptr) {
        fill.address = step.upload(copies.fill_value.data(), element_bytes);
      }
      launch_copy(step, move.copy, static_cast<std::int64_t>(element_bytes),
                  move.input == Copy::fill ? fill : step.input(move.input),
                  StepBuilder::output(move.output));
    }
  };
}

}  // namespace kvant::core::cuda
