#include "backends/cpu/drivers/integer_problem.h"
#include "backends/cpu/drivers/packing.h"

// Products by `ScreeningKernels`. A band with too many outliers is widened to int16 instead, and so
// is each panel in its turn.
namespace kvant::core::cpu {
namespace {

constexpr DotFormat screened_format{8, 4, 1};
// Fewer rows do not repay the widening of the panels.
constexpr Count fewest_widened_rows = 4;

PackedPanels pack_unsigned(const MicroKernels& kernels, const IntegerProblem& problem,
                           const std::vector<Panel>& panels, WeightCache& cache) {
  const QuantizedTensor filters = problem.filters.read();
  const std::int64_t depth = problem.shape.depth();
  const std::int64_t vector = vector_bytes(screened_format, 1, depth);
  const std::uint8_t flip = flip_to_unsigned(problem.weight_dtype);
  PackedPanels packed{
      cache.allocate(total_vectors(panels) * vector),
      std::vector<std::int32_t>(problem.shape.columns + ScreenedRows::panel_columns)};
  for (const Panel& panel : panels) {
    kernels.screening.pack_panel(filters.codes().data<std::uint8_t>() + panel.first * depth,
                                 as_count(panel.columns), as_count(depth), flip,
                                 packed.panels.data() + panel.vectors_before * vector,
                                 &packed.column_sums[panel.first]);
  }
  for (std::int32_t& sum : packed.column_sums)
    sum = static_cast<std::int32_t>(sum - depth * (problem.weight_zero_points[0] + flip));
  return packed;
}

class ScreenedSums {
 public:
  [[gnu::cold]] ScreenedSums(Context& context, Kernel& kernel, const IntegerProblem& problem)
      : kernels_(context.kernels),
        input_(problem.input, screened_format),
        depth_(as_count(problem.shape.depth())),
        columns_(problem.shape.columns),
        output_bytes_(problem.output_bytes()),
        weight_zero_point_(problem.weight_zero_points[0] + flip_to_unsigned(problem.weight_dtype)),
        is_dense_(problem.shape.is_flat() && problem.shape.groups == 1),
        panels_(make_panels(columns_, problem.shape.groups, screened_format.lanes, 2)),
        weights_(context.weights->get(
            problem.filters.source, problem.packed_layout("screened", screened_format),
            [&] { return pack_unsigned(kernels_, problem, panels_, *context.weights); })),
        terms_(problem, screened_format, weights_->column_sums),
        team_(context, gemm_cycles(problem.shape, kernels_.gemm.format, weights_->panels.size())),
        bands_(problem.shape, {1, 1, output_bytes_, input_.flip != 0, true}, panels_.size(), team_,
               context.caches),
        staging_(team_.reserve<std::byte>(kernel, bands_.staging_bytes())),
        gathered_(team_.reserve<std::uint8_t>(kernel, is_dense_ ? 0 : most_rows() * depth_)),
        screened_(team_.reserve<std::int8_t>(kernel, 2 * most_rows() * depth_)),
        outliers_(team_.reserve<Outlier>(kernel, most_outliers(most_rows(), std::ssize(panels_)) +
                                                     ScreenedRows::spare_outliers)),
        row_terms_(team_.reserve<std::int32_t>(kernel, most_rows())),
        start_offsets_(team_.reserve<std::int32_t>(kernel, most_rows())),
        starts_(
            team_.reserve<std::int32_t>(kernel, (most_rows() + 1) * ScreenedRows::panel_columns)),
        wide_panel_(team_.reserve<std::byte>(
            kernel,
            most_rows() < fewest_widened_rows ? 0 : 2 * depth_ * ScreenedRows::panel_columns)),
        wide_offsets_(most_rows()) {
    for (std::int64_t row = 0; row < most_rows(); ++row)
      wide_offsets_[row] = static_cast<std::int32_t>(2 * row * depth_);
    tasks_.reserve(panels_.size());
    for (const Panel& panel : panels_) {
      tasks_.push_back(
          {weights_->panels.data() + panel.vectors_before * screened_format.lanes * depth_,
           as_count(panel.columns), &weights_->column_sums[panel.first], terms_.from(panel.first),
           as_count(columns_ * output_bytes_)});
    }
  }

  const std::vector<std::int32_t>& column_sums() const { return weights_->column_sums; }

  void operator()(const Buffers& buffers, const IntegerCall& call) const {
    team_.run(bands_.tasks(), [&](std::int64_t index, int thread) {
      run(buffers, call, bands_.task(index), thread);
    });
  }

 private:
  std::int64_t most_rows() const { return bands_.most_pixels(); }

  // In cycles, an outlier takes about 25 to find and 4 for each panel. Doing without loses 0.6 on
  // each step of each row, and 2 on each step of a panel.
  Count most_outliers(std::int64_t rows, std::int64_t panels) const {
    return as_count(depth_ / 4 * (3 * rows + 10) * panels / (125 + 20 * panels));
  }

  ScreenedRows screen(const Buffers& buffers, int thread, const Rows& rows, std::uint8_t zero_point,
                      std::int64_t panels) const {
    const ScreeningKernels& kernels = kernels_.screening;
    ScreenedRows screened{.codes = reinterpret_cast<const std::uint8_t*>(rows.base),
                          .count = rows.count,
                          .depth = depth_,
                          .centre = clamped<std::int32_t>(zero_point, 64, 192),
                          .weight_zero_point = weight_zero_point_,
                          .most_outliers = most_outliers(rows.count, panels),
                          .terms = screened_.in(buffers, thread),
                          .outliers = outliers_.in(buffers, thread),
                          .row_terms = row_terms_.in(buffers, thread),
                          .start_offsets = start_offsets_.in(buffers, thread),
                          .starts = starts_.in(buffers, thread)};
    if (!is_dense_) {
      kernels.gather(rows, gathered_.in(buffers, thread));
      screened.codes = gathered_.in(buffers, thread);
    }
    kernels.row_sums(rows, screened.row_terms);
    kernels.screen(screened);
    if (is_widened(screened)) {
      kernels_.gemm.stage({.input = screened.codes,
                           .lines = 1,
                           .length = rows.count * depth_,
                           .output = reinterpret_cast<std::byte*>(screened.terms)});
    }
    return screened;
  }

  static bool is_widened(const ScreenedRows& rows) {
    return rows.outlier_count < 0 && rows.count >= fewest_widened_rows;
  }

  void multiply_widened(const ScreenedRows& rows, std::size_t index, std::byte* weights,
                        std::byte* output) const {
    const ScreenedPanel& panel = tasks_[index];
    const int vectors = panels_[index].vectors;
    kernels_.screening.widen_panel(panel.weights, vectors, depth_, weight_zero_point_, weights);
    kernels_.gemm.multiply[vectors - 1](
        {.rows = {reinterpret_cast<const std::byte*>(rows.terms), wide_offsets_.data(), rows.count,
                  wide_offsets_.data(), 1, depth_},
         .weights = weights,
         .columns = panel.columns,
         .terms = panel.terms,
         .output = output,
         .output_stride = panel.output_stride});
  }

  void run(const Buffers& buffers, const IntegerCall& call, const Bands::Task& task,
           int thread) const {
    const std::uint8_t zero_point = input_.padding(call, task.item);
    const Rows rows =
        bands_.rows(task, call.input, staging_.in(buffers, thread), [&](Staging staging) {
          staging.flip = input_.flip;
          staging.fill = zero_point;
          kernels_.screening.stage(staging);
        });
    auto* band = static_cast<std::byte*>(call.output) + task.first_pixel * columns_ * output_bytes_;
    for (std::size_t index = task.first_panel, end = index; index < task.end_panel;) {
      const std::int64_t group = panels_[index].group;
      while (end < task.end_panel && panels_[end].group == group) ++end;
      const ScreenedRows screened = screen(buffers, thread, bands_.of_group(rows, group),
                                           zero_point, static_cast<std::int64_t>(end - index));
      for (; index < end; ++index) {
        std::byte* output = band + panels_[index].first * output_bytes_;
        if (is_widened(screened)) {
          multiply_widened(screened, index, wide_panel_.in(buffers, thread), output);
        } else {
          kernels_.screening.multiply(screened, tasks_[index], output);
        }
      }
    }
    if (call.after != nullptr) (*call.after)(buffers, region_of(task, rows, panels_));
  }

  const MicroKernels& kernels_;
  FormattedInput input_;
  Count depth_;
  std::int64_t columns_;
  std::int64_t output_bytes_;
  std::int32_t weight_zero_point_;  // of the unsigned weights
  bool is_dense_;
  std::vector<Panel> panels_;
  std::shared_ptr<const PackedPanels> weights_;
  ColumnArrays terms_;
  Team team_;
  Bands bands_;
  ThreadScratch<std::byte> staging_;
  ThreadScratch<std::uint8_t> gathered_;
  ThreadScratch<std::int8_t> screened_;
  ThreadScratch<Outlier> outliers_;
  ThreadScratch<std::int32_t> row_terms_;
  ThreadScratch<std::int32_t> start_offsets_;
  ThreadScratch<std::int32_t> starts_;
  ThreadScratch<std::byte> wide_panel_;
  std::vector<std::int32_t> wide_offsets_;
  std::vector<ScreenedPanel> tasks_;
};

}  // namespace

bool suits_screening(const MicroKernels& kernels, const ProblemShape& shape) {
  // A picture's own pixels fill their range evenly, and small products do not repay the screening.
  const std::int64_t columns = shape.columns / shape.groups;
  return kernels.screening.screen != nullptr && shape.channels / shape.groups >= 8 &&
         columns >= 16 && columns * shape.depth() >= 768 && shape.depth() % 4 == 0 &&
         shape.width.output * shape.height.span() <= (1 << 22) / shape.depth();
}

[[gnu::cold]] PreparedSums prepare_screened_sums(Context& context, Kernel& kernel,
                                                 const IntegerProblem& problem) {
  return PreparedSums::of("screened gemm", ScreenedSums(context, kernel, problem));
}

}  // namespace kvant::core::cpu
