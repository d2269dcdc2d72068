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
      const std::int64_t count = at_most(vectors * lanes, group_columns - done);
      panels.push_back(
          {group, group * group_columns + done, count, static_cast<int>(vectors), vectors_before});
      vectors_before += vectors;
      done += count;
    }
  }
  return panels;
}

Bands::Bands(const ProblemShape& shape, const Format& format, std::size_t panels, const Team& team,
             const Caches& caches)
    : shape_(shape),
      format_(format),
      across_(shape.width),
      stages_(format.always_stage || across_.is_padded() || Reach(shape.height).is_padded()),
      panels_(static_cast<std::int64_t>(panels)),
      group_bytes_(shape.channels / shape.groups * format.staged_bytes),
      segment_length_(as_count(segment_length(shape))) {
  choose_sizes(team, caches);
  make_offsets();
}

std::int64_t Bands::segment_length(const ProblemShape& shape) {
  const bool whole_rows = shape.groups == 1 && shape.width.dilation == 1 && !shape.reversed;
  return whole_rows ? shape.width.size * shape.channels : shape.channels / shape.groups;
}

void Bands::choose_sizes(const Team& team, const Caches& caches) {
  const std::int64_t height = shape_.height.output;
  const std::int64_t width = shape_.width.output;
  const std::int64_t weight_bytes = shape_.columns * shape_.depth() * format_.staged_bytes;
  const std::int64_t input_row =
      (format_.gathers ? 2 * width * shape_.depth()
                       : shape_.height.stride * across_.size() * shape_.channels) *
      format_.staged_bytes;
  const std::int64_t output_row = width * shape_.columns * format_.output_bytes;

  // Each band passes over all the weights. While those stay in L2, a band should stay in L1;
  // otherwise it should be as large as L2 allows, so that the weights come from afar seldom.
  std::int64_t rows =
      at_least(caches.level1 * 2 / 3 / (input_row + output_row), divide_up(2 * whole_tiles, width));
  if (weight_bytes > caches.level2 / 4) rows = at_least(rows, caches.level2 / 4 / input_row);
  // Staging must not be mostly the rows that bands share.
  if (stages_) rows = at_least(rows, (shape_.height.span() - 1) / shape_.height.stride);
  rows = at_most(rows, height);

  // Threads share the larger operand out, and each read all of the smaller.
  const bool shares_columns =
      team.size() > 1 && panels_ > 1 && shape_.batch * divide_up(height, rows) < 4 * team.size() &&
      (weight_bytes > shape_.batch * height * (input_row + output_row) || height < team.size());
  const std::int64_t step = whole_tiles / std::gcd(whole_tiles, width);
  if (shares_columns) panel_runs_ = at_most<std::int64_t>(panels_, team.size());
  band_rows_ = rows == height && (shares_columns || shape_.batch >= team.size())
                   ? height
                   : at_most(team.even_piece(height, rows, step), height);
  bands_ = divide_up(height, band_rows_);
}

void Bands::make_offsets() {
  const std::int64_t pixel = shape_.channels * format_.staged_bytes;
  const std::int64_t line = (stages_ ? across_.size() : shape_.width.input) * pixel;
  offsets_.reserve(band_rows_ * shape_.width.output);
  for (std::int64_t y = 0; y < band_rows_; ++y) {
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

std::int64_t Bands::staging_bytes() const {
  return stages_ ? Reach(shape_.height, 0, band_rows_).size() * across_.size() * shape_.channels *
                       format_.staged_bytes
                 : 0;
}

Bands::Task Bands::task(std::int64_t index) const {
  Task task{.rows = band_rows_, .end_panel = static_cast<std::size_t>(panels_)};
  if (panel_runs_ > 1) {
    const std::int64_t run = index / (shape_.batch * bands_);
    task.first_panel = static_cast<std::size_t>(panels_ * run / panel_runs_);
    task.end_panel = static_cast<std::size_t>(panels_ * (run + 1) / panel_runs_);
    index %= shape_.batch * bands_;
  }
  if (index >= bands_) {
    task.item = index / bands_;
    index %= bands_;
  }
  task.first_row = index * band_rows_;
  task.rows = at_most(band_rows_, shape_.height.output - task.first_row);
  task.first_pixel = task.item * shape_.pixels() + task.first_row * shape_.width.output;
  return task;
}

}  // namespace kvant::core::cpu
