#include "layers/nn/paged_attention.h"

#include <algorithm>

#include "backends/cpu/ops/operators.h"

// A tile is a few tokens' queries for one head of keys. Its scores are computed page by page, its
// softmax row by row, and its results strip by strip. So where tiles are too few for the threads,
// as for one new token, each of those steps is shared out instead, and no sum changes its order.
namespace kvant::core::cpu {
namespace {

class PagedAttentionKernel {
 public:
  KVANT_SETUP PagedAttentionKernel(Context& context, Kernel& kernel, const PagedAttentionSpec& spec)
      : kernels_(context.kernels),
        spec_(spec),
        parallel_(context, cycles(spec.capacity)),
        least_split_cycles_(4 * context.least_shared_cycles),
        tile_tokens_(min(spec.tokens, 6 * divide_up(4, spec.group()))),
        tiles_(divide_up(spec.tokens, tile_tokens_) * spec.layout.key_heads),
        may_split_(tiles_ < 2 * parallel_.size() && tiles_ % parallel_.size() != 0) {
    const std::int64_t width = round_up(spec.layout.width, page);
    const std::int64_t reach = spec.window > 0 && spec.window < spec.capacity
                                   ? round_up(spec.window + tile_tokens_, page) + page
                                   : spec.capacity;
    // Rows a power of two apart would share a set of the cache.
    score_stride_ = min(reach, spec.capacity) + 16;
    tile_floats_ = tile_tokens_ * spec.group() * (width + score_stride_);
    if (may_split_) {
      shared_memory_ = kernel.reserve<float>(tiles_ * tile_floats_);
    } else {
      own_memory_ = parallel_.reserve<float>(kernel, tile_floats_);
    }
  }

  void operator()(const Buffers& buffers) const {
    const std::int64_t position = spec_.position(buffers);
    const auto tile_at = [&](std::int64_t index, int thread) {
      return tile_of(buffers, position, index,
                     may_split_ ? shared_memory_.in(buffers) + index * tile_floats_
                                : own_memory_.in(buffers, thread));
    };
    const auto in_parts = [&](std::int64_t parts, auto... steps) {
      parallel_.run(tiles_ * parts, [&](std::int64_t index, int thread) {
        const Tile tile = tile_at(index / parts, thread);
        ((this->*steps)(tile, Part{index % parts, parts}), ...);
      });
    };
    using Self = PagedAttentionKernel;
    if (!may_split_ || cycles(spec_.span(position).size()) < least_split_cycles_)
      return in_parts(1, &Self::compute_scores, &Self::compute_shares, &Self::compute_results);
    in_parts(parallel_.size(), &Self::compute_scores);
    in_parts(parallel_.size(), &Self::compute_shares);
    in_parts(parallel_.size(), &Self::compute_results);
  }

 private:
  static constexpr std::int64_t page = PageLayout::tokens;
  static constexpr float no_bias[page] = {};

  struct Tile {
    std::int64_t position;  // of its first token
    std::int64_t tokens;
    KeySpan whole;  // all that its rows see
    const float* queries;
    float* output;
    const std::uint16_t* pages;  // from its head's place in the first
    float* scores;               // [token, head of the group, key from the first page of `whole`]
    float* dense;                // [token, head of the group, width]: the queries, then the results
  };

  struct Part {
    std::int64_t index;
    std::int64_t count;

    std::int64_t first(std::int64_t size) const { return size * index / count; }
    std::int64_t end(std::int64_t size) const { return size * (index + 1) / count; }
  };

  double cycles(std::int64_t keys) const {
    return static_cast<double>((spec_.tokens + 2) * spec_.heads * spec_.layout.width) *
           static_cast<double>(keys) * 2 / kernels_.float_lanes;
  }

  // Early and late tokens alternate, since the late ones see more keys.
  Tile tile_of(const Buffers& buffers, std::int64_t position, std::int64_t index,
               float* memory) const {
    const PageLayout& layout = spec_.layout;
    const std::int64_t per_head = tiles_ / layout.key_heads;
    const std::int64_t head = index / per_head;
    const std::int64_t turn = index % per_head;
    const std::int64_t first = (turn % 2 == 0 ? turn / 2 : per_head - 1 - turn / 2) * tile_tokens_;
    const std::int64_t tokens = min(tile_tokens_, spec_.tokens - first);
    const std::int64_t start = (first * spec_.heads + head * spec_.group()) * layout.width;
    return {position + first,
            tokens,
            {spec_.span(position + first).first, spec_.span(position + first + tokens - 1).end},
            buffers.input<float>(0) + start,
            buffers.output<float>() + start,
            buffers.input<std::uint16_t>(1) + layout.key_at(head, 0, 0),
            memory,
            memory + tile_tokens_ * spec_.group() * score_stride_};
  }

  float* score_at(const Tile& tile, std::int64_t row, std::int64_t key) const {
    return tile.scores + row * score_stride_ + (key - tile.whole.first / page * page);
  }

  void compute_scores(const Tile& tile, Part part) const {
    const PageLayout& layout = spec_.layout;
    const std::int64_t group_floats = spec_.group() * layout.width;
    const std::int64_t first_page = tile.whole.first / page;
    const std::int64_t pages = divide_up(tile.whole.end, page) - first_page;
    // A whole tile's queries are copied together. Parts read them token by token, where they lie.
    const bool copies = part.count == 1 && tile.tokens > 1;
    for (std::int64_t token = 0; copies && token < tile.tokens; ++token) {
      std::copy_n(tile.queries + token * spec_.heads * layout.width, group_floats,
                  tile.dense + token * group_floats);
    }
    for (std::int64_t i = part.first(pages); i < part.end(pages); ++i) {
      for (std::int64_t token = 0; token < (copies ? 1 : tile.tokens); ++token) {
        kernels_.half_gemm[0](
            {.rows = copies ? tile.dense : tile.queries + token * spec_.heads * layout.width,
             .row_stride = as_count(layout.width),
             .count = as_count(spec_.group() * (copies ? tile.tokens : 1)),
             .weights = tile.pages + (first_page + i) * layout.page_size(),
             .end_term = as_count(layout.width),
             .ahead = as_count(layout.page_size()),
             .bias = no_bias,
             .output = score_at(tile, token * spec_.group(), (first_page + i) * page),
             .output_stride = as_count(score_stride_)});
      }
    }
  }

  void compute_shares(const Tile& tile, Part part) const {
    const std::int64_t rows = tile.tokens * spec_.group();
    for (std::int64_t row = part.first(rows); row < part.end(rows); ++row) {
      const KeySpan span = spec_.span(tile.position + row / spec_.group());
      float* scores = score_at(tile, row, span.first);
      kernels_.softmax(spec_.scale, scores, scores, scores, 1, span.size());
      std::fill(score_at(tile, row, tile.whole.first), scores, 0.0F);
      std::fill(scores + span.size(), score_at(tile, row, tile.whole.end), 0.0F);
    }
  }

  void compute_results(const Tile& tile, Part part) const {
    const PageLayout& layout = spec_.layout;
    for (std::int64_t strip = part.first(layout.strips()); strip < part.end(layout.strips());
         ++strip) {
      const std::int64_t columns = min(page, layout.width - strip * page);
      const auto multiply = [&](std::int64_t token, std::int64_t tokens, KeySpan span,
                                float* output, std::int64_t stride) {
        kernels_.half_gemm[0]({.rows = score_at(tile, token * spec_.group(), span.first),
                               .row_stride = as_count(score_stride_),
                               .count = as_count(tokens * spec_.group()),
                               .weights = tile.pages + layout.value_at(0, 0, strip * page),
                               .page_stride = as_count(layout.page_size()),
                               .first_term = span.first,
                               .end_term = span.end,
                               .ahead = as_count(layout.page_size()),
                               .bias = no_bias,
                               .output = output,
                               .output_stride = as_count(stride),
                               .columns = as_count(columns)});
      };
      float* dense = tile.dense + strip * tile_tokens_ * spec_.group() * page;
      if (tile.tokens > 1) multiply(0, tile.tokens, tile.whole, dense, columns);
      for (std::int64_t token = 0; token < tile.tokens; ++token) {
        float* output = tile.output + token * spec_.heads * layout.width + strip * page;
        // A share of zero hides a value unless that is infinite or NaN.
        int has_nan = 0;
        for (std::int64_t head = 0; tile.tokens > 1 && head < spec_.group();
             ++head, dense += columns) {
          for (std::int64_t i = 0; i < columns; ++i) {
            output[head * layout.width + i] = dense[i];
            has_nan |= is_nan(dense[i]) ? 1 : 0;
          }
        }
        if (tile.tokens == 1 || has_nan != 0)
          multiply(token, 1, spec_.span(tile.position + token), output, layout.width);
      }
    }
  }

  const MicroKernels& kernels_;
  PagedAttentionSpec spec_;
  ParallelFor parallel_;
  double least_split_cycles_;
  std::int64_t tile_tokens_;
  std::int64_t tiles_;
  bool may_split_;
  std::int64_t score_stride_ = 0;
  std::int64_t tile_floats_ = 0;
  Scratch<float> shared_memory_;
  ThreadScratch<float> own_memory_;
};

}  // namespace

KVANT_SETUP KernelFactory paged_attention_operator(const Layer& layer, const Operands& operands) {
  const auto* attention = layer.as<PagedAttention>();
  if (attention == nullptr || operands.output().count() == 0) return {};
  return [spec = attention->spec(operands)](Context& context) {
    Kernel kernel{.name = "paged attention"};
    kernel.run = PagedAttentionKernel(context, kernel, spec);
    return kernel;
  };
}

}  // namespace kvant::core::cpu
