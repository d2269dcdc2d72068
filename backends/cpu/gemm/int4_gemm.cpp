#include "backends/cpu/gemm/weighted_gemm.h"
#include "backends/cpu/kernels/vectors.h"
#include "backends/cpu/ops/transposing.h"

// Floats times 4-bit weights, which stay 4-bit. A few rows unpack them in registers; more rows
// share one panel that is unpacked into cache.
namespace kvant::core::cpu {
namespace {

constexpr std::int64_t int4_columns = Int4Panel::columns;
constexpr std::int64_t most_matvec_rows = 3;
constexpr std::int64_t int4_tile_rows = 240;

struct PackedInt4 {
  std::int64_t depth = 0;
  std::int64_t block_size = 0;
  std::int64_t blocks = 0;
  Bytes codes;
  Bytes scales;
  Bytes zero_points;

  Int4Panel panel(std::int64_t index) const {
    const std::int64_t parameters = index * blocks * int4_columns;
    return {codes.as<std::uint8_t>() + index * depth * int4_columns / 2,
            scales.as<float>() + parameters, zero_points.as<std::uint8_t>() + parameters,
            as_count(depth), as_count(block_size)};
  }
};

// ORs each of `count` nibbles, from number `first` on, into a byte of its own at bit `shift`. It
// goes eight at a time, and so past the end.
void spread_nibbles(const std::uint8_t* codes, std::int64_t first, std::int64_t count, int flip,
                    int shift, std::uint8_t* bytes) {
  for (std::int64_t at = 0; at < count; at += 8) {
    std::uint64_t eight =
        load<std::uint64_t>(codes + (first + at) / 2) >> first % 2 * 4 & UINT32_MAX;
    eight = (eight | eight << 16) & 0x0000ffff0000ffff;
    eight = (eight | eight << 8) & 0x00ff00ff00ff00ff;
    eight = (eight | eight << 4) & 0x0f0f0f0f0f0f0f0f;
    eight ^= std::uint64_t{0x0101010101010101} * flip;
    store(bytes + at, load<std::uint64_t>(bytes + at) | eight << shift);
  }
}

PackedInt4 pack_int4(const WeightedGemm& work) {
  const QuantizedTensor filters = work.filters.read();
  const QuantParams& params = filters.params();
  const std::int64_t depth = work.shape.depth();
  const std::int64_t block_size = params.block_size() > 0 ? params.block_size() : depth;
  const std::int64_t blocks = divide_up(depth, block_size);
  const std::int64_t padded = round_up(work.shape.columns, int4_columns);
  PackedInt4 packed{depth,
                    block_size,
                    blocks,
                    Bytes::allocate(padded * depth / 2),
                    Bytes::allocate(padded * blocks * 4),
                    Bytes::allocate(padded * blocks)};
  const int flip = filters.codes().dtype() == DType::int4 ? 8 : 0;
  for (std::int64_t column = 0; column < work.shape.columns; ++column) {
    const std::int64_t panel = column / int4_columns;
    const std::int64_t lane = column % int4_columns;
    for (std::int64_t block = 0; block < blocks; ++block) {
      const std::int64_t place = (panel * blocks + block) * int4_columns + lane;
      packed.scales.as<float>()[place] = params.scale(column * blocks + block);
      packed.zero_points.as<std::uint8_t>()[place] =
          static_cast<std::uint8_t>(params.zero_point(column * blocks + block) + flip);
    }
  }
  // The two columns of each byte are joined while they are still runs, and then transposed.
  constexpr std::int64_t half = int4_columns / 2;
  const auto* codes = filters.codes().data<std::uint8_t>();
  const std::int64_t pitch = round_up(depth, 8);
  const Bytes runs = Bytes::allocate(half * pitch);
  for (std::int64_t first = 0; first < work.shape.columns; first += int4_columns) {
    std::memset(runs.data(), 0, runs.size());
    for (std::int64_t lane = 0; lane < min(int4_columns, work.shape.columns - first); ++lane) {
      spread_nibbles(codes, (first + lane) * depth, depth, flip, lane < half ? 0 : 4,
                     runs.as<std::uint8_t>() + lane % half * pitch);
    }
    transpose_matrix(
        {runs.data(), pitch, packed.codes.data() + first / 2 * depth, half, depth, half});
  }
  return packed;
}

}  // namespace

bool keeps_int4(const WeightedGemm& work) {
  const TensorType& weights = work.product.right();
  const WindowAxis& rows = work.shape.height;
  if (!is_4_bit(weights.dtype) || weights.shape.rank() != 2 || rows.input != rows.output)
    return false;
  const bool along_columns = weights.quant.axis() == work.product.layout().right_column_axis;
  return weights.quant.is_per_tensor() ||
         (weights.quant && along_columns == (weights.quant.block_size() == 0));
}

Kernel prepare_int4_gemm(Context& context, const WeightedGemm& work) {
  const MicroKernels& kernels = context.kernels;
  const auto weights = context.weights->get(
      work.filters.source, FloatWeightsKey(FloatWeightsKey::Form::int4_panels, work),
      [&] { return pack_int4(work); });
  const std::int64_t rows = work.shape.pixels();
  const auto columns = as_count(work.shape.columns);
  const auto depth = as_count(work.shape.depth());
  const Count width = Count{kernels.float_lanes} * kernels.float_gemm_vectors;
  const bool by_rows = rows <= most_matvec_rows;
  Kernel kernel{.name = by_rows ? "int4 matvec" : "int4 gemm"};
  const ParallelFor parallel(context, work.shape.multiply_accumulates() / kernels.float_lanes);
  const auto unpacked = parallel.reserve<float>(kernel, by_rows ? int4_columns : width * depth);
  std::vector<std::int32_t> offsets;
  offsets.reserve(int4_tile_rows);
  for (std::int64_t row = 0; row < min(rows, int4_tile_rows); ++row)
    offsets.push_back(static_cast<std::int32_t>(row * depth * 4));

  kernel.run = [=, &kernels, bias = real_biases(work.product, work.bias),
                clamp = work.product.options().clamp](const Buffers& buffers) {
    parallel.run(divide_up(columns, int4_columns), [&](std::int64_t index, int thread) {
      const Int4Panel panel = weights->panel(index);
      const auto first = as_count(index * int4_columns);
      const Count end = min<Count>(first + int4_columns, columns);
      float* floats = unpacked.in(buffers, thread);
      for (std::int64_t row = 0; by_rows && row < rows; ++row) {
        kernels.int4_matvec(panel, buffers.input<float>(0) + row * depth, floats);
        kernels.binary(BinaryOp::add, {clamp.lowest, clamp.highest}, floats,
                       bias.as<float>() + first, buffers.output<float>() + row * columns + first,
                       end - first);
      }
      for (Count column = first; !by_rows && column < end; column += width) {
        const Count count = min(width, end - column);
        const std::int64_t vectors = divide_up(count, kernels.float_lanes);
        kernels.expand_int4(panel, column - first, as_count(vectors * kernels.float_lanes), floats);
        for (std::int64_t row = 0; row < rows && !parallel.is_cancelled(); row += int4_tile_rows) {
          const Rows row_tile{buffers.input<std::byte>(0) + row * depth * 4,
                              offsets.data(),
                              as_count(min(rows - row, int4_tile_rows)),
                              offsets.data(),
                              1,
                              depth};
          kernels.float_gemm[vectors - 1](
              {row_tile, floats, count, bias.as<float>() + column, clamp.lowest, clamp.highest,
               buffers.output<float>() + row * columns + column, columns});
        }
      }
    });
  };
  return kernel;
}

}  // namespace kvant::core::cpu
