#pragma once

#include <utility>

#include "backends/cpu/kernels/vectors.h"

// Beside what vectors.h lists, `V` has:
//
//   panel_vectors                     of columns, whose weights for one group fill the registers
//   most_unsigned_bits                see `BlockFamily`; wider codes are centred, as signed bytes
//   I32 add_group<Bits>(I32 sums, const U8 (&weights)[steps], const int8_t* codes)
//   U8 look_up(const uint8_t* sixteen, U8 indexes)
//   F32 widen_halves(const void*)
//
// A set that declares `adds_rows` has all of `WeightGroup::add_rows` in place of `add_group`.
namespace kvant::core::cpu {

template <class V, int Terms>
void quantize_groups(const float* row, Count depth, int zero, void* groups, Count rows) {
  auto* group = static_cast<ActivationGroup<Terms>*>(groups);
  for (Count first = 0; first < depth; first += run_terms) {
    std::int8_t codes[run_terms];
    const float scale = quantize_run(row + first, codes);
    KVANT_UNROLLED for (int start = 0; start < run_terms; start += Terms) {
      std::int16_t sum = 0;
#pragma GCC unroll 1
      for (int i = 0; i < Terms; ++i) sum = static_cast<std::int16_t>(sum + codes[start + i]);
      memcpy(group->codes, codes + start, Terms);
      group->start = sum_bias_bits - zero * sum;
      group->scale = scale;
      group->sum = scale * static_cast<float>(sum);
      group += rows;
    }
  }
}

// One group of a panel, in registers.
template <class V, int Bits, bool IsNonlinear>
struct WeightGroup {
  using F32 = typename V::F32;
  using I32 = typename V::I32;
  using U8 = typename V::U8;
  static constexpr int width = V::panel_vectors;
  static constexpr Count columns = Count{width} * V::lanes;
  static constexpr int steps = BlockForm::group_of(Bits) / 4;
  static constexpr int value_bits = IsNonlinear ? 8 : Bits;
  using Activations = ActivationGroup<4 * steps>;

  U8 codes[width][steps];
  F32 scales[width];
  F32 bases[width];  // what the bias of a sum comes to
  F32 offsets[width];

  // Step `first + step` of a plane, moved up by `Shift` bits.
  template <int PlaneBits, int Shift>
  KVANT_FUNCTOR static U8 plane_bits(const std::uint8_t* rows, int first, int step) {
    const auto row = load<U8>(rows + (first + step) * PlaneBits / 8 * columns * 4);
    const int down = step * PlaneBits % 8 - Shift;
    if constexpr (PlaneBits == 8) return row;
    if (PlaneBits == 4 && down == 4) return row >> 4;
    using U32 = typename V::U32;
    U32 words = bit_cast<U32>(row);
    if constexpr (PlaneBits == 1 && steps == 4) words >>= first;
    words = down < 0 ? words << -down : words >> down;
    return bit_cast<U8>(words) & static_cast<std::uint8_t>(((1 << PlaneBits) - 1) << Shift);
  }

  // `first` is 4 for the second half of a run, and otherwise 0.
  KVANT_FUNCTOR void unpack(const std::uint8_t* run, int first, std::uint8_t zero) {
    constexpr int low = low_plane_bits(Bits);
    KVANT_UNROLLED for (int v = 0; v < width; ++v) {
      const std::uint8_t* rows = run + v * sizeof(U8);
      KVANT_UNROLLED for (int step = 0; step < steps; ++step) {
        U8 bytes = plane_bits<low, 0>(rows, first, step);
        if constexpr (Bits > low)
          bytes |= plane_bits<Bits - low, low>(rows + low * columns * 4, first, step);
        if constexpr (IsNonlinear) bytes = V::look_up(nonlinear_codes, bytes);
        codes[v][step] = value_bits > V::most_unsigned_bits ? bytes - zero : bytes;
      }
    }
  }

  template <bool HasOffsets>
  KVANT_FUNCTOR void add_rows(const Activations* __restrict row, const Activations* end,
                              float* __restrict sums, void* spare) const {
    if constexpr (requires { V::adds_rows; }) {
      V::template add_rows<HasOffsets>(*this, row, end, sums, static_cast<F32*>(spare));
    } else {
      do {
        I32 totals[width];
        KVANT_UNROLLED for (int v = 0; v < width; ++v) {
          const auto start =
              splat<I32>(value_bits > V::most_unsigned_bits ? sum_bias_bits : row->start);
          totals[v] = V::template add_group<value_bits>(start, codes[v], row->codes);
        }
        KVANT_UNROLLED for (int v = 0; v < width; ++v, sums += V::lanes) {
          const F32 scaled = V::fma(bit_cast<F32>(totals[v]), scales[v], bases[v]);
          const F32 total = V::fma(scaled, splat<F32>(row->scale), load<F32>(sums));
          store(sums, HasOffsets ? V::fma(offsets[v], splat<F32>(row->sum), total) : total);
        }
      } while (++row != end);
    }
  }
};

template <class V>
void finish_block_sums(const BlockEnding& given) {
  using F32 = typename V::F32;
  const BlockEnding task = given;
  for (Count at = 0; at < task.columns; at += V::lanes) {
    const auto bias = load<F32>(task.bias + at);
    for (Count row = 0; row < task.rows; ++row) {
      const F32 sum = load<F32>(task.sums + row * V::panel_vectors * V::lanes + at) + bias;
      store_up_to<V>(task.output + row * task.output_stride + at,
                     clamp_floats<V>(sum, task.lowest, task.highest), (task.columns - at) * 4);
    }
  }
}

template <class V, int Index>
void block_gemm(const BlockGemm& task) {
  constexpr int bits = block_forms[Index].bits;
  using Group = WeightGroup<V, bits, block_forms[Index].is_nonlinear>;
  using F32 = typename V::F32;
  constexpr Count columns = Group::columns;
  constexpr Count run_bytes = bits * columns * 4;
  constexpr Count prefetch_distance = 1024;
  const BlockForm form = requires { V::keeps_small; } ? task.form : known_form<Index>(task.form);
  const int groups = form.terms / (4 * Group::steps);
  const Count high_fields = low_field_rows(form) * columns;
  const Count field_bytes = field_rows(form) * columns;
  const Count rows = task.rows;
  const Count panels = task.panels;
  const Count panel_stride = task.panel_stride;
  float* const first_sums = task.sums;
  void* const spare = task.spare;
  for (Count at = 0; task.is_first && at < panels * rows * columns; at += V::lanes)
    store(first_sums + at, F32{});

  const std::uint8_t* block = task.weights;
  const auto* first_row = static_cast<const typename Group::Activations*>(task.activations);
  for (Count left = task.blocks, panel = 0; left > 0;) {
    const std::uint8_t* const scales = block + panel * panel_stride;
    const auto* row = first_row;
    float* const sums = first_sums + panel * rows * columns;
    const std::uint8_t* const mins = scales + (form.has_float_scale ? 4 : 2) * columns;
    const std::uint8_t* const fields = mins + (form.has_min ? 2 : 0) * columns;
    const std::uint8_t* at = fields + field_bytes;
    for (int index = 0; index < groups; ++index, row += rows) {
      KVANT_UNROLLED for (Count line = 0; line < run_bytes * Group::steps / 8 + 32; line += 64)
          __builtin_prefetch(at + prefetch_distance + line +
                             (Group::steps == 4 ? index % 2 * run_bytes / 2 : 0));
      Group group;
      KVANT_UNROLLED for (int v = 0; v < Group::width; ++v) {
        const Count lane = Count{v} * V::lanes;
        const auto field = [&](unsigned i, int zero) KVANT_INLINE_LAMBDA {
          const std::uint8_t* own = fields + lane;
          if (form.field_bits == 8) return to_floats<V>(V::widen(own + i * columns) - zero);
          auto number = V::widen(own + i / 2 * columns) >> static_cast<int>(i % 2 * 4) & 15;
          if (form.field_bits == 6)
            number |=
                (V::widen(own + high_fields + i / 4 * columns) >> static_cast<int>(i % 4 * 2) & 3)
                << 4;
          return to_floats<V>(number - zero);
        };
        const F32 scale = form.has_float_scale ? load<F32>(scales + 4 * lane)
                                               : V::widen_halves(scales + 2 * lane);
        group.scales[v] = form.group_scale(scale, index, field);
        group.bases[v] = group.scales[v] * -sum_bias;
        group.offsets[v] =
            form.has_offsets()
                ? form.group_offset(scale, V::widen_halves(mins + 2 * lane), groups, index, field)
                : F32{};
      }
      const int first = Group::steps == 4 ? index % 2 * 4 : 0;
      group.unpack(at, first, static_cast<std::uint8_t>(form.zero));
      if (first + Group::steps == 8) at += run_bytes;
      if (form.has_offsets()) {
        group.template add_rows<true>(row, row + rows, sums, spare);
      } else {
        group.template add_rows<false>(row, row + rows, sums, spare);
      }
    }
    if (++panel < panels) continue;
    block += at - scales;
    first_row = row;
    panel = 0;
    --left;
  }
}

// The four codes of a step, in every word.
template <class V>
KVANT_FUNCTOR typename V::I32 repeated_codes(const std::int8_t* codes, int step) {
  return splat<typename V::I32>(load<std::int32_t>(codes + Count{4} * step));
}

// The first form whose codes unpack as this one's do.
constexpr int first_alike(int index) {
  int first = 0;
  while (block_forms[first].bits != block_forms[index].bits ||
         block_forms[first].is_nonlinear != block_forms[index].is_nonlinear)
    ++first;
  return first;
}

template <class V>
inline constexpr BlockGemms block_gemms = []<int... Index>(std::integer_sequence<int, Index...>) {
  constexpr bool shares = requires { V::keeps_small; };
  return BlockGemms{{block_gemm < V, shares ? first_alike(Index) : Index > ...}};
}(std::make_integer_sequence<int, block_form_count>());

template <class V>
inline constexpr BlockFamily block_family{V::panel_vectors * V::lanes,
                                          V::most_unsigned_bits,
                                          {quantize_groups<V, 16>, quantize_groups<V, 32>},
                                          block_gemms<V>,
                                          finish_block_sums<V>};

}  // namespace kvant::core::cpu
