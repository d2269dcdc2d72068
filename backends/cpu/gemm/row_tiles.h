#pragma once

#include "backends/cpu/gemm/problem.h"

namespace kvant::core::cpu {

// Cuts a problem into tasks: row tiles of output rows, by runs of panels. The micro-kernel reads a
// row tile's windows where they lie, or, if they need padding or another format, in a staged copy
// of the input rows. There is no im2col: one row of a window is one segment.
class RowTiles {
 public:
  struct Format {
    std::int64_t input_bytes = 1;  // of an element
    std::int64_t staged_bytes = 1;
    std::int64_t output_bytes = 1;
    bool always_stage = false;
    bool gathers = false;  // each window is then copied whole
  };
  struct Task {
    std::int64_t item = 0;
    std::int64_t first_row = 0;
    std::int64_t rows = 0;
    std::int64_t first_pixel = 0;  // in the whole output
    std::size_t first_panel = 0;
    std::size_t end_panel = 0;
  };

  RowTiles(const ProblemShape& shape, const Format& format, std::size_t panels,
           const ParallelFor& parallel, const Caches& caches);

  // Elements of each segment; the weights are packed to match.
  static std::int64_t segment_length(const ProblemShape& shape);

  std::int64_t tasks() const { return shape_.batch * row_tiles_ * panel_runs_; }
  Task task(std::int64_t index) const;
  std::int64_t most_pixels() const { return std::ssize(offsets_); }
  std::int64_t staging_bytes() const;

  // `stage(Staging)` is called with counts in elements; it chooses `flip` and `fill`.
  template <class Stage>
  Rows rows(const Task& task, const void* input, std::byte* staging, const Stage& stage) const {
    const Reach down(shape_.height, task.first_row, task.rows);
    const std::int64_t channels = shape_.channels;
    const std::int64_t line = shape_.width.input * channels;
    const auto* first =
        static_cast<const std::uint8_t*>(input) +
        (task.item * shape_.input_size() + down.first * line + across_.first * channels) *
            format_.input_bytes;
    if (!stages_) return rows_at(reinterpret_cast<const std::byte*>(first), task);

    const std::int64_t staged_line = across_.size() * channels;
    const auto at = [&](std::int64_t row) {
      return staging + row * staged_line * format_.staged_bytes;
    };
    if (down.before > 0)
      stage({.lines = 1, .before = as_count(down.before * staged_line), .output = staging});
    const bool whole_lines = !across_.is_padded() && staged_line == line;
    stage({.input = first,
           .input_stride = as_count(line),
           .lines = as_count(whole_lines ? 1 : down.length),
           .before = as_count(across_.before * channels),
           .length = as_count(whole_lines ? down.length * line : across_.length * channels),
           .after = as_count(across_.after * channels),
           .output = at(down.before)});
    if (down.after > 0)
      stage({.lines = 1,
             .before = as_count(down.after * staged_line),
             .output = at(down.before + down.length)});
    return rows_at(staging, task);
  }

  // The same rows, for another group's channels.
  Rows of_group(Rows rows, std::int64_t group) const {
    rows.base += group * group_bytes_;
    return rows;
  }

 private:
  void choose_sizes(const ParallelFor& parallel, const Caches& caches);
  void make_offsets();
  Rows rows_at(const std::byte* base, const Task& task) const {
    return {base,
            offsets_.data(),
            as_count(task.rows * shape_.width.output),
            segment_offsets_.data(),
            std::ssize(segment_offsets_),
            segment_length_};
  }

  ProblemShape shape_;
  Format format_;
  Reach across_;
  bool stages_;
  std::int64_t panels_;
  std::int64_t rows_per_tile_ = 1;
  std::int64_t row_tiles_ = 1;
  std::int64_t panel_runs_ = 1;
  std::int64_t group_bytes_ = 0;
  Count segment_length_;
  std::vector<std::int32_t> offsets_;
  std::vector<std::int32_t> segment_offsets_;
};

}  // namespace kvant::core::cpu
