#include "layers/math/binary.h"
#include "layers/math/reduce.h"
#include "layers/math/unary.h"
#include "layers/nn/matmul.h"
#include "layers/shape/concat.h"
#include "layers/shape/reshape.h"
#include "layers/shape/slice.h"
#include "serialization/tflite/operator_table.h"
#include "serialization/tflite/weights.h"

// Operators of audio models.
namespace kvant::core::tflite {
namespace {

constexpr std::int64_t max_fft_length = 2048;

// [length / 2 + 1, samples], the cosines or the negated sines of a Fourier transform.
Tensor fourier_matrix(std::int64_t length, std::int64_t samples, int quarter_turns) {
  std::vector<float> wave;
  for (std::int64_t i = 0; i < length; ++i) {
    const double turns = static_cast<double>(i) / static_cast<double>(length);
    const double angle = (turns > 0.5 ? turns - 1 : turns) * 6.283185307179586;
    wave.push_back(math::shifted_sin(static_cast<float>(angle), quarter_turns));
  }
  Tensor matrix(DType::float32, {length / 2 + 1, samples});
  for (std::int64_t bin = 0; bin <= length / 2; ++bin) {
    for (std::int64_t i = 0; i < std::min(samples, length); ++i) {
      matrix.data<float>()[bin * samples + i] = wave[bin * i % length];
    }
  }
  return matrix;
}

// Frames are short, so the transform is a product with a constant matrix.
void translate_rfft(Operation& op) {
  const Ints lengths = op.constant_input(1, "lengths").codes().to_ints();
  const Shape frames = op.input_type(0).shape;
  if (lengths.size() != 2 || lengths[0] != 1 || frames[-2] != 1 || lengths[1] < 1 ||
      lengths[1] > max_fft_length) {
    fail(Fault::unsupported, "anything but one row of up to ", max_fft_length, " samples");
  }
  op.translation.file.spend(lengths[1] * frames[-1] / 8);
  const ValueId rows = op.input(0);
  const auto part = [&](int quarter_turns) {
    const Tensor matrix = fourier_matrix(lengths[1], frames[-1], quarter_turns);
    return op.add(MatMul{.transpose_right = true}, {rows, op.graph.add_constant(matrix)},
                  DType::float32);
  };
  op.finish_complex(0, {part(1), part(2)});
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
    {Builtin::COMPLEX_ABS, Takes::spectra, translate_complex_abs},
    {Builtin::IMAG, Takes::spectra,
     [](Operation& op) { op.finish_with(0, complex_input(op).imaginary); }},
    {Builtin::REAL, Takes::spectra,
     [](Operation& op) { op.finish_with(0, complex_input(op).real); }},
    {Builtin::RFFT2D, Takes::floats, translate_rfft},
    {Builtin::SVDF, Takes::recurrent, translate_svdf},
};

}  // namespace

OperatorEntries signal_operators() { return signal_entries; }

}  // namespace kvant::core::tflite
