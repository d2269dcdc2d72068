#include "backends/cpu/gemm/row_tiles.h"

#include <algorithm>
#include <numeric>

namespace kvant::core::cpu {
namespace {

// Every tile height divides it.
constexpr std::int64_t whole_tiles = 24;

}  // namespace

std::vector<Panel> make_panels(std::int64_t columns, std::int64_t groups, int lanes,
                               int most_vectors) {
  const std::int64_t group_columns = columns / groups;
  std::vector<Panel> panels;
  std::int64_t vectors_before = 0;
  for (std::int64_t group = 0; group < groups; ++group) {
    for (std::int64_t done = 0; done < group_columns;) {
      const std::int64_t left = divide_up(group_columns - done, lanes);
      const std::int64_t vectors = divide_up(left, divide_up(left, most_vectors));
      const std::int64_t count = min(vectors * lanes, group_columns - done);
      panels.push_back(
          {group, group * group_columns + done, count, static_cast<int>(vectors), vectors_before});
      vectors_before += vectors;
      done += count;
    }
  }
  return panels;
}

RowTiles::RowTiles(const ProblemShape& shape, const Format& format, std::size_t panels,
                   const ParallelFor& parallel, const Caches& caches)
    : shape_(shape),
      format_(format),
      across_(shape.width),
      stages_(format.always_stage || across_.is_padded() || Reach(shape.height).is_padded()),
      panels_(static_cast<std::int64_t>(panels)),
      group_bytes_(shape.channels / shape.groups * format.staged_bytes),
      segment_length_(as_count(segment_length(shape))) {
  choose_sizes(parallel, caches);
  make_offsets();
}

std::int64_t RowTiles::segment_length(const ProblemShape& shape) {
  const bool whole_rows = shape.groups == 1 && shape.width.dilation == 1 && !shape.reversed;
  return whole_rows ? shape.width.size * shape.channels : shape.channels / shape.groups;
}

void RowTiles::choose_sizes(const ParallelFor& parallel, const Caches& caches) {
  const std::int64_t height = shape_.height.output;
  const std::int64_t width = shape_.width.output;
  const std::int64_t weight_bytes = shape_.columns * shape_.depth() * format_.staged_bytes;
  const std::int64_t input_row =
      (format_.gathers ? 2 * width * shape_.depth()
                       : shape_.height.stride * across_.size() * shape_.channels) *
      format_.staged_bytes;
  const std::int64_t output_row = width * shape_.columns * format_.output_bytes;

  // Each row tile passes over all the weights. While those stay in L2, a row tile should stay in
  // L1; otherwise it should be as large as L2 allows, so that the weights come from afar seldom.
  std::int64_t rows =
      max(caches.level1 * 2 / 3 / (input_row + output_row), divide_up(2 * whole_tiles, width));
  if (weight_bytes > caches.level2 / 4) rows = max(rows, caches.level2 / 4 / input_row);
  // Staging must not be mostly the rows that row tiles share.
  if (stages_) rows = max(rows, (shape_.height.span() - 1) / shape_.height.stride);
  rows = min(rows, height);

  // Threads share the larger operand out, and each read all of the smaller.
  const bool shares_columns =
      parallel.size() > 1 && panels_ > 1 &&
      shape_.batch * divide_up(height, rows) < 4 * parallel.size() &&
      (weight_bytes > shape_.batch * height * (input_row + output_row) || height < parallel.size());
  const std::int64_t step = whole_tiles / std::gcd(whole_tiles, width);
  if (shares_columns) panel_runs_ = min<std::int64_t>(panels_, parallel.size());
  rows_per_tile_ = rows == height && (shares_columns || shape_.batch >= parallel.size())
                       ? height
                       : min(parallel.even_piece(height, rows, step), height);
  row_tiles_ = divide_up(height, rows_per_tile_);
}

void RowTiles::make_offsets() {
  const std::int64_t pixel = shape_.channels * format_.staged_bytes;
  const std::int64_t line = (stages_ ? across_.size() : shape_.width.input) * pixel;
  offsets_.reserve(rows_per_tile_ * shape_.width.output);
  for (std::int64_t y = 0; y < rows_per_tile_; ++y) {
    for (std::int64_t x = 0; x < shape_.width.output; ++x) {
      offsets_.push_back(static_cast<std::int32_t>(y * shape_.height.stride * line +
                                                   x * shape_.width.stride * pixel));
    }
  }
  const std::int64_t segments_across = shape_.depth() / segment_length_ / shape_.height.size;
  for (std::int64_t y = 0; y < shape_.height.size; ++y) {
    for (std::int64_t x = 0; x < segments_across; ++x) {
      segment_offsets_.push_back(static_cast<std::int32_t>(y * shape_.height.dilation * line +
                                                           x * shape_.width.dilation * pixel));
    }
  }
  if (shape_.reversed) std::reverse(segment_offsets_.begin(), segment_offsets_.end());
}

std::int64_t RowTiles::staging_bytes() const {
  return stages_ ? Reach(shape_.height, 0, rows_per_tile_).size() * across_.size() *
                       shape_.channels * format_.staged_bytes
                 : 0;
}

RowTiles::Task RowTiles::task(std::int64_t index) const {
  Task task{.rows = rows_per_tile_, .end_panel = static_cast<std::size_t>(panels_)};
  if (panel_runs_ > 1) {
    const std::int64_t run = index / (shape_.batch * row_tiles_);
    task.first_panel = static_cast<std::size_t>(panels_ * run / panel_runs_);
    task.end_panel = static_cast<std::size_t>(panels_ * (run + 1) / panel_runs_);
    index %= shape_.batch * row_tiles_;
  }
  if (index >= row_tiles_) {
    task.item = index / row_tiles_;
    index %= row_tiles_;
  }
  task.first_row = index * rows_per_tile_;
  task.rows = min(rows_per_tile_, shape_.height.output - task.first_row);
  task.first_pixel = task.item * shape_.pixels() + task.first_row * shape_.width.output;
  return task;
}

}  // namespace kvant::core::cpu
