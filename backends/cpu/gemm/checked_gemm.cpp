#include "backends/cpu/gemm/integer_problem.h"
#include "backends/cpu/gemm/pack_panels.h"
#include "backends/cpu/gemm/packing.h"
#include "backends/cpu/gemm/saturation_plan.h"

// Products by `CheckedKernels`, each row tile in the way that its own codes allow. A row tile with
// too many outliers is widened to int16 instead, and so is each panel in its turn.
namespace kvant::core::cpu {
namespace {

struct CheckedKey {
  IntegerWeightsKey weights;
  bool is_signed;

  bool operator==(const CheckedKey&) const = default;
};

constexpr DotFormat checked_format{8, 4, 1};
// Fewer rows do not repay a copy of each panel in another form.
constexpr Count fewest_converting_rows = 4;
// Up to here, codes are smaller as they are than less the least centre of signed terms.
constexpr std::int32_t highest_unsigned_zero_point = 32;

struct CheckedWeights : PackedPanels {
  std::vector<WeightEnergies> energies;
};

CheckedWeights pack_checked(const CheckedKernels& kernels, const IntegerProblem& problem,
                            const std::vector<Panel>& panels, bool is_signed, WeightCache& cache) {
  const Count depth = as_count(problem.shape.depth());
  const std::int64_t vector = vector_bytes(checked_format, 1, depth);
  const std::uint8_t flip = flip_to_unsigned(problem.weight_dtype);
  CheckedWeights packed{
      {cache.reserve(total_vectors(panels) * vector),
       std::vector<std::int32_t>(problem.shape.columns + CheckedRows::panel_columns)},
      std::vector<WeightEnergies>(divide_up(depth, checked_block))};
  const std::uint8_t packed_flip = is_signed ? flip ^ 0x80 : flip;
  PanelCodec codec{vector};
  codec.pack = [&](const Panel& panel, const std::uint8_t* filters, std::byte* to) {
    kernels.pack_panel(filters, as_count(panel.columns), depth, packed_flip, flip, to,
                       &packed.column_sums[panel.first]);
    kernels.weigh(filters, as_count(panel.columns), depth, flip ^ 0x80, is_signed,
                  packed.energies.data());
  };
  codec.unpack = std::bind_front(unpack_panel, checked_format, 1, depth,
                                 std::vector<std::int32_t>{packed_flip});
  pack_panels(problem.filters, panels, codec, packed.panels);
  for (std::int32_t& sum : packed.column_sums)
    sum = static_cast<std::int32_t>(sum - std::int64_t{depth} *
                                              (problem.columns->weight_zero_points[0] + flip));
  return packed;
}

class CheckedGemm {
 public:
  KVANT_SETUP CheckedGemm(Context& context, Kernel& kernel, const IntegerProblem& problem)
      : kernels_(*context.kernels.saturation_check),
        wide_kernels_(context.kernels.gemm),
        input_(problem.input, checked_format),
        depth_(as_count(problem.shape.depth())),
        columns_(problem.shape.columns),
        output_bytes_(problem.output_bytes()),
        weight_zero_point_(problem.columns->weight_zero_points[0] +
                           flip_to_unsigned(problem.weight_dtype)),
        has_signed_weights_(!problem.input_varies &&
                            input_.zero_point <= highest_unsigned_zero_point),
        is_dense_(problem.shape.is_flat() && problem.shape.groups == 1),
        panels_(make_panels(columns_, problem.shape.groups, checked_format.lanes, 2)),
        weights_(context.weights->get(
            problem.filters.source,
            CheckedKey{problem.weights_key(checked_format), has_signed_weights_},
            [&] {
              return pack_checked(kernels_, problem, panels_, has_signed_weights_,
                                  *context.weights);
            })),
        terms_(problem, checked_format, weights_->column_sums),
        parallel_(context,
                  gemm_cycles(problem.shape, wide_kernels_.format, weights_->panels.size())),
        row_tiles_(problem.shape, {1, 1, output_bytes_, input_.flip != 0, true}, panels_.size(),
                   parallel_, context.caches),
        staging_(parallel_.reserve<std::byte>(kernel, row_tiles_.staging_bytes())),
        gathered_(parallel_.reserve<std::uint8_t>(kernel, is_dense_ ? 0 : most_rows() * depth_)),
        checked_(parallel_.reserve<std::byte>(kernel,
                                              2 * most_rows() * round_up(depth_, checked_block))),
        outliers_(parallel_.reserve<Outlier>(
            kernel,
            most_outliers(most_rows(), depth_, std::ssize(panels_)) + CheckedRows::spare_outliers)),
        row_terms_(parallel_.reserve<std::int32_t>(kernel, most_rows())),
        start_offsets_(parallel_.reserve<std::int32_t>(kernel, most_rows())),
        starts_(parallel_.reserve<std::int32_t>(kernel,
                                                (most_rows() + 1) * CheckedRows::panel_columns)),
        converted_panel_(
            parallel_.reserve<std::byte>(kernel, 2 * depth_ * CheckedRows::panel_columns)),
        wide_offsets_(most_rows()) {
    for (std::int64_t row = 0; row < most_rows(); ++row)
      wide_offsets_[row] = static_cast<std::int32_t>(2 * row * depth_);
    tasks_.reserve(panels_.size());
    for (const Panel& panel : panels_) {
      tasks_.push_back(
          {weights_->panels.data() + panel.vectors_before * checked_format.lanes * depth_,
           as_count(panel.columns), &weights_->column_sums[panel.first], terms_.from(panel.first),
           as_count(columns_ * output_bytes_)});
    }
  }

  const std::vector<std::int32_t>& column_sums() const { return weights_->column_sums; }

  void operator()(const Buffers& buffers, const IntegerCall& call) const {
    parallel_.run(row_tiles_.tasks(), [&](std::int64_t index, int thread) {
      run(buffers, call, row_tiles_.task(index), thread);
    });
  }

 private:
  std::int64_t most_rows() const { return row_tiles_.most_pixels(); }

  // Panels of one group, and a row tile of dense rows for them.
  struct Work {
    const Buffers& buffers;
    int thread;
    const std::uint8_t* codes;
    Count rows;
    std::size_t first_panel;
    std::size_t end_panel;
    std::byte* row_tile;
  };

  std::byte* output_of(const Work& work, std::size_t panel) const {
    return work.row_tile + panels_[panel].first * output_bytes_;
  }

  std::optional<CheckedRows> check_saturation(const Work& work, std::uint8_t zero_point) const {
    const bool is_unsigned = zero_point <= highest_unsigned_zero_point &&
                             (has_signed_weights_ || work.rows >= fewest_converting_rows);
    std::byte* terms = checked_.in(work.buffers, work.thread);
    CheckedRows rows{.codes = work.codes,
                     .count = work.rows,
                     .depth = depth_,
                     .energies = weights_->energies.data(),
                     .centre = is_unsigned ? 0 : clamped<std::int32_t>(zero_point, 64, 192),
                     .terms = terms,
                     .corrections = terms + work.rows * round_up(depth_, checked_block),
                     .outliers = outliers_.in(work.buffers, work.thread),
                     .start_offsets = start_offsets_.in(work.buffers, work.thread),
                     .starts = starts_.in(work.buffers, work.thread)};
    if (!plan_saturation_check(rows, kernels_,
                               static_cast<std::int64_t>(work.end_panel - work.first_panel)))
      return std::nullopt;
    rows.outlier_count = kernels_.check_saturation(rows);
    return rows.outlier_count < 0 ? std::nullopt : std::optional(rows);
  }

  // What the kernel's weights lack of the true ones, times the sum of each row's terms.
  const std::int32_t* row_terms(const Rows& rows, const CheckedRows& checked,
                                std::int32_t* terms) const {
    const bool are_signed = checked.saturation_check != SaturationCheck::pairs;
    if (are_signed && weight_zero_point_ == 128) return nullptr;
    kernels_.row_sums(rows, terms);
    // All of this wraps around.
    const auto centres = static_cast<std::uint32_t>(checked.centre * depth_);
    const auto lack = static_cast<std::uint32_t>((are_signed ? 128 : 0) - weight_zero_point_);
    for (Count row = 0, count = rows.count; row < count; ++row)
      terms[row] = static_cast<std::int32_t>((terms[row] - centres) * lack);
    return terms;
  }

  void multiply_checked(const Work& work, const CheckedRows& rows) const {
    std::byte* flipped = converted_panel_.in(work.buffers, work.thread);
    for (std::size_t index = work.first_panel; index < work.end_panel && !parallel_.is_cancelled();
         ++index) {
      CheckedPanel panel = tasks_[index];
      if ((rows.saturation_check == SaturationCheck::unsigned_runs) != has_signed_weights_) {
        kernels_.stage({.input = reinterpret_cast<const std::uint8_t*>(panel.weights),
                        .lines = 1,
                        .length = depth_ * panels_[index].vectors * checked_format.lanes,
                        .flip = 0x80,
                        .output = flipped});
        panel.weights = flipped;
      }
      kernels_.multiply(rows, panel, output_of(work, index));
    }
  }

  void multiply_widened(const Work& work) const {
    std::byte* terms = checked_.in(work.buffers, work.thread);
    std::byte* weights = converted_panel_.in(work.buffers, work.thread);
    wide_kernels_.stage(
        {.input = work.codes, .lines = 1, .length = work.rows * depth_, .output = terms});
    for (std::size_t index = work.first_panel; index < work.end_panel && !parallel_.is_cancelled();
         ++index) {
      const CheckedPanel& panel = tasks_[index];
      const int vectors = panels_[index].vectors;
      kernels_.widen_panel(panel.weights, vectors, depth_, has_signed_weights_ ? 0x80 : 0,
                           weight_zero_point_, weights);
      wide_kernels_.multiply[vectors - 1](
          {.rows = {terms, wide_offsets_.data(), work.rows, wide_offsets_.data(), 1, depth_},
           .weights = weights,
           .columns = panel.columns,
           .terms = panel.terms,
           .output = output_of(work, index),
           .output_stride = panel.output_stride});
    }
  }

  void multiply_row_by_row(const Work& work) const {
    CheckedPanel all = tasks_[work.first_panel];
    const Panel& last = panels_[work.end_panel - 1];
    all.columns = as_count(last.first + last.columns - panels_[work.first_panel].first);
    for (Count row = 0; row < work.rows; ++row) {
      kernels_.multiply_row({work.codes + row * depth_, depth_, has_signed_weights_,
                             weight_zero_point_, checked_.in(work.buffers, work.thread)},
                            all, output_of(work, work.first_panel) + row * all.output_stride);
    }
  }

  void run(const Buffers& buffers, const IntegerCall& call, const RowTiles::Task& task,
           int thread) const {
    const std::uint8_t zero_point = input_.padding(call, task.item);
    const Rows rows =
        row_tiles_.rows(task, call.input, staging_.in(buffers, thread), [&](Staging staging) {
          staging.flip = input_.flip;
          staging.fill = zero_point;
          kernels_.stage(staging);
        });
    auto* row_tile =
        static_cast<std::byte*>(call.output) + task.first_pixel * columns_ * output_bytes_;
    for (std::size_t index = task.first_panel, end = index; index < task.end_panel; index = end) {
      const std::int64_t group = panels_[index].group;
      while (end < task.end_panel && panels_[end].group == group) ++end;
      const Rows windows = row_tiles_.of_group(rows, group);
      std::uint8_t* gathered = gathered_.in(buffers, thread);
      if (!is_dense_) kernels_.gather(windows, gathered);
      const auto* codes =
          is_dense_ ? reinterpret_cast<const std::uint8_t*>(windows.base) : gathered;
      const Work work{buffers, thread, codes, rows.count, index, end, row_tile};
      if (auto checked = check_saturation(work, zero_point)) {
        checked->row_terms = row_terms(windows, *checked, row_terms_.in(buffers, thread));
        multiply_checked(work, *checked);
      } else if (rows.count >= fewest_converting_rows) {
        multiply_widened(work);
      } else {
        multiply_row_by_row(work);
      }
    }
    if (call.after != nullptr) (*call.after)(buffers, region_of(task, rows, panels_));
  }

  const CheckedKernels& kernels_;
  const GemmKernels& wide_kernels_;
  FormattedInput input_;
  Count depth_;
  std::int64_t columns_;
  std::int64_t output_bytes_;
  std::int32_t weight_zero_point_;  // of the unsigned weights
  bool has_signed_weights_;         // as they are packed
  bool is_dense_;
  std::vector<Panel> panels_;
  std::shared_ptr<const CheckedWeights> weights_;
  ColumnArrays terms_;
  ParallelFor parallel_;
  RowTiles row_tiles_;
  ThreadScratch<std::byte> staging_;
  ThreadScratch<std::uint8_t> gathered_;
  ThreadScratch<std::byte> checked_;
  ThreadScratch<Outlier> outliers_;
  ThreadScratch<std::int32_t> row_terms_;
  ThreadScratch<std::int32_t> start_offsets_;
  ThreadScratch<std::int32_t> starts_;
  ThreadScratch<std::byte> converted_panel_;
  std::vector<std::int32_t> wide_offsets_;
  std::vector<CheckedPanel> tasks_;
};

std::int64_t checked_packed_bytes(const MicroKernels& kernels, const ProblemShape& shape) {
  return shape.groups > 1 ? 0 : round_up(shape.columns, kernels.gemm.format.lanes) * shape.depth();
}

bool suits_checked_gemm(const MicroKernels& kernels, const ProblemShape& shape,
                        const Filters& /*filters*/) {
  // A picture's own pixels fill their range evenly, and small products do not repay the saturation
  // check.
  const std::int64_t columns = shape.columns / shape.groups;
  return kernels.saturation_check != nullptr && shape.channels / shape.groups >= 8 &&
         columns >= 16 && columns * shape.depth() >= 768 && shape.depth() % 4 == 0 &&
         shape.width.output * shape.height.span() <= (1 << 22) / shape.depth();
}

KVANT_SETUP std::optional<PreparedGemm> prepare_checked_gemm(Context& context, Kernel& kernel,
                                                             const IntegerProblem& problem) {
  if (!problem.has_one_weight_zero_point()) return std::nullopt;
  return PreparedGemm::of("checked gemm", CheckedGemm(context, kernel, problem));
}

}  // namespace

const IntegerAlgorithm checked_algorithm = {suits_checked_gemm, checked_packed_bytes,
                                            prepare_checked_gemm};

}  // namespace kvant::core::cpu
