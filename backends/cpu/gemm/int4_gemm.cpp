#include "backends/cpu/gemm/pack_panels.h"
#include "backends/cpu/gemm/weighted_gemm.h"
#include "backends/cpu/kernels/vectors.h"
#include "backends/cpu/ops/transposing.h"
#include "tensor/block_format.h"
#include "tensor/elements.h"

// Floats times 4-bit weights, which stay 4-bit. A few rows unpack them in registers; more rows
// share one panel that is unpacked into cache.
namespace kvant::core::cpu {
namespace {

constexpr std::int64_t int4_columns = Int4Panel::columns;
constexpr std::int64_t most_matvec_rows = 3;
constexpr std::int64_t int4_tile_rows = 240;

struct PackedInt4 {
  Int4Panel form;  // with no pointers
  std::int64_t blocks = 0;
  Bytes codes;
  Bytes scales;
  Bytes zero_points;

  std::int64_t scale_bytes() const { return form.has_half_scales ? 2 : 4; }

  Int4Panel panel(std::int64_t index) const {
    const std::int64_t parameters = index * blocks * int4_columns;
    Int4Panel panel = form;
    panel.codes = codes.as<std::uint8_t>() + index * form.depth * int4_columns / 2;
    panel.scales = scales.as<std::uint8_t>() + parameters * scale_bytes();
    panel.zero_points = zero_points.as<std::uint8_t>() + (form.shares_zero_points ? 0 : parameters);
    return panel;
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

// They stay as compact as their `BlockFormat`, but for 4-bit zero points.
void pack_int4_parameters(const QuantParams& params, std::int64_t columns, bool is_transposed,
                          int flip, PackedInt4& packed) {
  const BlockParameters* compact = params.blocks();
  const bool halves = compact != nullptr && compact->format().scales == DType::float16;
  const bool shares = compact != nullptr && !compact->format().zero_points;
  packed.form.has_half_scales = halves;
  packed.form.shares_zero_points = shares;
  const std::int64_t blocks = packed.blocks;
  const std::int64_t count = round_up(columns, int4_columns) * blocks;
  packed.scales = Bytes::allocate(count * packed.scale_bytes());
  packed.zero_points = Bytes::allocate(shares ? int4_columns : count);
  auto* scales = packed.scales.as<std::uint8_t>();
  auto* zero_points = packed.zero_points.as<std::uint8_t>();
  const auto* half_scales = halves ? compact->scales().data<std::uint16_t>() : nullptr;
  if (shares) std::memset(zero_points, params.zero_point() + flip, int4_columns);
  for (std::int64_t column = 0; column < columns; ++column) {
    const std::int64_t lane = column % int4_columns;
    for (std::int64_t block = 0; block < blocks; ++block) {
      const std::int64_t from = is_transposed ? block * columns + column : column * blocks + block;
      const std::int64_t before = (column - lane) * blocks + block * int4_columns;
      if (halves) {
        const std::uint16_t half = half_scales[from];
        scales[2 * before + lane] = static_cast<std::uint8_t>(half);
        scales[2 * before + int4_columns + lane] = static_cast<std::uint8_t>(half >> 8);
      } else {
        store(scales + 4 * (before + lane), params.scale(from));
      }
      if (!shares)
        zero_points[before + lane] = static_cast<std::uint8_t>(params.zero_point(from) + flip);
    }
  }
}

PackedInt4 pack_int4(const WeightedGemm& work) {
  constexpr std::int64_t half = int4_columns / 2;
  const TensorType& weights = work.product.right();
  const std::int64_t depth = work.shape.depth();
  const std::int64_t block_size =
      weights.quant.block_size() > 0 ? weights.quant.block_size() : depth;
  const int flip = weights.dtype == DType::int4 ? 8 : 0;
  PackedInt4 packed{{.depth = as_count(depth), .block_size = as_count(block_size)},
                    divide_up(depth, block_size)};
  pack_int4_parameters(weights.quant, work.shape.columns, work.filters.view.is_transposed, flip,
                       packed);

  // The two columns of each byte are joined while they are still runs, and then transposed.
  const std::int64_t pitch = round_up(depth, 8);
  const Bytes runs = Bytes::allocate(half * pitch);
  PanelCodec codec{half * depth};
  codec.pack = [&](const Panel& panel, const std::uint8_t* filters, std::byte* to) {
    std::memset(runs.data(), 0, runs.size());
    for (std::int64_t lane = 0; lane < panel.columns; ++lane) {
      spread_nibbles(filters, lane * depth, depth, flip, lane < half ? 0 : 4,
                     runs.as<std::uint8_t>() + lane % half * pitch);
    }
    transpose_matrix({runs.data(), pitch, to, half, depth, half});
  };
  codec.unpack = [=](const Panel& panel, const std::byte* from, std::uint8_t* filters) {
    for (std::int64_t lane = 0; lane < panel.columns; ++lane) {
      for (std::int64_t k = 0; k < depth; ++k) {
        const int both = static_cast<int>(from[k * half + lane % half]);
        store_integer(DType::uint4, filters, lane * depth + k,
                      (lane < half ? both : both >> 4) ^ flip);
      }
    }
  };
  const auto panels = make_panels(work.shape.columns, 1, int4_columns, 1);
  packed.codes = Bytes::reserve(total_vectors(panels) * codec.vector_bytes);
  pack_panels(work.filters, panels, codec, packed.codes);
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

KVANT_SETUP Kernel prepare_int4_gemm(Context& context, const WeightedGemm& work) {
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
