#include "layers/math/binary.h"
#include "layers/math/bitwise.h"
#include "layers/math/fourier.h"
#include "layers/math/reduce.h"
#include "layers/math/unary.h"
#include "layers/nn/matmul.h"
#include "layers/quant/convert.h"
#include "layers/shape/concat.h"
#include "layers/shape/reshape.h"
#include "layers/shape/shape_of.h"
#include "layers/shape/slice.h"
#include "layers/shape/tile.h"
#include "serialization/tflite/operator_table.h"
#include "serialization/tflite/weights.h"

// Operators of signal processing and of audio models.
namespace kvant::core::tflite {
namespace {

void translate_rfft(Operation& op) {
  const Ints lengths = op.constant_input(1, "lengths").codes().to_ints();
  require(lengths.size() == 2, "it has ", lengths.size(), " lengths; expected 2");
  ValueId x = op.add(Reshape{Reshape::Mode::unsqueeze, {-1}}, {op.input(0)});
  x = op.add(Fourier{.axis = -2, .length = lengths[1], .one_sided = true}, {x}, DType::float32);
  // Converters write a transform along one axis as that of a single row.
  x = lengths[0] == 1 ? op.add(Slice{{0}, {1}, {-3}}, {x})
                      : op.add(Fourier{.axis = -3, .length = lengths[0]}, {x});
  const auto part = [&](std::int64_t index) {
    const ValueId column = op.add(Slice{{index}, {index + 1}, {-1}}, {x});
    return op.add(Reshape{Reshape::Mode::squeeze, {-1}}, {column});
  };
  op.finish_complex(0, {part(0), part(1)});
}

// A complex number is cast to others by its real part.
void translate_cast(Operation& op) {
  const auto found = op.translation.complexes.find(op.input(0));
  const bool from_complex = found != op.translation.complexes.end();
  if (op.output_info(0).type() != ElementType::COMPLEX64)
    return op.finish(Cast{}, from_complex ? ValueIds{found->second.real} : op.inputs());
  if (from_complex) return op.finish_complex(0, found->second);
  const ValueId real = op.add(Cast{}, {op.input(0)}, DType::float32);
  const ValueId sizes = op.add(ShapeOf{}, {real}, DType::int64);
  op.finish_complex(0, {real, op.add(Expand{}, {op.scalar(0), sizes})});
}

ComplexParts complex_input(Operation& op) {
  const auto found = op.translation.complexes.find(op.input(0));
  require(found != op.translation.complexes.end(), "its input is not complex");
  return found->second;
}

void translate_complex_abs(Operation& op) {
  const ComplexParts parts = complex_input(op);
  const Unary square{{UnaryOp::square}};
  const ValueIds squares = {op.add(square, {parts.real}, DType::float32),
                            op.add(square, {parts.imaginary}, DType::float32)};
  op.finish(Unary{{UnaryOp::sqrt}}, {op.add(Binary{}, squares, DType::float32)});
}

// Each filter keeps its last few responses, and weighs them over time.
void translate_svdf(Operation& op) {
  const auto& options = op.options<SvdfOptions>();
  const Shape time_weights = op.input_type(2).shape;
  const std::int64_t filters = time_weights[0];
  const std::int64_t memory = time_weights[1];
  const std::int64_t rank = options.rank();
  require(rank > 0 && filters % rank == 0, "its rank ", rank, " does not divide ", filters,
          " filters");
  const ValueId x = op.input(0);
  const ValueId weights = weights_for(op, 1, x);
  const ValueId state = op.input(4);
  const MatMul respond{.transpose_right = true,
                       .options = {.dynamic = dynamic_for(op.graph[x], op.graph[weights], 0)}};
  const ValueId fresh =
      op.add(Reshape{.dims = {-1, 1}}, {op.add(respond, {x, weights}, op.graph[state])});
  const ValueId kept =
      op.add(Slice{{1}, {memory}, {1}}, {op.add(Reshape{.dims = {-1, memory}}, {state})});
  const ValueId history = op.add(Concat{1}, {kept, fresh});
  op.translation.write_stored(op.input_info(4),
                              op.add(Reshape{.dims = op.input_type(4).shape.dims()}, {history}));

  const ValueId over_time = weights_for(op, 2, x);
  const Reshape by_unit{.dims = {-1, filters / rank, rank * memory}};
  ValueId y = op.add(Binary{BinaryOp::multiply},
                     {op.add(by_unit, {history}), op.add(by_unit, {op.converted(over_time, {})})},
                     DType::float32);
  y = op.add(Reduce{.axes = {2}, .keep_dims = false}, {y}, DType::float32);
  const ValueId bias = bias_for(op, 3, state, over_time);
  op.finish(Binary{.clamp = clamp_of(options.activation())},
            {y, bias != no_value ? bias : op.scalar(0, DType::float32)});
}

constexpr OperatorEntry signal_entries[] = {
    {Builtin::ATAN2, Takes::floats,
     [](Operation& op) { op.finish(Binary{BinaryOp::atan2}, op.inputs()); }},
    {Builtin::BITWISE_XOR, Takes::integers,
     [](Operation& op) { op.finish(Bitwise{Bitwise::Op::differ}, op.inputs()); }},
    {Builtin::CAST, Takes::anything, translate_cast},
    {Builtin::COMPLEX_ABS, Takes::spectra, translate_complex_abs},
    {Builtin::IMAG, Takes::spectra,
     [](Operation& op) { op.finish_with(0, complex_input(op).imaginary); }},
    {Builtin::REAL, Takes::spectra,
     [](Operation& op) { op.finish_with(0, complex_input(op).real); }},
    {Builtin::RFFT2D, Takes::floats, translate_rfft},
    {Builtin::RIGHT_SHIFT, Takes::integers,
     [](Operation& op) { op.finish(Bitwise{Bitwise::Op::shift_right}, op.inputs()); }},
    {Builtin::SVDF, Takes::recurrent, translate_svdf},
};

}  // namespace

bool translate_if_complex(Operation& op, BinaryOp kind) {
  using enum BinaryOp;
  const auto& complexes = op.translation.complexes;
  if ((kind != add && kind != subtract && kind != multiply) || !complexes.contains(op.input(0)) ||
      !complexes.contains(op.input(1)))
    return false;
  const ComplexParts a = complexes.at(op.input(0));
  const ComplexParts b = complexes.at(op.input(1));
  const auto of = [&](BinaryOp how, ValueId x, ValueId y) { return op.add(Binary{how}, {x, y}); };
  op.finish_complex(
      0,
      kind != multiply
          ? ComplexParts{of(kind, a.real, b.real), of(kind, a.imaginary, b.imaginary)}
          : ComplexParts{of(subtract, of(kind, a.real, b.real), of(kind, a.imaginary, b.imaginary)),
                         of(add, of(kind, a.real, b.imaginary), of(kind, a.imaginary, b.real))});
  return true;
}

OperatorEntries signal_operators() { return signal_entries; }

}  // namespace kvant::core::tflite
