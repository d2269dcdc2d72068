#include "backends/cpu/drivers/chain.h"

#include <cstring>
#include <utility>

#include "backends/cpu/drivers/drivers.h"

namespace kvant::core::cpu {
namespace {

// One stage, prepared as an ordinary layer of a band's shape.
struct BandKernel {
  Kernel kernel;
  std::size_t first_input = 0;
  std::vector<Followup> followups;

  // `first_output` is where the band would start in the stage's whole output.
  void run(const Buffers& buffers, const void* input, void* output, std::int64_t first_output,
           std::byte* scratch) const {
    std::array<const void*, Chain::most_stage_inputs> inputs = {input};
    for (const Followup& followup : followups) {
      inputs[followup.input] = buffers.input<std::byte>(first_input + followup.input) +
                               (followup.arithmetic ? first_output : 0);
    }
    kernel.run({inputs.data(), &output, scratch});
  }
};

// Threads share out the bands, so kernels that are prepared meanwhile must not share again.
class Unshared {
 public:
  explicit Unshared(Context& context)
      : context_(context), before_(std::exchange(context.least_shared_cycles, infinity)) {}
  ~Unshared() { context_.least_shared_cycles = before_; }
  Unshared(const Unshared&) = delete;
  Unshared& operator=(const Unshared&) = delete;

 private:
  Context& context_;
  double before_;
};

class ChainKernel {
 public:
  ChainKernel(Context& context, Kernel& kernel, const Chain& chain)
      : shape_(work_of(chain, 1).shape),
        padding_(chain.stages[1].signature.input(0).quant.zero_point()),
        input_line_(shape_.width.input * chain.stages[0].signature.input(0).shape[-1]),
        wide_line_(shape_.width.input * shape_.channels),
        output_line_(shape_.width.output * chain.stages[2].signature.output().shape[-1]),
        team_(context, static_cast<double>(chain.multiply_accumulates({})) / 64),
        band_rows_(even_band_rows(chain.band_rows)),
        bands_(divide_up(shape_.height.output, band_rows_)),
        next_band_(team_.reserve<std::int64_t>(kernel, 1)) {
    const Unshared unshared(context);
    std::int64_t scratch_bytes = 0;
    const auto prepare = [&](std::size_t stage, std::int64_t rows) {
      WeightedProduct work = work_of(chain, stage);
      if (stage == 1) {
        work.shape.batch = 1;
        WindowAxis& down = work.shape.height;
        down = {.input = wide_rows(rows),
                .output = rows,
                .size = down.size,
                .stride = down.stride,
                .dilation = down.dilation};
      } else {
        work.shape =
            ProblemShape::flat(rows * (stage == 0 ? shape_.width.input : shape_.width.output),
                               work.shape.channels, work.shape.columns);
      }
      BandKernel band{prepare_integer_product(context, work), 0, work.followups};
      for (std::size_t i = 0; i < stage; ++i)
        band.first_input += chain.stages[i].signature.inputs.size();
      scratch_bytes = at_least(scratch_bytes, band.kernel.scratch_bytes);
      return band;
    };
    expand_ = prepare(0, 1);
    const std::int64_t last_rows = shape_.height.output - (bands_ - 1) * band_rows_;
    for (std::size_t stage = 1; stage <= 2; ++stage) {
      whole_[stage - 1] = prepare(stage, band_rows_);
      last_[stage - 1] = last_rows == band_rows_ ? whole_[stage - 1] : prepare(stage, last_rows);
    }
    scratch_ = team_.reserve<std::byte>(kernel, scratch_bytes);
    wide_ = team_.reserve<std::byte>(kernel, wide_rows(band_rows_) * wide_line_);
    filtered_ =
        team_.reserve<std::byte>(kernel, band_rows_ * shape_.width.output * shape_.channels);
  }

  void operator()(const Buffers& buffers) const {
    for (int thread = 0; thread < team_.size(); ++thread) *next_band_.in(buffers, thread) = -1;
    team_.run(shape_.batch * bands_, [&](std::int64_t band, int thread) {
      const bool follows = std::exchange(*next_band_.in(buffers, thread), band + 1) == band;
      run_band(buffers, band / bands_, band % bands_, follows, thread);
    });
  }

 private:
  static WeightedProduct work_of(const Chain& chain, std::size_t stage) {
    return weighted_product(chain.stages[stage].layer, chain.stages[stage].signature).value();
  }

  // Somewhat lower bands, if the threads then end sooner.
  std::int64_t even_band_rows(std::int64_t most) const {
    const auto longest_share = [&](std::int64_t rows) {
      const std::int64_t bands = shape_.batch * divide_up(shape_.height.output, rows);
      // Starting a band costs about a quarter of a row.
      return divide_up(bands, team_.size()) * (4 * rows + 1);
    };
    std::int64_t best = most;
    for (std::int64_t rows = most - 2;
         team_.size() > 1 && rows >= at_least<std::int64_t>(most / 2, 4); rows -= 2) {
      if (longest_share(rows) < longest_share(best)) best = rows;
    }
    return best;
  }

  std::int64_t wide_rows(std::int64_t rows) const {
    return (rows - 1) * shape_.height.stride + shape_.height.span();
  }

  void run_band(const Buffers& buffers, std::int64_t item, std::int64_t band, bool follows,
                int thread) const {
    const WindowAxis& down = shape_.height;
    const std::int64_t first_row = band * band_rows_;
    std::byte* wide = wide_.in(buffers, thread);
    std::byte* scratch = scratch_.in(buffers, thread);
    const std::int64_t kept =
        follows && band > 0 ? at_least<std::int64_t>(down.span() - down.stride, 0) : 0;
    if (kept > 0)
      std::memmove(wide, wide + band_rows_ * down.stride * wide_line_, kept * wide_line_);
    for (std::int64_t i = kept; i < wide_rows(at_most(band_rows_, down.output - first_row)); ++i) {
      const std::int64_t y = down.source(first_row, 0) + i;
      const std::int64_t row = item * down.input + y;
      if (down.contains(y)) {
        expand_.run(buffers, buffers.input<std::byte>(0) + row * input_line_, wide + i * wide_line_,
                    row * wide_line_, scratch);
      } else {
        std::memset(wide + i * wide_line_, padding_, wide_line_);
      }
    }
    const auto& [filter, project] = band + 1 == bands_ ? last_ : whole_;
    const std::int64_t row = item * down.output + first_row;
    std::byte* filtered = filtered_.in(buffers, thread);
    filter.run(buffers, wide, filtered, row * shape_.width.output * shape_.channels, scratch);
    project.run(buffers, filtered, buffers.output<std::byte>() + row * output_line_,
                row * output_line_, scratch);
  }

  ProblemShape shape_;  // the depthwise stage's
  int padding_;
  std::int64_t input_line_;
  std::int64_t wide_line_;
  std::int64_t output_line_;
  Team team_;
  std::int64_t band_rows_;
  std::int64_t bands_;
  // A thread that goes on with this band still has the rows that it shares with the one before.
  ThreadScratch<std::int64_t> next_band_;
  BandKernel expand_;  // one row at a time
  std::array<BandKernel, 2> whole_;
  std::array<BandKernel, 2> last_;
  ThreadScratch<std::byte> scratch_;
  ThreadScratch<std::byte> wide_;
  ThreadScratch<std::byte> filtered_;
};

}  // namespace

Preparer drive_chain(const Layer& layer, const Signature& /*signature*/) {
  const auto* chain = layer.as<Chain>();
  if (chain == nullptr) return {};
  return [chain](Context& context) {
    Kernel kernel{.name = "int8 gemm, depthwise, gemm"};
    kernel.run = ChainKernel(context, kernel, *chain);
    return kernel;
  };
}

}  // namespace kvant::core::cpu
