#pragma once

#include "backends/cpu/kernels/vectors.h"
#include "tensor/winograd.h"

namespace kvant::core::cpu {

template <class V>
void transform_float_inputs(const FloatTransform& given) {
  using F32 = typename V::F32;
  const FloatTransform task = given;
  for (Count at = 0; at < task.count; at += V::lanes) {
    F32 inputs[6];
    F32 results[6];
    KVANT_UNROLLED for (int i = 0; i < 6; ++i) inputs[i] = load<F32>(task.lines[i] + at);
    winograd::transform_inputs(inputs, results);
    KVANT_UNROLLED for (int i = 0; i < 6; ++i)
        store(task.output + i * task.stride + at, results[i]);
  }
}

template <class V>
void transform_float_sums(const FloatTransform& given, int outputs) {
  using F32 = typename V::F32;
  const FloatTransform task = given;
  for (Count at = 0; at < task.count; at += V::lanes) {
    F32 sums[6];
    F32 results[4];
    KVANT_UNROLLED for (int i = 0; i < 6; ++i) sums[i] = load<F32>(task.lines[i] + at);
    winograd::transform_outputs(sums, outputs, results);
    KVANT_UNROLLED for (int i = 0; i < 4; ++i) {
      if (i < outputs) store(task.output + i * task.stride + at, results[i]);
    }
  }
}

template <class V, int Across>
KVANT_FUNCTOR void transform_weights_of(const WeightTransform& task) {
  using F32 = typename V::F32;
  const Count count = task.count;
  const float* down = winograd::weight_factors.of(task.taps_down, task.point_down);
  for (Count at = 0; at < count; at += V::lanes) {
    F32 taps[Across];
    const float* weights = task.weights + at;
    KVANT_UNROLLED for (int x = 0; x < Across; ++x) taps[x] =
        load<F32>(weights + x * count) * (task.taps_down > 1 ? down[0] : 1);
    for (int y = 1; y < task.taps_down; ++y) {
      weights += Across * count;
      KVANT_UNROLLED for (int x = 0; x < Across; ++x) taps[x] +=
          load<F32>(weights + x * count) * down[y];
    }
    if constexpr (Across == 1) store(task.output + at, taps[0]);
    KVANT_UNROLLED for (int point = 0; point < (Across > 1 ? 6 : 0); ++point) {
      const float* across = winograd::weight_factors.of(Across, point);
      F32 sum = taps[0] * across[0];
      KVANT_UNROLLED for (int x = 1; x < Across; ++x) sum += taps[x] * across[x];
      store(task.output + point * count + at, sum);
    }
  }
}

template <class V>
void transform_float_weights(const WeightTransform& given) {
  const WeightTransform task = given;
  if (task.taps_across == 1) return transform_weights_of<V, 1>(task);
  task.taps_across == 3 ? transform_weights_of<V, 3>(task) : transform_weights_of<V, 5>(task);
}

template <class V>
void end_float_tiles(const TileEnding& given) {
  using F32 = typename V::F32;
  const TileEnding task = given;
  for (Count tile = 0; tile < task.tiles; ++tile) {
    const TileEnding::Place place = task.places[tile];
    for (Count at = 0; at < task.columns && place.outputs > 0; at += V::lanes) {
      F32 sums[6];
      F32 results[4];
      KVANT_UNROLLED for (int i = 0; i < 6; ++i) sums[i] =
          load<F32>(task.sums + i * task.point_stride + tile * task.width + at);
      winograd::transform_outputs(sums, task.outputs, results);
      KVANT_UNROLLED for (int i = 0; i < 4; ++i) {
        if (i >= place.outputs) break;
        store_up_to<V>(task.output + place.offset + i * task.output_stride + at,
                       clamp_floats<V>(results[i] + load<F32>(task.bias + at), task.clamp.lowest,
                                       task.clamp.highest),
                       (task.columns - at) * 4);
      }
    }
  }
}

}  // namespace kvant::core::cpu
