#include "layers/nn/attention.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/gemm/packing.h"
#include "backends/cpu/ops/operators.h"

// A task takes a tile of rows that share their keys. It computes scores only from the first to the
// last key that any of them sees, so its work follows what is in use and not the capacity.
namespace kvant::core::cpu {
namespace {

// The micro-kernels find rows by 32-bit offsets.
constexpr std::int64_t most_tile_elements = std::int64_t{1} << 22;
constexpr std::int64_t longest_attention_row = std::int64_t{1} << 28;

class AttentionKernel {
 public:
  KVANT_SETUP AttentionKernel(Context& context, Kernel& kernel, const Attention& layer,
                              const Operands& operands)
      : kernels_(context.kernels),
        spec_(layer.spec(operands)),
        input_count_(operands.inputs.size()),
        parallel_(context, static_cast<double>(Attention::multiply_accumulates(operands)) /
                               kernels_.float_lanes),
        panel_width_(std::int64_t{kernels_.float_lanes} * kernels_.float_gemm_vectors),
        value_panels_(
            make_panels(spec_.value_width, 1, kernels_.float_lanes, kernels_.float_gemm_vectors)),
        zeros_(panel_width_) {
    // Each tile packs its keys and values, which fewer rows would not repay.
    const std::int64_t longest = std::max({spec_.capacity, spec_.width, spec_.value_width});
    const std::int64_t most_rows =
        min(max<std::int64_t>(context.caches.level2 / 16 / longest / 24 * 24, 96),
            max<std::int64_t>(most_tile_elements / longest, 1));
    // The queries of a long prompt see very different keys, so a tile keeps to one head.
    run_rows_ = spec_.queries >= 48 ? spec_.queries : spec_.group_rows;
    tile_rows_ = min(most_rows, run_rows_);
    // Half of a causal tile's last square of scores is computed in vain.
    if (spec_.causal) tile_rows_ = min<std::int64_t>(tile_rows_, spec_.capacity > 512 ? 96 : 48);
    if (spec_.rows / run_rows_ % parallel_.size() != 0)
      tile_rows_ = parallel_.piece(run_rows_, tile_rows_, 8);
    for (std::int64_t row = 0; row < tile_rows_; ++row)
      query_offsets_.push_back(static_cast<std::int32_t>(row * spec_.width * 4));

    spans_ = parallel_.reserve<KeySpan>(kernel, tile_rows_);
    score_offsets_ = parallel_.reserve<std::int32_t>(kernel, tile_rows_);
    sums_ = parallel_.reserve<float>(kernel, few_rows * sums_stride());
    scores_ = parallel_.reserve<float>(kernel, tile_rows_ * spec_.capacity);
    packed_ = parallel_.reserve<float>(
        kernel, panel_width_ * max(spec_.width, tile_rows_ > few_rows ? spec_.capacity : 0));
  }

  void operator()(const Buffers& buffers) const {
    const KeyLimits limits(buffers, input_count_);
    const std::int64_t tiles = divide_up(run_rows_, tile_rows_);
    parallel_.run(spec_.rows / run_rows_ * tiles, [&](std::int64_t index, int thread) {
      const std::int64_t first = index % tiles * tile_rows_;
      const std::int64_t row = index / tiles * run_rows_ + first;
      const std::int64_t first_key = row / spec_.group_rows * spec_.capacity;
      Tile tile{.first_row = row,
                .rows = min(tile_rows_, run_rows_ - first),
                .queries = buffers.input<float>(0) + row * spec_.width,
                .keys = buffers.input<float>(1) + first_key * spec_.width,
                .values = buffers.input<float>(2) + first_key * spec_.value_width,
                .output = buffers.output<float>() + row * spec_.value_width,
                .spans = spans_.in(buffers, thread),
                .score_offsets = score_offsets_.in(buffers, thread),
                .scores = scores_.in(buffers, thread),
                .packed = packed_.in(buffers, thread),
                .sums = sums_.in(buffers, thread)};
      find_spans(tile, limits);
      if (tile.whole.size() == 0) {
        std::fill_n(tile.output, tile.rows * spec_.value_width, 0.0F);
        return;
      }
      compute_scores(tile);
      compute_shares(tile, limits.mask);
      if (tile.rows <= few_rows) return sum_values_in_place(tile, 0, tile.rows);
      sum_packed_values(tile);
    });
  }

 private:
  // So few do not repay packing the values.
  static constexpr std::int64_t few_rows = 4;
  static constexpr std::int32_t most_padding = 64;  // scores

  struct Tile {
    std::int64_t first_row;
    std::int64_t rows;
    const float* queries;
    const float* keys;
    const float* values;
    float* output;
    KeySpan* spans;  // by row
    std::int32_t* score_offsets;
    float* scores;  // [rows, keys of `whole`]
    float* packed;
    float* sums;
    KeySpan whole;           // holds all of `spans`
    bool is_ragged = false;  // some of which are shorter

    float* scores_at(std::int64_t row, std::int64_t key) const {
      return scores + row * whole.size() + (key - whole.first);
    }
  };

  std::int64_t sums_stride() const { return round_up(spec_.value_width, kernels_.float_lanes); }

  bool has_mask_by_row() const { return spec_.mask_strides[1] + spec_.mask_strides[2] != 0; }

  void find_spans(Tile& tile, const KeyLimits& limits) const {
    if (!spec_.causal && !has_mask_by_row()) {
      tile.whole = limits.span(spec_, tile.first_row);
      std::fill_n(tile.spans, tile.rows, tile.whole);
      return;
    }
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      const KeySpan span = limits.span(spec_, tile.first_row + row);
      tile.spans[row] = span;
      tile.is_ragged =
          tile.is_ragged || span.first != tile.spans[0].first || span.end != tile.spans[0].end;
      if (span.size() == 0) continue;
      tile.whole = {tile.whole.size() == 0 ? span.first : min(tile.whole.first, span.first),
                    max(tile.whole.end, span.end)};
    }
  }

  // The tile's scratch memory for a panel. Leftovers in spare columns could be subnormal, and slow.
  float* room_for(const Tile& tile, const Panel& panel, std::int64_t depth) const {
    if (panel.columns != width_of(panel)) std::fill_n(tile.packed, depth * width_of(panel), 0.0F);
    return tile.packed;
  }

  std::int64_t width_of(const Panel& panel) const {
    return std::int64_t{panel.vectors} * kernels_.float_lanes;
  }

  void multiply(const Rows& rows, const Panel& panel, const float* packed, float* output,
                std::int64_t output_stride) const {
    kernels_.float_gemm[panel.vectors - 1]({rows, packed, as_count(panel.columns), zeros_.data(),
                                            -infinity, infinity, output + panel.first,
                                            as_count(output_stride)});
  }

  Rows rows_at(const Tile& tile, const float* base, const std::int32_t* offsets,
               std::int64_t length) const {
    return {reinterpret_cast<const std::byte*>(base),
            offsets,
            as_count(tile.rows),
            query_offsets_.data(),  // the first is 0
            1,
            as_count(length)};
  }

  void compute_scores(const Tile& tile) const {
    const Rows queries = rows_at(tile, tile.queries, query_offsets_.data(), spec_.width);
    const std::int64_t count = tile.whole.size();
    for (std::int64_t first = 0; first < count && !parallel_.is_cancelled();
         first += panel_width_) {
      const std::int64_t columns = min(panel_width_, count - first);
      const Panel panel{.first = first,
                        .columns = columns,
                        .vectors = static_cast<int>(divide_up(columns, kernels_.float_lanes))};
      pack_float_panel(kernels_.float_lanes, tile.keys + tile.whole.first * spec_.width,
                       spec_.width, 1, spec_.width, panel, room_for(tile, panel, spec_.width));
      multiply(queries, panel, tile.packed, tile.scores, count);
    }
  }

  // The rest of `AttentionSpec::score`, for `count` products whose mask starts at `element`.
  void finish_scores(float* scores, Count count, const void* mask, std::int64_t element) const {
    const auto scale = [&](float factor, const float* addends) {
      if (factor != 1 || addends != nullptr)
        kernels_.normalize(scores, 0, factor, nullptr, addends, scores, count);
    };
    if (spec_.soft_cap > 0) {
      scale(spec_.score_scale, nullptr);
      scale(1 / spec_.soft_cap, nullptr);
      kernels_.unary({UnaryOp::tanh}, scores, scores, count);
    }
    const bool is_dense = mask != nullptr && spec_.mask_strides[3] == 1;
    scale(spec_.soft_cap > 0 ? spec_.soft_cap : spec_.score_scale,
          is_dense && !spec_.mask_is_boolean ? static_cast<const float*>(mask) + element : nullptr);
    if (is_dense && spec_.mask_is_boolean) {
      const std::uint8_t* __restrict shown = static_cast<const std::uint8_t*>(mask) + element;
      for (Count i = 0; i < count; ++i) {
        const float score = scores[i];
        scores[i] = shown[i] != 0 ? score : -infinity;
      }
    } else if (mask != nullptr && !is_dense) {
      for (Count i = 0; i < count; ++i) scores[i] = spec_.masked(scores[i], mask, element);
    }
  }

  // Rows that share a softmax call hide each other's latencies, but must be as long as `whole`.
  // Scores of minus infinity at a row's end change no bit.
  static bool can_be_padded(const Tile& tile, std::int64_t row) {
    const KeySpan span = tile.spans[row];
    return span.size() > 0 && span.first == tile.whole.first &&
           tile.whole.end - span.end <= most_padding;
  }

  void compute_shares(const Tile& tile, const void* mask) const {
    const std::int64_t first_start = mask != nullptr ? spec_.mask_start(tile.first_row) : 0;
    for (std::int64_t first = 0, end = 0; first < tile.rows && !parallel_.is_cancelled();
         first = end) {
      while (end < min(first + 16, tile.rows) && can_be_padded(tile, end)) ++end;
      const KeySpan span = end > first ? tile.whole : tile.spans[end++];
      if (span.size() == 0) continue;
      float* scores = tile.scores_at(first, span.first);
      if (mask == nullptr) finish_scores(scores, as_count((end - first) * span.size()), nullptr, 0);
      for (std::int64_t row = first; mask != nullptr && row < end; ++row) {
        const std::int64_t start =
            has_mask_by_row() ? spec_.mask_start(tile.first_row + row) : first_start;
        finish_scores(tile.scores_at(row, span.first), span.size(), mask,
                      start + span.first * spec_.mask_strides[3]);
      }
      for (std::int64_t row = first; tile.is_ragged && row < end; ++row)
        std::fill(tile.scores_at(row, tile.spans[row].end), tile.scores_at(row, span.end),
                  -infinity);
      kernels_.softmax(spec_.beta, scores, scores, scores, as_count(end - first), span.size());
    }
  }

  // For at most `few_rows`, each of which reads only its own span.
  void sum_values_in_place(const Tile& tile, std::int64_t first_row, std::int64_t rows) const {
    const std::int64_t width = spec_.value_width;
    std::fill_n(tile.sums, rows * sums_stride(), 0.0F);
    // A block of values stays in L1 while the rows pass over it.
    const std::int64_t block = max<std::int64_t>(4096 / width, 16);
    for (std::int64_t key = tile.whole.first; key < tile.whole.end && !parallel_.is_cancelled();
         key += block) {
      for (std::int64_t i = 0; i < rows; ++i) {
        const KeySpan span = tile.spans[first_row + i];
        const std::int64_t first = max<std::int64_t>(key, span.first);
        const std::int64_t end = min<std::int64_t>(key + block, span.end);
        if (first >= end) continue;
        kernels_.add_weighted_rows(tile.scores_at(first_row + i, first),
                                   tile.values + first * width, as_count(end - first),
                                   as_count(width), tile.sums + i * sums_stride());
      }
    }
    for (std::int64_t i = 0; i < rows; ++i)
      std::copy_n(tile.sums + i * sums_stride(), width, tile.output + (first_row + i) * width);
  }

  void sum_packed_values(const Tile& tile) const {
    const std::int64_t width = spec_.value_width;
    const KeySpan whole = tile.whole;
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      tile.score_offsets[row] = static_cast<std::int32_t>(row * whole.size() * 4);
      if (can_be_padded(tile, row)) continue;
      const KeySpan span =
          tile.spans[row].size() > 0 ? tile.spans[row] : KeySpan{whole.end, whole.end};
      std::fill(tile.scores_at(row, whole.first), tile.scores_at(row, span.first), 0.0F);
      std::fill(tile.scores_at(row, span.end), tile.scores_at(row, whole.end), 0.0F);
    }
    const Rows shares = rows_at(tile, tile.scores, tile.score_offsets, whole.size());
    for (const Panel& panel : value_panels_) {
      if (parallel_.is_cancelled()) return;
      const float* values = tile.values + whole.first * width + panel.first;
      // Values that fill just one panel are packed as they lie.
      if (panel.columns != width || width_of(panel) != width) {
        float* packed = room_for(tile, panel, whole.size());
        kernels_.copy_runs(reinterpret_cast<const std::byte*>(values), as_count(width * 4),
                           reinterpret_cast<std::byte*>(packed), as_count(width_of(panel) * 4),
                           as_count(panel.columns * 4), whole.size());
        values = packed;
      }
      multiply(shares, panel, values, tile.output, width);
    }
    // A share of zero hides a value unless that is infinite or NaN.
    for (std::int64_t row = 0; tile.is_ragged && row < tile.rows; ++row) {
      int found = 0;
      for (std::int64_t i = 0; i < width; ++i)
        found |= is_nan(tile.output[row * width + i]) ? 1 : 0;
      if (found != 0) sum_values_in_place(tile, row, 1);
    }
  }

  const MicroKernels& kernels_;
  AttentionSpec spec_;
  std::size_t input_count_;
  ParallelFor parallel_;
  std::int64_t panel_width_;
  std::vector<Panel> value_panels_;
  std::vector<float> zeros_;   // the products' bias
  std::int64_t run_rows_ = 0;  // tiles do not cross a multiple of this
  std::int64_t tile_rows_ = 0;
  std::vector<std::int32_t> query_offsets_;
  ThreadScratch<KeySpan> spans_;
  ThreadScratch<std::int32_t> score_offsets_;
  ThreadScratch<float> sums_;
  ThreadScratch<float> scores_;
  ThreadScratch<float> packed_;
};

}  // namespace

KVANT_SETUP KernelFactory attention_operator(const Layer& layer, const Operands& operands) {
  const auto* attention = layer.as<Attention>();
  if (attention == nullptr || operands.output().count() == 0 ||
      max(operands.input(1).shape[2], operands.input(1).shape[3]) > longest_attention_row)
    return {};
  return [attention, &operands](Context& context) {
    Kernel kernel{.name = "float attention"};
    kernel.run = AttentionKernel(context, kernel, *attention, operands);
    return kernel;
  };
}

}  // namespace kvant::core::cpu
