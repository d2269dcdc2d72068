#include "layers/nn/rotary_embedding.h"

#include <algorithm>

#include "backends/cpu/ops/operators.h"

// Memory bounds this layer, so the vectors of each architecture's baseline are enough. The compiler
// makes them of these loops.
namespace kvant::core::cpu {
namespace {

template <bool Interleaved, bool HasAnglePerElement>
void turn_pairs(const float* __restrict x, const float* __restrict cosines,
                const float* __restrict sines, float* __restrict y, Count pairs) {
  for (Count pair = 0; pair < pairs; ++pair) {
    const Count a = Interleaved ? 2 * pair : pair;
    const Count b = a + (Interleaved ? 1 : pairs);
    const Count a_angle = HasAnglePerElement ? a : pair;
    const Count b_angle = HasAnglePerElement ? b : pair;
    y[a] = x[a] * cosines[a_angle] - x[b] * sines[a_angle];
    y[b] = x[b] * cosines[b_angle] + x[a] * sines[b_angle];
  }
}

KVANT_SETUP Kernel prepare_rotary_embedding(Context& context, const RotarySpec& spec,
                                            const Operands& operands) {
  constexpr decltype(&turn_pairs<false, false>) forms[2][2] = {
      {turn_pairs<false, false>, turn_pairs<false, true>},
      {turn_pairs<true, false>, turn_pairs<true, true>}};
  const auto turn = forms[spec.interleaved ? 1 : 0][spec.has_angle_per_element ? 1 : 0];
  const Shape& x = operands.input(0).shape;
  const Shape rows = x.with(x.rank() - 1, 1);
  const Ints strides = RotaryEmbedding::table_strides(operands);
  // Along the last axis that counts rows, the angles move by a fixed step.
  int axis = x.rank() - 1;
  while (axis > 0 && rows[axis] == 1) --axis;
  const std::int64_t run = rows[axis];
  const std::int64_t step = strides[axis];
  const ParallelFor parallel(context, static_cast<double>(x.count()) / 2);
  const std::int64_t piece = parallel.piece(rows.count(), rows.count());
  return {"float rotary embedding", [=, count = rows.count()](const Buffers& buffers) {
            parallel.run_pieces(
                count, piece, [&](std::int64_t first, std::int64_t size, int /*thread*/) {
                  std::int64_t angles = 0;
                  for (std::int64_t row = first, run_end = first; row < first + size; ++row) {
                    angles += step;
                    if (row == run_end) {
                      angles = strided_offset(row, rows, strides);
                      run_end = (row / run + 1) * run;
                    }
                    const float* from = buffers.input<float>(0) + row * spec.length;
                    float* to = buffers.output<float>() + row * spec.length;
                    turn(from, buffers.input<float>(1) + angles, buffers.input<float>(2) + angles,
                         to, spec.pairs);
                    const Count turned = Count{2} * spec.pairs;
                    std::copy(from + turned, from + spec.length, to + turned);
                  }
                });
          }};
}

}  // namespace

KVANT_SETUP KernelFactory rotary_embedding_operator(const Layer& layer, const Operands& operands) {
  const auto* rotary = layer.as<RotaryEmbedding>();
  if (rotary == nullptr || operands.output().count() == 0) return {};
  return [spec = rotary->spec(operands), &operands](Context& context) {
    return prepare_rotary_embedding(context, spec, operands);
  };
}

}  // namespace kvant::core::cpu
