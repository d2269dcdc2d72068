#include "backends/cuda/kernels/blocks.h"
#include "backends/cuda/steps/describe.h"
#include "backends/cuda/steps/steps.h"
#include "layers/nn/block_matmul.h"
#include "tensor/block_types.h"

namespace kvant::core::cuda {
namespace {

// Fewer rows leave most of a tile idle.
constexpr std::int64_t fewest_tiled_rows = 4;

struct DeviceBlocks {
  Bytes codes;
  Bytes scales;
  Bytes offsets;
};

bool fits_nibbles(const BlockForm& form) { return form.bits <= 4 && !form.is_nonlinear; }

DeviceBlocks upload_blocks(const Device& device, const Operand& weights) {
  constexpr int half_run = run_terms / 2;
  const BlockCodec codec(weights);
  const BlockForm& form = codec.form();
  std::vector<std::uint8_t> codes;
  std::vector<float> scales;
  std::vector<float> offsets;
  codes.reserve(weights.count() / (fits_nibbles(form) ? 2 : 1));
  UnpackedBlock block;
  for (std::int64_t index = 0; index < weights.count() / form.terms; ++index) {
    codec.read(weights.constant_data(), index, block);
    for (int term = 0; term < form.terms; ++term) {
      if (!fits_nibbles(form)) {
        codes.push_back(static_cast<std::uint8_t>(block.centred(form, term)));
      } else if (term % run_terms < half_run) {
        codes.push_back(block.codes[term] | block.codes[term + half_run] << 4);
      }
    }
    for (int group = 0; group < form.groups(); ++group) {
      scales.push_back(block.group_scale(form, group));
      if (form.has_offsets()) offsets.push_back(block.group_offset(form, group));
    }
  }
  return {
      device.upload(codes.data(), codes.size()),
      device.upload(scales.data(), scales.size() * sizeof(float)),
      offsets.empty() ? Bytes() : device.upload(offsets.data(), offsets.size() * sizeof(float))};
}

void launch_block_matmul(StepBuilder& step, const Clamp& clamp) {
  const Operand& weights = step.operands().input(1);
  const BlockForm form = BlockCodec(weights).form();
  const auto blocks = step.shared(weights, {UploadLayout::Form::blocks},
                                  [&] { return upload_blocks(step.device(), weights); });
  const std::int64_t count = step.operands().input(0).count();
  const std::int64_t rows = count / weights.shape[1];
  const std::int64_t columns = weights.shape[0];
  const BlockProduct product{.rows = static_cast<std::uint32_t>(rows),
                             .columns = static_cast<std::uint32_t>(columns),
                             .runs = static_cast<std::uint32_t>(weights.shape[1] / run_terms),
                             .has_nibbles = fits_nibbles(form),
                             .has_halves = form.group() < run_terms,
                             .zero = fits_nibbles(form) ? form.zero : 0,
                             .codes = blocks->codes.as<std::uint32_t>(),
                             .scales = blocks->scales.as<float>(),
                             .offsets = form.has_offsets() ? blocks->offsets.as<float>() : nullptr,
                             .bias = step.upload(BlockMatMul::bias(step.operands())),
                             .limits = limits_of(clamp)};
  const Place codes = step.scratch(count);
  const Place facts = step.scratch(count / run_terms * std::int64_t{sizeof(RunFacts)});
  step.launch(QuantizeRuns{}, count / run_terms, {step.input(0), codes, facts});
  const std::vector places = {codes, facts, StepBuilder::output()};
  if (rows < fewest_tiled_rows || !step.device().has_tensor_cores())
    return step.launch(BlockDots{.product = product}, rows * columns, places);
  step.launch(BlockTiles{.product = product},
              divide_up(rows, std::int64_t{BlockTiles::rows}) *
                  divide_up(columns, std::int64_t{BlockTiles::columns}),
              places);
}

}  // namespace

StepPlan plan_block_matmul(const Layer& layer, const Operands& /*operands*/) {
  const auto* matmul = layer.as<BlockMatMul>();
  if (matmul == nullptr) return {};
  return [clamp = matmul->clamp](StepBuilder& step) { launch_block_matmul(step, clamp); };
}

}  // namespace kvant::core::cuda
