#include "backends/cpu/conv/pixel_folding.h"
#include "backends/cpu/gemm/pack_panels.h"
#include "backends/cpu/gemm/packing.h"
#include "backends/cpu/gemm/row_tiles.h"

namespace kvant::core::cpu {
namespace {

struct PanelsKey {
  IntegerWeightsKey weights;
  int vectors;
  std::int64_t segment_length;

  bool operator==(const PanelsKey&) const = default;
};

class PackedGemm {
 public:
  KVANT_SETUP PackedGemm(Context& context, Kernel& kernel, const IntegerProblem& problem,
                         std::int64_t folded_pixels)
      : kernels_(context.kernels.gemm),
        format_(kernels_.format),
        input_(problem.input, format_),
        columns_(problem.shape.columns),
        output_bytes_(problem.output_bytes()),
        folded_pixels_(folded_pixels),
        panels_(make_panels(columns_, problem.shape.groups, format_.lanes, kernels_.vectors)),
        vector_bytes_(vector_bytes(format_,
                                   problem.shape.depth() / RowTiles::segment_length(problem.shape),
                                   RowTiles::segment_length(problem.shape))),
        weights_(context.weights->get(problem.filters.source,
                                      PanelsKey{problem.weights_key(format_), kernels_.vectors,
                                                RowTiles::segment_length(problem.shape)},
                                      [&] { return pack(problem, *context.weights); })),
        terms_(problem, format_, weights_->column_sums),
        factors_(
            row_sum_factors(format_, problem.weight_dtype, problem.columns->weight_zero_points)),
        parallel_(context, gemm_cycles(problem.shape, format_, weights_->panels.size())),
        row_tiles_(problem.shape,
                   {1, format_.element_bytes, output_bytes_,
                    input_.flip != 0 || format_.element_bytes != 1},
                   panels_.size(), parallel_, context.caches),
        staging_(parallel_.reserve<std::byte>(kernel, row_tiles_.staging_bytes())),
        row_sums_(parallel_.reserve<std::int32_t>(
            kernel, factors_.empty() ? 0 : row_tiles_.most_pixels())) {
    const bool prefetches = std::ssize(weights_->panels.span()) > context.caches.level1;
    gemms_.reserve(panels_.size());
    for (const Panel& panel : panels_) {
      const std::byte* weights = weights_->panels.data() + panel.vectors_before * vector_bytes_;
      const auto bytes = as_count(panel.vectors * vector_bytes_);
      gemms_.push_back({.weights = weights,
                        .columns = as_count(panel.columns),
                        .terms = terms_.from(panel.first),
                        .output_stride = as_count(columns_ * output_bytes_),
                        .upcoming = weights + bytes,
                        .upcoming_bytes = prefetches ? bytes : 0});
    }
  }

  const std::vector<std::int32_t>& column_sums() const { return weights_->column_sums; }

  void operator()(const Buffers& buffers, const IntegerCall& call) const {
    parallel_.run(row_tiles_.tasks(), [&](std::int64_t index, int thread) {
      run(buffers, call, row_tiles_.task(index), thread);
    });
  }

 private:
  PackedPanels pack(const IntegerProblem& problem, WeightCache& cache) const {
    const std::int64_t length = RowTiles::segment_length(problem.shape);
    const std::int64_t segments = problem.shape.depth() / length;
    PackedPanels packed{cache.reserve(total_vectors(panels_) * vector_bytes_),
                        std::vector<std::int32_t>(columns_)};
    const PanelPacker packer(kernels_, segments, length);
    PanelCodec codec{vector_bytes_};
    codec.pack = [&](const Panel& panel, const std::uint8_t* filters, std::byte* to) {
      packer.pack({filters, problem.weight_dtype, &problem.columns->weight_zero_points[panel.first],
                   segments * length, 1, segments, length},
                  {.columns = panel.columns, .vectors = panel.vectors}, to,
                  &packed.column_sums[panel.first]);
    };
    codec.unpack = std::bind_front(
        unpack_panel, format_, segments, length,
        packing_offsets(format_, problem.weight_dtype, problem.columns->weight_zero_points));
    pack_panels(problem.filters, panels_, codec, packed.panels);
    return packed;
  }

  void run(const Buffers& buffers, const IntegerCall& call, const RowTiles::Task& task,
           int thread) const {
    const Rows rows =
        row_tiles_.rows(task, call.input, staging_.in(buffers, thread), [&](Staging staging) {
          staging.flip = input_.flip;
          staging.fill = input_.padding(call, task.item);
          kernels_.stage(staging);
        });
    auto* output =
        static_cast<std::byte*>(call.output) + task.first_pixel * columns_ * output_bytes_;
    for (std::size_t index = task.first_panel; index < task.end_panel; ++index) {
      if (parallel_.is_cancelled()) return;
      const Panel& panel = panels_[index];
      IntegerGemm gemm = gemms_[index];
      gemm.rows = row_tiles_.of_group(rows, panel.group);
      gemm.output = output + panel.first * output_bytes_;
      // Later row tiles find the next panel in cache, and the next run of panels is another
      // thread's.
      if (task.first_row > 0 || index + 1 == task.end_panel) gemm.upcoming_bytes = 0;
      if (!factors_.empty()) {
        gemm.row_sums = row_sums_.in(buffers, thread);
        gemm.row_sum_factors = factors_.data() + panel.first;
        if (index == task.first_panel || panel.group != panels_[index - 1].group)
          kernels_.row_sums(gemm.rows, row_sums_.in(buffers, thread));
      }
      kernels_.multiply[panel.vectors - 1](gemm);
    }
    if (call.after == nullptr) return;
    const Region region = region_of(task, rows, panels_);
    (*call.after)(buffers, {region.first_pixel * folded_pixels_, region.pixels * folded_pixels_,
                            region.first_column, region.columns / folded_pixels_});
  }

  const GemmKernels& kernels_;
  DotFormat format_;
  FormattedInput input_;
  std::int64_t columns_;
  std::int64_t output_bytes_;
  std::int64_t folded_pixels_;
  std::vector<Panel> panels_;
  std::int64_t vector_bytes_;
  std::shared_ptr<const PackedPanels> weights_;
  ColumnArrays terms_;
  std::vector<std::int32_t> factors_;
  ParallelFor parallel_;
  RowTiles row_tiles_;
  ThreadScratch<std::byte> staging_;
  ThreadScratch<std::int32_t> row_sums_;
  std::vector<IntegerGemm> gemms_;  // by panel: all that is the same in every call
};

std::int64_t gemm_packed_bytes(const MicroKernels& kernels, const ProblemShape& shape) {
  const std::int64_t length = RowTiles::segment_length(shape);
  const std::int64_t vectors =
      shape.groups > 1 ? 0 : divide_up(shape.columns, kernels.gemm.format.lanes);
  return vectors * vector_bytes(kernels.gemm.format, shape.depth() / length, length);
}

KVANT_SETUP std::optional<PreparedGemm> prepare_packed_gemm(Context& context, Kernel& kernel,
                                                            const IntegerProblem& given) {
  IntegerProblem problem = given;
  const std::int64_t folded_pixels = fold_pixels(problem, context.kernels.gemm);
  return PreparedGemm::of("gemm", PackedGemm(context, kernel, problem, folded_pixels));
}

}  // namespace

const IntegerAlgorithm gemm_algorithm = {
    [](const MicroKernels&, const ProblemShape&, const Filters&) { return true; },
    gemm_packed_bytes, prepare_packed_gemm};

}  // namespace kvant::core::cpu
