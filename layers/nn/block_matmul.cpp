#include "layers/nn/block_matmul.h"

#include "tensor/block_types.h"

namespace kvant::core {
namespace {

// One group of a column's weights.
struct CentredGroup {
  std::int16_t codes[run_terms];
  float scale;
  float offset;
};

void centre_column(const BlockCodec& codec, const void* weights, std::int64_t column,
                   std::int64_t depth, CentredGroup* groups) {
  const BlockForm& form = codec.form();
  const std::int64_t blocks = depth / form.terms;
  const int length = form.group();
  UnpackedBlock block;
  for (std::int64_t index = column * blocks; index < (column + 1) * blocks; ++index) {
    codec.read(weights, index, block);
    for (int group = 0; group < form.groups(); ++group, ++groups) {
      for (int i = 0; i < length; ++i)
        groups->codes[i] = static_cast<std::int16_t>(block.centred(form, group * length + i));
      groups->scale = block.group_scale(form, group);
      groups->offset = form.has_offsets() ? block.group_offset(form, group) : 0;
    }
  }
}

float multiply_groups(const BlockForm& form, const CentredGroup* groups, const std::int8_t* codes,
                      const float* scales, std::int64_t depth) {
  const int length = form.group();
  float total = 0;
  for (std::int64_t first = 0; first < depth; first += length, ++groups) {
    std::int32_t sum = 0;
    std::int32_t code_sum = 0;
    for (int i = 0; i < length; ++i) {
      sum += groups->codes[i] * codes[first + i];
      code_sum += codes[first + i];
    }
    const float scale = scales[first / run_terms];
    total = fused_multiply_add(scaled_group_sum(sum, groups->scale), scale, total);
    if (form.has_offsets())
      total = fused_multiply_add(groups->offset, scale * static_cast<float>(code_sum), total);
  }
  return total;
}

}  // namespace

KVANT_SETUP void BlockMatMul::infer(Operands& operands) const {
  operands.expect(2, 3);
  clamp.check();
  const Operand& x = operands.input(0);
  const Operand& weights = operands.input(1);
  require(weights.constant && weights.shape.rank() == 2 && weights.count() > 0 &&
              BlockCodec::accepts(weights),
          "its weights are ", weights, "; expected a constant matrix in blocks of whole runs of ",
          run_terms);
  require(x.dtype == DType::float32 && operands.output().dtype == DType::float32 &&
              x.shape.rank() > 0 && may_be_equal(x.shape[-1], weights.shape[1]),
          "it cannot multiply ", x, " by ", weights, " transposed, to give ",
          operands.output().dtype);
  if (operands.has_input(2)) {
    const Operand& addend = operands.input(2);
    require(addend.constant && addend.is_real() && addend.count() == weights.shape[0],
            "its bias is ", addend, "; expected ", weights.shape[0], " constant values");
  }
  operands.outputs[0].shape = x.shape.with(x.shape.rank() - 1, weights.shape[0]);
}

std::vector<float> BlockMatMul::bias(const Operands& operands) {
  std::vector<float> values(operands.input(1).shape[0]);
  if (operands.has_input(2))
    operands.input(2).read_floats(operands.input(2).constant_data(), values.data());
  return values;
}

KVANT_SETUP Kernel BlockMatMul::reference(const Operands& operands) const {
  const std::int64_t count = operands.input(0).count();
  const std::int64_t depth = operands.input(1).shape[1];
  const BlockCodec codec(operands.input(1));
  Kernel kernel;
  const auto codes = kernel.reserve<std::int8_t>(count);
  const auto scales = kernel.reserve<float>(count / run_terms);
  const auto groups = kernel.reserve<CentredGroup>(depth / codec.form().group());
  kernel.run = [=, clamp = clamp, addends = bias(operands)](const Buffers& buffers) {
    for (std::int64_t first = 0; first < count; first += run_terms) {
      scales.in(buffers)[first / run_terms] =
          quantize_run(buffers.input<float>(0) + first, codes.in(buffers) + first);
    }
    const std::int64_t columns = std::ssize(addends);
    for (std::int64_t column = 0; column < columns && !is_cancelled(); ++column) {
      centre_column(codec, buffers.input(1), column, depth, groups.in(buffers));
      for (std::int64_t row = 0; row * depth < count; ++row) {
        const float sum =
            multiply_groups(codec.form(), groups.in(buffers), codes.in(buffers) + row * depth,
                            scales.in(buffers) + row * depth / run_terms, depth);
        buffers.output<float>()[row * columns + column] = clamp(sum + addends[column]);
      }
    }
  };
  return kernel;
}

std::int64_t BlockMatMul::multiply_accumulates(const Operands& operands) {
  return operands.output().count() * operands.input(1).shape[1];
}

}  // namespace kvant::core
